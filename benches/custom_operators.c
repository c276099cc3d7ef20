// Times a chain of custom operators that do almost nothing, which leaves the cost of calling one.
//     cc -O2 benches/custom_operators.c $(pkg-config --cflags --libs tenon) && ./a.out

#include <stdio.h>
#include <stdlib.h>
#include <tenon.h>
#include <time.h>

enum { NODES = 1000, RUNS = 1001 };

static void check(tenon_status status) {
    if (status == TENON_OK) return;
    fprintf(stderr, "%s\n", tenon_last_error());
    exit(EXIT_FAILURE);
}

static tenon_status nothing(void *user_data, tenon_call *call) {
    (void)user_data, (void)call;
    return TENON_OK;
}

static tenon_status increment(void *user_data, tenon_call *call) {
    void *x, *y;
    size_t count;
    (void)user_data;
    check(tenon_call_data(call, TENON_ROLE_INPUT, 0, TENON_DTYPE_F32, &x, &count));
    check(tenon_call_data(call, TENON_ROLE_OUTPUT, 0, TENON_DTYPE_F32, &y, &count));
    *(float *)y = *(float *)x + 1;
    return TENON_OK;
}

static tenon_scheduler *chain(tenon_operator_fn forward) {
    tenon_graph *graph;
    tenon_node *node;
    tenon_scheduler *scheduler;
    tenon_custom_operator callbacks;
    char input[16], output[16];
    const char *names[] = {input, output};
    tenon_custom_operator_init(&callbacks, sizeof callbacks);
    callbacks.forward = forward;
    check(tenon_graph_create(17, &graph));
    check(tenon_graph_add_input(graph, "0", TENON_DTYPE_F32, NULL, 0));
    check(tenon_node_create("Link", NULL, &node));
    check(tenon_node_set_custom_operator(node, &callbacks));
    for (int i = 0; i < NODES; i++) {
        sprintf(input, "%d", i);
        sprintf(output, "%d", i + 1);
        check(tenon_node_set_inputs(node, names, 1));
        check(tenon_node_set_outputs(node, names + 1, 1));
        check(tenon_graph_add_node(graph, node));
    }
    check(tenon_graph_add_output(graph, output));
    check(tenon_scheduler_create(NULL, graph, NULL, &scheduler));
    tenon_node_destroy(node);
    tenon_graph_destroy(graph);
    return scheduler;
}

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report(const char *what, tenon_operator_fn forward, const tenon_tensor_map *inputs) {
    tenon_scheduler *scheduler = chain(forward);
    double times[RUNS];
    for (int run = 0; run < RUNS; run++) {
        tenon_tensor_map *outputs;
        const double start = nanoseconds();
        check(tenon_scheduler_forward(scheduler, inputs, NULL, &outputs));
        times[run] = nanoseconds() - start;
        tenon_tensor_map_destroy(outputs);
    }
    qsort(times, RUNS, sizeof *times, compare);
    printf("%-32s %5.1f ns a node\n", what, times[RUNS / 2] / NODES);
    tenon_scheduler_destroy(scheduler);
}

int main(void) {
    tenon_tensor *zero;
    tenon_tensor_map *inputs;
    check(tenon_tensor_create(NULL, TENON_DTYPE_F32, NULL, 0, &zero));
    check(tenon_tensor_map_create(&inputs));
    check(tenon_tensor_map_set(inputs, "0", zero));
    report("an empty callback", nothing, inputs);
    report("one that fetches two operands", increment, inputs);
    tenon_tensor_map_destroy(inputs);
    tenon_tensor_destroy(zero);
}
