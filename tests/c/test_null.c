// NULL in arrays and in structs' fields, and for empty arrays. tests/ffi/test_calls.py gives it for
// each parameter.

#include "conv.h"

#define REFUSES(call, name) INVALID(call, name " is NULL")

static const int64_t SHAPE[] = {2};

static void only_destroy_takes_null_without_a_message(void) {
    tenon_tensor_destroy(NULL);
    CHECK(strcmp(tenon_last_error(), "") == 0);
    tenon_tensor_info_init(NULL, sizeof(tenon_tensor_info));
    CHECK(strstr(tenon_last_error(), "the struct is NULL"));
    tenon_set_last_error(NULL);
    CHECK(strstr(tenon_last_error(), "message is NULL"));
}

static void an_empty_array_may_be_null(void) {
    tenon_node *node;
    size_t bytes = 1;
    OK(tenon_node_create("Relu", NULL, &node));
    OK(tenon_node_set_inputs(node, NULL, 0));
    OK(tenon_node_set_ints(node, "a", NULL, 0));
    OK(tenon_plan_memory(NULL, NULL, NULL, 0, NULL, NULL, &bytes));
    CHECK(bytes == 0);
    tenon_node_destroy(node);
}

static void null_in_an_array_is_named_by_its_position(void) {
    tenon_node *node;
    tenon_tensor *tensor;
    tenon_tensor_map *map, *draws;
    tenon_feature_table *table;
    OK(tenon_node_create("Relu", NULL, &node));
    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, SHAPE, 1, &tensor));
    OK(tenon_tensor_map_create(&map));
    const char *names[] = {"x", NULL};
    const tenon_tensor *tensors[] = {tensor, NULL};
    const tenon_tensor_map *maps[] = {map, NULL};
    REFUSES(tenon_node_set_inputs(node, names, 2), "names[1]");
    REFUSES(tenon_node_set_outputs(node, names, 2), "names[1]");
    REFUSES(tenon_feature_table_create(NULL, tensors, 2, NULL, &table), "parts[1]");
    REFUSES(tenon_stitch(NULL, 1, maps, 2, &draws), "parts[1]");
    tenon_tensor_map_destroy(map);
    tenon_tensor_destroy(tensor);
    tenon_node_destroy(node);
}

static void a_tensor_needs_its_shape_and_data(void) {
    DEFAULTS(tenon_tensor_info, info);
    tenon_tensor *tensor;
    info.dtype = TENON_DTYPE_F32;
    info.rank = 1;
    REFUSES(tenon_tensor_wrap(&info, NULL, NULL, &tensor), "info->shape");
    info.shape = SHAPE;
    REFUSES(tenon_tensor_wrap(&info, NULL, NULL, &tensor), "data");
}

static void a_convolution_needs_its_operands_and_any_workspace_that_has_bytes(void) {
    const tenon_conv_problem problem = odd_problem();
    const fixture f = fixture_create(&problem, NULL);
    DEFAULTS(tenon_conv_arguments, arguments);
    REFUSES(tenon_conv_plan_run_into(f.plan, &arguments, NULL, 0, f.d), "arguments->a");
    arguments.a = f.a;
    REFUSES(tenon_conv_plan_run_into(f.plan, &arguments, NULL, 0, f.d), "arguments->b");
    arguments.b = f.b;
    REFUSES(tenon_conv_plan_run_into(f.plan, &arguments, NULL, 1, f.d), "workspace");
    fixture_destroy(&f);
}

static void a_custom_operator_needs_a_forward(void) {
    DEFAULTS(tenon_custom_operator, callbacks);
    tenon_node *node;
    OK(tenon_node_create("Mine", NULL, &node));
    REFUSES(tenon_node_set_custom_operator(node, &callbacks), "callbacks->forward");
    tenon_node_destroy(node);
}

static void a_scheduler_needs_the_names_that_its_options_count(void) {
    DEFAULTS(tenon_scheduler_options, options);
    tenon_graph *graph;
    tenon_scheduler *scheduler;
    OK(tenon_graph_create(17, &graph));
    options.variable_count = 1;
    REFUSES(tenon_scheduler_create(NULL, graph, &options, &scheduler), "options->variables");
    options.loss_count = 1;
    REFUSES(tenon_scheduler_create(NULL, graph, &options, &scheduler), "options->losses");
    tenon_graph_destroy(graph);
}

static void a_hop_needs_every_field(void) {
    DEFAULTS(tenon_hetero_hop, hop);
    const tenon_hetero_hop *hops[] = {&hop, NULL};
    tenon_hetero_inducer *inducer;
    tenon_tensor *ids;
    tenon_tensor_map *induced;
    OK(tenon_hetero_inducer_create(NULL, &inducer));
    OK(tenon_tensor_create(NULL, TENON_DTYPE_I64, SHAPE, 1, &ids));
    REFUSES(tenon_hetero_inducer_induce(inducer, hops, 1, &induced), "hops[0]->source_type");
    hop.source_type = "a";
    REFUSES(tenon_hetero_inducer_induce(inducer, hops, 1, &induced), "hops[0]->target_type");
    hop.target_type = "b";
    REFUSES(tenon_hetero_inducer_induce(inducer, hops, 1, &induced), "hops[0]->sources");
    hop.sources = ids;
    REFUSES(tenon_hetero_inducer_induce(inducer, hops, 1, &induced), "hops[0]->neighbors");
    hop.neighbors = ids;
    REFUSES(tenon_hetero_inducer_induce(inducer, hops, 1, &induced), "hops[0]->counts");
    hop.counts = ids;
    REFUSES(tenon_hetero_inducer_induce(inducer, hops, 2, &induced), "hops[1]");
    tenon_tensor_destroy(ids);
    tenon_hetero_inducer_destroy(inducer);
}

int main(void) {
    // This needs a thread on which nothing has failed yet.
    RUN(only_destroy_takes_null_without_a_message);
    RUN(an_empty_array_may_be_null);
    RUN(null_in_an_array_is_named_by_its_position);
    RUN(a_tensor_needs_its_shape_and_data);
    RUN(a_convolution_needs_its_operands_and_any_workspace_that_has_bytes);
    RUN(a_custom_operator_needs_a_forward);
    RUN(a_scheduler_needs_the_names_that_its_options_count);
    RUN(a_hop_needs_every_field);
    return 0;
}
