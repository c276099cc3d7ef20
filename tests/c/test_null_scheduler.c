// Gives NULL for each pointer of each function of schedulers and custom operators.

#include "scheduler.h"

#define REFUSES(call, name) INVALID(call, name " is NULL")

// A call that should set `handle` to NULL as it fails.
#define CLEARS(handle, call, name) \
    do {                           \
        handle = (void *)&handle;  \
        REFUSES(call, name);       \
        CHECK(handle == NULL);     \
    } while (0)

static tenon_graph *graph;
static tenon_scheduler *scheduler;
static tenon_tensor_map *x, *map;
static size_t count;

static void destroy_and_init_accept_null(void) {
    tenon_scheduler_destroy(NULL);
    CHECK(strcmp(tenon_last_error(), "") == 0);
    tenon_custom_operator_init(NULL, sizeof(tenon_custom_operator));
    tenon_scheduler_options_init(NULL, sizeof(tenon_scheduler_options));
    tenon_forward_options_init(NULL, sizeof(tenon_forward_options));
    tenon_entry_info_init(NULL, sizeof(tenon_entry_info));
    tenon_planned_step_info_init(NULL, sizeof(tenon_planned_step_info));
    tenon_allocation_info_init(NULL, sizeof(tenon_allocation_info));
    tenon_timing_info_init(NULL, sizeof(tenon_timing_info));
    tenon_set_last_error(NULL);
    CHECK(strstr(tenon_last_error(), "message is NULL"));
}

static tenon_status misuse_a_call(void *unused, tenon_call *call) {
    const tenon_role in = TENON_ROLE_INPUT;
    const tenon_dtype f32 = TENON_DTYPE_F32;
    void *data;
    DEFAULTS(tenon_tensor_info, info);
    REFUSES(tenon_call_count(NULL, in, &count), "call");
    REFUSES(tenon_call_count(call, in, NULL), "out_count");
    REFUSES(tenon_call_describe(NULL, in, 0, &info), "call");
    REFUSES(tenon_call_describe(call, in, 0, NULL), "out_info");
    REFUSES(tenon_call_data(NULL, in, 0, f32, &data, &count), "call");
    REFUSES(tenon_call_data(call, in, 0, f32, NULL, &count), "out_data");
    REFUSES(tenon_call_data(call, in, 0, f32, &data, NULL), "out_count");
    REFUSES(tenon_call_set_output(NULL, 0, f32, NULL, 0), "call");
    REFUSES(tenon_call_set_output(call, 0, f32, NULL, 1), "shape");
    INVALID(tenon_call_set_output(call, 0, f32, NULL, 0), "only in infer");
    INVALID(tenon_call_describe(call, 4, 0, &info), "role is 4");
    INVALID(tenon_call_describe(call, in, 1, &info), "index is 1");
    (void)unused;
    return tenon_call_data(call, in, 0, TENON_DTYPE_I8, &data, &count);
}

static void operators_refuse_null(void) {
    tenon_node *node;
    DEFAULTS(tenon_custom_operator, callbacks);
    OK(tenon_node_create("Mine", NULL, &node));
    REFUSES(tenon_node_set_custom_operator(NULL, &callbacks), "node");
    REFUSES(tenon_node_set_custom_operator(node, NULL), "callbacks");
    REFUSES(tenon_node_set_custom_operator(node, &callbacks), "callbacks->forward");
    tenon_node_destroy(node);
    INVALID(tenon_scheduler_forward(scheduler, x, NULL, &map), "holds float32; expected int8");
}

static void making_and_running_refuse_null(void) {
    tenon_scheduler *made;
    tenon_context *context;
    DEFAULTS(tenon_scheduler_options, options);
    DEFAULTS(tenon_memory_plan, plan);
    REFUSES(tenon_graph_replace_constants(NULL, x), "graph");
    REFUSES(tenon_graph_replace_constants(graph, NULL), "tensors");
    CLEARS(made, tenon_scheduler_create(NULL, NULL, NULL, &made), "graph");
    REFUSES(tenon_scheduler_create(NULL, graph, NULL, NULL), "out_scheduler");
    options.variable_count = 1;
    CLEARS(made, tenon_scheduler_create(NULL, graph, &options, &made), "options->variables");
    options.loss_count = 1;
    CLEARS(made, tenon_scheduler_create(NULL, graph, &options, &made), "options->losses");
    CLEARS(context, tenon_scheduler_context(NULL, &context), "scheduler");
    REFUSES(tenon_scheduler_context(scheduler, NULL), "out_context");
    REFUSES(tenon_scheduler_generate(NULL), "scheduler");
    REFUSES(tenon_scheduler_reset(NULL), "scheduler");
    REFUSES(tenon_scheduler_plan(NULL, x, NULL, &plan), "scheduler");
    REFUSES(tenon_scheduler_plan(scheduler, x, NULL, NULL), "out_plan");
    REFUSES(tenon_scheduler_memory_plan(NULL, &plan), "scheduler");
    REFUSES(tenon_scheduler_memory_plan(scheduler, NULL), "out_plan");
    REFUSES(tenon_scheduler_set_arena(NULL, NULL), "scheduler");
    OK(tenon_scheduler_set_arena(scheduler, NULL));
    CLEARS(map, tenon_scheduler_forward(NULL, x, NULL, &map), "scheduler");
    CLEARS(map, tenon_scheduler_forward(scheduler, NULL, NULL, &map), "inputs");
    REFUSES(tenon_scheduler_forward(scheduler, x, NULL, NULL), "out_outputs");
    CLEARS(map, tenon_scheduler_backward(NULL, NULL, &map), "scheduler");
    REFUSES(tenon_scheduler_backward(scheduler, NULL, NULL), "out_gradients");
    REFUSES(tenon_scheduler_backward_into(NULL, NULL, x), "scheduler");
    REFUSES(tenon_scheduler_backward_into(scheduler, NULL, NULL), "gradients");
    CLEARS(map, tenon_scheduler_weights(NULL, &map), "scheduler");
    REFUSES(tenon_scheduler_weights(scheduler, NULL), "out_weights");
    REFUSES(tenon_scheduler_load_weights(NULL, x), "scheduler");
    REFUSES(tenon_scheduler_load_weights(scheduler, NULL), "weights");
    REFUSES(tenon_scheduler_save_diagram(NULL, TENON_DIAGRAM_SVG, "plan.svg"), "scheduler");
    REFUSES(tenon_scheduler_save_diagram(scheduler, TENON_DIAGRAM_SVG, NULL), "path");
}

static void lists_refuse_null(void) {
    DEFAULTS(tenon_value_info, value);
    DEFAULTS(tenon_entry_info, entry);
    DEFAULTS(tenon_planned_step_info, step);
    DEFAULTS(tenon_allocation_info, allocation);
    DEFAULTS(tenon_timing_info, timing);
    REFUSES(tenon_scheduler_step_count(NULL, &count), "scheduler");
    REFUSES(tenon_scheduler_step_count(scheduler, NULL), "out_count");
    REFUSES(tenon_scheduler_input_count(NULL, &count), "scheduler");
    REFUSES(tenon_scheduler_input_count(scheduler, NULL), "out_count");
    REFUSES(tenon_scheduler_input_at(NULL, 0, &value), "scheduler");
    REFUSES(tenon_scheduler_input_at(scheduler, 0, NULL), "out_info");
    REFUSES(tenon_scheduler_output_count(NULL, &count), "scheduler");
    REFUSES(tenon_scheduler_output_count(scheduler, NULL), "out_count");
    REFUSES(tenon_scheduler_output_at(NULL, 0, &value), "scheduler");
    REFUSES(tenon_scheduler_output_at(scheduler, 0, NULL), "out_info");
    REFUSES(tenon_scheduler_entry_count(NULL, 0, &count), "scheduler");
    REFUSES(tenon_scheduler_entry_count(scheduler, 0, NULL), "out_count");
    REFUSES(tenon_scheduler_entry_at(NULL, 0, 0, &entry), "scheduler");
    REFUSES(tenon_scheduler_entry_at(scheduler, 0, 0, NULL), "out_info");
    REFUSES(tenon_scheduler_planned_step_count(NULL, &count), "scheduler");
    REFUSES(tenon_scheduler_planned_step_count(scheduler, NULL), "out_count");
    REFUSES(tenon_scheduler_planned_step_at(NULL, 0, &step), "scheduler");
    REFUSES(tenon_scheduler_planned_step_at(scheduler, 0, NULL), "out_info");
    REFUSES(tenon_scheduler_allocation_count(NULL, &count), "scheduler");
    REFUSES(tenon_scheduler_allocation_count(scheduler, NULL), "out_count");
    REFUSES(tenon_scheduler_allocation_at(NULL, 0, &allocation), "scheduler");
    REFUSES(tenon_scheduler_allocation_at(scheduler, 0, NULL), "out_info");
    REFUSES(tenon_scheduler_timing_count(NULL, &count), "scheduler");
    REFUSES(tenon_scheduler_timing_count(scheduler, NULL), "out_count");
    REFUSES(tenon_scheduler_timing_at(NULL, 0, &timing), "scheduler");
    REFUSES(tenon_scheduler_timing_at(scheduler, 0, NULL), "out_info");
}

int main(void) {
    static fault set;
    graph = times_graph(&set, misuse_a_call, "z");
    x = vector_named("x", 3, 1);
    OK(tenon_scheduler_create(NULL, graph, NULL, &scheduler));
    RUN(destroy_and_init_accept_null);
    RUN(operators_refuse_null);
    RUN(making_and_running_refuse_null);
    RUN(lists_refuse_null);
    tenon_scheduler_destroy(scheduler);
    tenon_graph_destroy(graph);
    tenon_tensor_map_destroy(x);
}
