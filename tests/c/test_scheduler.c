// Schedules, plans, runs and differentiates custom operators.

#include "scheduler.h"

static fault set;
static tenon_tensor_map *x, *dy, *results;
static size_t count;

static tenon_scheduler *make(const char *output, bool training) {
    tenon_scheduler *scheduler;
    tenon_graph *graph = times_graph(&set, copy_forward, output);
    DEFAULTS(tenon_scheduler_options, options);
    options.training = training;
    options.timing = options.poison = 1;
    OK(tenon_scheduler_create(NULL, graph, &options, &scheduler));
    tenon_graph_destroy(graph);
    return scheduler;
}

// Checks the only tensor of `results`, which it destroys.
static void expect(float first, float second, float third) {
    tenon_tensor *tensor;
    OK(tenon_tensor_map_count(results, &count));
    OK(tenon_tensor_map_get_at(results, 0, &tensor));
    const float *found = floats(tensor, 3);
    CHECK(count == 1 && found[0] == first && found[1] == second && found[2] == third);
    tenon_tensor_destroy(tensor);
    tenon_tensor_map_destroy(results);
}

static void forward_works(tenon_scheduler *scheduler) {
    OK(tenon_scheduler_forward(scheduler, x, NULL, &results));
    expect(2, 6, 12);
}

static void steps_are_generated_read_and_reset(void) {
    tenon_scheduler *scheduler = make("z", false);
    DEFAULTS(tenon_entry_info, entry);
    OK(tenon_scheduler_generate(scheduler));
    OK(tenon_scheduler_entry_count(scheduler, 0, &count));
    OK(tenon_scheduler_entry_at(scheduler, 0, 0, &entry));
    CHECK(count == 4 && strcmp(entry.op_type, "Input") == 0 && entry.node == TENON_NO_NODE);
    OK(tenon_scheduler_entry_at(scheduler, 0, 3, &entry));
    CHECK(entry.node == 1 && entry.early == 2 && entry.late == 2);
    INVALID(tenon_scheduler_entry_count(scheduler, 1, &count), "step 1 is out of range");
    INVALID(tenon_scheduler_entry_at(scheduler, 0, 4, &entry), "index is 4");
    OK(tenon_scheduler_reset(scheduler));
    OK(tenon_scheduler_step_count(scheduler, &count));
    CHECK(count == 0 && strcmp(entry.name, "z") == 0);
    forward_works(scheduler);
    CHECK(set.releases == 0);
    tenon_scheduler_destroy(scheduler);
    CHECK(set.releases == 1);
}

static void a_plan_runs_in_an_arena_of_its_size(void) {
    static char memory[256];
    tenon_scheduler *scheduler = make("z", false);
    tenon_tensor *arena;
    DEFAULTS(tenon_memory_plan, plan);
    DEFAULTS(tenon_allocation_info, y);
    DEFAULTS(tenon_tensor_info, info);
    INVALID(tenon_scheduler_allocation_count(scheduler, &count), "no plan yet");
    INVALID(tenon_scheduler_plan(scheduler, NULL, NULL, &plan), "\"x\" is missing");
    OK(tenon_scheduler_plan(scheduler, x, NULL, &plan));
    OK(tenon_scheduler_allocation_at(scheduler, 0, &y));
    CHECK(strcmp(y.name, "y") == 0 && y.start == 0 && y.end == 2);
    CHECK(y.size_bytes == plan.peak_bytes);
    const int64_t size = (int64_t)plan.peak_bytes;
    info.data = memory + 64 - (uintptr_t)memory % 64;
    info.dtype = TENON_DTYPE_U8;
    info.shape = &size;
    info.rank = 1;
    OK(tenon_tensor_wrap(&info, NULL, NULL, &arena));
    OK(tenon_scheduler_set_arena(scheduler, arena));
    tenon_tensor_destroy(arena);
    forward_works(scheduler);
    CHECK(((char *)info.data)[size - 1] != 0 && ((char *)info.data)[size] == 0);

    DEFAULTS(tenon_timing_info, timing);
    DEFAULTS(tenon_planned_step_info, step);
    OK(tenon_scheduler_timing_at(scheduler, 1, &timing));
    OK(tenon_scheduler_planned_step_at(scheduler, timing.planned_step, &step));
    CHECK(strcmp(step.op_type, "MyCopy") == 0 && timing.start_seconds <= timing.end_seconds);
    INVALID(tenon_scheduler_save_diagram(scheduler, 99, "plan.svg"), "diagram is 99");
    tenon_scheduler_destroy(scheduler);
}

static void backward_follows_forward(void) {
    tenon_scheduler *scheduler = make("y", true);
    INVALID(tenon_scheduler_backward(scheduler, dy, &results), "\"y\" needs a new forward");
    forward_works(scheduler);
    OK(tenon_scheduler_backward(scheduler, dy, &results));
    expect(10, 22, 36);
    forward_works(scheduler);
    results = vector_named("w", 3, 0);
    OK(tenon_scheduler_backward_into(scheduler, dy, results));
    expect(10, 22, 36);
    tenon_scheduler_destroy(scheduler);
}

static void bad_graphs_and_shapes_name_their_node(void) {
    tenon_scheduler *scheduler = make("z", true);
    FAILS(tenon_scheduler_forward(scheduler, x, NULL, &results), TENON_UNSUPPORTED,
          "MyCopy node \"z\": it has no gradient");
    tenon_scheduler_destroy(scheduler);

    scheduler = make("z", false);
    tenon_tensor_map *longer = vector_named("x", 4, 0);
    INVALID(tenon_scheduler_forward(scheduler, longer, NULL, &results),
            "Times node \"y\": its infer failed: the lengths differ");
    forward_works(scheduler);
    tenon_tensor_map_destroy(longer);
    tenon_scheduler_destroy(scheduler);

    tenon_graph *graph = times_graph(&set, copy_forward, "a");
    add_node(graph, "Add", "x", "b", "a", NULL);
    INVALID(tenon_scheduler_create(NULL, graph, NULL, &scheduler), "Add node \"a\"");
    CHECK(strstr(tenon_last_error(), "\"b\""));
    add_node(graph, "Relu", "a", NULL, "b", NULL);
    INVALID(tenon_scheduler_create(NULL, graph, NULL, &scheduler), "cycle");
    CHECK(strstr(tenon_last_error(), "\"a\"") || strstr(tenon_last_error(), "\"b\""));
    tenon_graph_destroy(graph);
}

static void a_failing_callback_gives_its_own_reason(void) {
    tenon_scheduler *scheduler = make("y", true);
    forward_works(scheduler);
    set.status = TENON_HARDWARE_ERROR;
    set.reason = "it is too hot";
    FAILS(tenon_scheduler_backward(scheduler, dy, &results), TENON_HARDWARE_ERROR,
          "node \"y\": its backward failed: it is too hot");
    set.status = -5;
    set.reason = NULL;
    FAILS(tenon_scheduler_forward(scheduler, x, NULL, &results), TENON_CALLBACK_ERROR,
          "node \"y\": its forward failed with status -5");
    set.status = TENON_OK;
    forward_works(scheduler);
    tenon_scheduler_destroy(scheduler);
}

int main(void) {
    x = vector_named("x", 3, 1);
    dy = vector_named("y", 3, 10);
    RUN(steps_are_generated_read_and_reset);
    RUN(a_plan_runs_in_an_arena_of_its_size);
    RUN(backward_follows_forward);
    RUN(bad_graphs_and_shapes_name_their_node);
    RUN(a_failing_callback_gives_its_own_reason);
    tenon_tensor_map_destroy(x);
    tenon_tensor_map_destroy(dy);
}
