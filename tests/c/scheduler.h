// A graph for the scheduler's tests: y = x * w, by a custom operator, and then z = copy(y).

#ifndef TENON_TESTS_SCHEDULER_H
#define TENON_TESTS_SCHEDULER_H

#include "check.h"

static inline float *operand(const tenon_call *call, tenon_role role, size_t index, size_t *count) {
    void *data = NULL;
    OK(tenon_call_data(call, role, index, TENON_DTYPE_F32, &data, count));
    return (float *)data;
}

// While `status` is a failure the operator returns it, and gives `reason` if there is one.
typedef struct {
    int releases;
    tenon_status status;
    const char *reason;
} fault;

static inline tenon_status outcome(const fault *set) {
    if (set->status != TENON_OK && set->reason) tenon_set_last_error(set->reason);
    return set->status;
}

static inline tenon_status times_infer(void *set, tenon_call *call) {
    DEFAULTS(tenon_tensor_info, x);
    DEFAULTS(tenon_tensor_info, w);
    OK(tenon_call_describe(call, TENON_ROLE_INPUT, 0, &x));
    OK(tenon_call_describe(call, TENON_ROLE_INPUT, 1, &w));
    CHECK(x.data == NULL);
    (void)set;
    if (x.shape[0] == w.shape[0]) return tenon_call_set_output(call, 0, x.dtype, x.shape, x.rank);
    tenon_set_last_error("the lengths differ");
    return TENON_INVALID_ARGUMENT;
}

static inline tenon_status times_forward(void *set, tenon_call *call) {
    size_t n;
    const float *x = operand(call, TENON_ROLE_INPUT, 0, &n);
    const float *w = operand(call, TENON_ROLE_INPUT, 1, &n);
    float *y = operand(call, TENON_ROLE_OUTPUT, 0, &n);
    for (size_t i = 0; i < n; i++) y[i] = x[i] * w[i];
    return outcome((const fault *)set);
}

static inline tenon_status times_backward(void *set, tenon_call *call) {
    size_t n;
    const float *dy = operand(call, TENON_ROLE_OUTPUT_GRADIENT, 0, &n);
    for (size_t input = 0; input < 2; input++) {
        const float *other = operand(call, TENON_ROLE_INPUT, 1 - input, &n);
        float *gradient = operand(call, TENON_ROLE_INPUT_GRADIENT, input, &n);
        for (size_t i = 0; i < n; i++) gradient[i] = dy[i] * other[i];
    }
    return outcome((const fault *)set);
}

static inline tenon_status copy_forward(void *unused, tenon_call *call) {
    size_t n;
    const float *from = operand(call, TENON_ROLE_INPUT, 0, &n);
    memcpy(operand(call, TENON_ROLE_OUTPUT, 0, &n), from, n * sizeof *from);
    (void)unused;
    return TENON_OK;
}

// A map with one vector, whose elements are `first`, `first` + 1 and so on.
static inline tenon_tensor_map *vector_named(const char *name, int64_t length, float first) {
    tenon_tensor *tensor;
    tenon_tensor_map *map;
    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, &length, 1, &tensor));
    for (int64_t i = 0; i < length; i++) floats(tensor, (size_t)length)[i] = first + (float)i;
    OK(tenon_tensor_map_create(&map));
    OK(tenon_tensor_map_set(map, name, tensor));
    tenon_tensor_destroy(tensor);
    return map;
}

// `second` and `callbacks` may be NULL.
static inline void add_node(tenon_graph *graph, const char *op_type, const char *first,
                            const char *second, const char *output,
                            const tenon_custom_operator *callbacks) {
    const char *inputs[] = {first, second};
    tenon_node *node;
    OK(tenon_node_create(op_type, NULL, &node));
    OK(tenon_node_set_inputs(node, inputs, second ? 2 : 1));
    OK(tenon_node_set_outputs(node, &output, 1));
    if (callbacks) OK(tenon_node_set_custom_operator(node, callbacks));
    OK(tenon_graph_add_node(graph, node));
    tenon_node_destroy(node);
}

// x is a vector of any length, and w is {2, 3, 4}. `copy` has no gradient.
static inline tenon_graph *times_graph(fault *set, tenon_operator_fn copy, const char *output) {
    tenon_graph *graph;
    tenon_tensor *w;
    tenon_tensor_map *weights = vector_named("w", 3, 2);
    const int64_t any = TENON_ANY_SIZE;
    OK(tenon_graph_create(17, &graph));
    OK(tenon_graph_add_input(graph, "x", TENON_DTYPE_F32, &any, 1));
    OK(tenon_tensor_map_get(weights, "w", &w));
    OK(tenon_graph_add_constant(graph, "w", w));
    DEFAULTS(tenon_custom_operator, copying);
    DEFAULTS(tenon_custom_operator, times);
    copying.forward = copy;
    times.infer = times_infer;
    times.forward = times_forward;
    times.backward = times_backward;
    times.user_data = set;
    times.release = count_release;
    add_node(graph, "Times", "x", "w", "y", &times);
    add_node(graph, "MyCopy", "y", NULL, "z", &copying);
    OK(tenon_graph_add_output(graph, output));
    tenon_tensor_destroy(w);
    tenon_tensor_map_destroy(weights);
    return graph;
}

#endif
