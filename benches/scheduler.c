// Times the scheduler itself: planning and running very large graphs of tiny nodes, and the parallel
// executor beside the sequential one on branches of single-threaded operators.

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <tenon.h>

enum { NODES = 100000, BRANCHES = 64, ELEMENTS = 16, ROUNDS = 21, NAME = 24 };

static const double BRANCH_SECONDS = 20e-6;

static void check(tenon_status status) {
    if (status != TENON_OK) {
        fprintf(stderr, "scheduler: %s\n", tenon_last_error());
        exit(EXIT_FAILURE);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int compare(const void *first, const void *second) {
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

static double median(double times[ROUNDS]) {
    qsort(times, ROUNDS, sizeof *times, compare);
    return times[ROUNDS / 2];
}

// Copies its input, after as many steps of a chain of arithmetic as `user_data` points to.
static tenon_status work(void *user_data, tenon_call *call) {
    void *input, *output;
    size_t count;
    check(tenon_call_data(call, TENON_ROLE_INPUT, 0, TENON_DTYPE_F32, &input, &count));
    check(tenon_call_data(call, TENON_ROLE_OUTPUT, 0, TENON_DTYPE_F32, &output, &count));
    float value = *(const float *)input;
    for (long step = 0; step < *(const long *)user_data; step++) value = value * 0.5f + 1.0f;
    for (size_t i = 0; i < count; i++) ((float *)output)[i] = value;
    return TENON_OK;
}

// Values are named by number, and 0 is the input. With `steps`, the node runs `work`.
static void add_node(tenon_graph *graph, const char *op_type, const int inputs[2], int output,
                     long *steps) {
    char names[3][NAME];
    for (int i = 0; i < 3; i++) snprintf(names[i], NAME, "%d", i < 2 ? inputs[i] : output);
    tenon_node *node;
    check(tenon_node_create(op_type, NULL, &node));
    check(tenon_node_set_inputs(node, (const char *[]){names[0], names[1]}, inputs[1] < 0 ? 1 : 2));
    check(tenon_node_set_outputs(node, (const char *[]){names[2]}, 1));
    if (steps) {
        tenon_custom_operator callbacks;
        tenon_custom_operator_init(&callbacks, sizeof callbacks);
        callbacks.forward = work;
        callbacks.user_data = steps;
        check(tenon_node_set_custom_operator(node, &callbacks));
    }
    check(tenon_graph_add_node(graph, node));
    tenon_node_destroy(node);
}

static tenon_graph *new_graph(int last) {
    char output[NAME];
    snprintf(output, NAME, "%d", last);
    tenon_graph *graph;
    check(tenon_graph_create(18, &graph));
    check(tenon_graph_add_input(graph, "0", TENON_DTYPE_F32, (const int64_t[]){ELEMENTS}, 1));
    check(tenon_graph_add_output(graph, output));
    return graph;
}

static tenon_graph *chain(long *steps) {
    tenon_graph *graph = new_graph(NODES);
    for (int i = 0; i < NODES; i++) add_node(graph, "Neg", (int[]){i, -1}, i + 1, steps);
    return graph;
}

// Each node also reads one of the hundred values before it.
static tenon_graph *tangle(void) {
    tenon_graph *graph = new_graph(NODES);
    for (int i = 0; i < NODES; i++) {
        add_node(graph, "Max", (int[]){i, i - rand() % (i < 100 ? i + 1 : 100)}, i + 1, NULL);
    }
    return graph;
}

// Branches from the input, which a tree of additions joins.
static tenon_graph *fan(int branches, long *steps) {
    tenon_graph *graph = new_graph(2 * branches - 1);
    for (int i = 1; i <= branches; i++) add_node(graph, "Neg", (int[]){0, -1}, i, steps);
    for (int i = 1; i < branches; i++) {
        add_node(graph, "Add", (int[]){2 * i - 1, 2 * i}, branches + i, NULL);
    }
    return graph;
}

// Schedules and plans, with no fusion, so that every node is a step.
static tenon_scheduler *planned(const tenon_graph *graph, int parallel) {
    tenon_scheduler_options options;
    tenon_scheduler_options_init(&options, sizeof options);
    options.fuse = 0;
    options.parallel = parallel;
    tenon_memory_plan memory;
    tenon_memory_plan_init(&memory, sizeof memory);
    tenon_scheduler *scheduler;
    check(tenon_scheduler_create(NULL, graph, &options, &scheduler));
    check(tenon_scheduler_generate(scheduler));
    check(tenon_scheduler_plan(scheduler, NULL, NULL, &memory));
    return scheduler;
}

// The time of a forward that follows another, which has woken the threads.
static double forward_seconds(tenon_scheduler *scheduler, const tenon_tensor_map *inputs) {
    double start = 0;
    for (int run = 0; run < 2; run++) {
        tenon_tensor_map *outputs;
        start = now();
        check(tenon_scheduler_forward(scheduler, inputs, NULL, &outputs));
        tenon_tensor_map_destroy(outputs);
    }
    return now() - start;
}

static void report_large(const char *label, tenon_graph *graph, const tenon_tensor_map *inputs) {
    const double start = now();
    tenon_scheduler *scheduler = planned(graph, 0);
    const double planning = now() - start;
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) times[round] = forward_seconds(scheduler, inputs);
    printf("| %s | %.2f | %.3f |\n", label, planning, median(times) / NODES * 1e6);
    tenon_scheduler_destroy(scheduler);
    tenon_graph_destroy(graph);
}

static void report_parallel(const tenon_tensor_map *inputs) {
    long steps = 10000;
    tenon_graph *graph = fan(BRANCHES, &steps);
    tenon_scheduler *schedulers[] = {planned(graph, 0), planned(graph, 1)};
    const double trial = forward_seconds(schedulers[0], inputs);
    steps = (long)((double)steps * BRANCHES * BRANCH_SECONDS / trial);
    double times[2][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 2; i++) times[i][round] = forward_seconds(schedulers[i], inputs);
    }
    const double sequential = median(times[0]), parallel = median(times[1]);
    printf("\n%d branches: sequential %.0f us, parallel %.0f us, %.2fx\n", BRANCHES,
           sequential * 1e6, parallel * 1e6, sequential / parallel);
    for (int i = 0; i < 2; i++) tenon_scheduler_destroy(schedulers[i]);
    tenon_graph_destroy(graph);
}

int main(void) {
    tenon_tensor *input;
    tenon_tensor_map *inputs;
    check(tenon_tensor_create(NULL, TENON_DTYPE_F32, (const int64_t[]){ELEMENTS}, 1, &input));
    check(tenon_tensor_map_create(&inputs));
    check(tenon_tensor_map_set(inputs, "0", input));

    long no_steps = 0;
    printf("| %d nodes | Schedule and plan, s | Run, us a node |\n|---|--:|--:|\n", NODES);
    report_large("a chain", chain(NULL), inputs);
    report_large("a chain of custom operators", chain(&no_steps), inputs);
    report_large("random, with two inputs each", tangle(), inputs);
    report_large("50,000 branches", fan(NODES / 2, NULL), inputs);
    report_parallel(inputs);

    tenon_tensor_map_destroy(inputs);
    tenon_tensor_destroy(input);
    return EXIT_SUCCESS;
}
