// A small network for the tests, with a plain reference: y = relu(conv3x3(x, w)), padded by one.
// All values are small integers, so a wrong answer is wrong by at least 1.

#ifndef TENON_TESTS_NETWORK_H
#define TENON_TESTS_NETWORK_H

#include "check.h"

enum { CHANNELS = 16, SIDE = 24, PIXELS = SIDE * SIDE, WEIGHTS = CHANNELS * CHANNELS * 9 };

static inline float weight_at(int index) { return (float)(index * 7 % 5 - 2); }

static inline float input_at(int seed, int index) { return (float)((index * 3 + seed) % 7 - 3); }

static inline void add_node(tenon_graph *graph, const char *op_type, const char *const *inputs,
                            size_t count, const char *output) {
    const int64_t pads[] = {1, 1, 1, 1};
    tenon_node *node;
    OK(tenon_node_create(op_type, NULL, &node));
    OK(tenon_node_set_inputs(node, inputs, count));
    OK(tenon_node_set_outputs(node, &output, 1));
    if (strcmp(op_type, "Conv") == 0) OK(tenon_node_set_ints(node, "pads", pads, 4));
    OK(tenon_graph_add_node(graph, node));
    tenon_node_destroy(node);
}

// Its input "x" takes any batch size.
static inline tenon_graph *network_graph(void) {
    const int64_t x_shape[] = {TENON_ANY_SIZE, CHANNELS, SIDE, SIDE};
    const int64_t w_shape[] = {CHANNELS, CHANNELS, 3, 3};
    const char *conv_inputs[] = {"x", "w"}, *relu_inputs[] = {"sums"};
    tenon_tensor *w;
    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, w_shape, 4, &w));
    float *weights = floats(w, WEIGHTS);
    for (int i = 0; i < WEIGHTS; i++) weights[i] = weight_at(i);

    tenon_graph *graph;
    OK(tenon_graph_create(17, &graph));
    OK(tenon_graph_add_input(graph, "x", TENON_DTYPE_F32, x_shape, 4));
    OK(tenon_graph_add_constant(graph, "w", w));
    add_node(graph, "Conv", conv_inputs, 2, "sums");
    add_node(graph, "Relu", relu_inputs, 1, "y");
    OK(tenon_graph_add_output(graph, "y"));
    tenon_tensor_destroy(w);
    return graph;
}

static inline tenon_session *network_session(const tenon_context *context) {
    tenon_graph *graph = network_graph();
    tenon_session *session;
    OK(tenon_session_create(context, graph, NULL, &session));
    tenon_graph_destroy(graph);
    return session;
}

static inline tenon_tensor_map *network_inputs(int seed) {
    const int64_t shape[] = {1, CHANNELS, SIDE, SIDE};
    tenon_tensor *x;
    tenon_tensor_map *inputs;
    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, shape, 4, &x));
    float *values = floats(x, CHANNELS * PIXELS);
    for (int i = 0; i < CHANNELS * PIXELS; i++) values[i] = input_at(seed, i);
    OK(tenon_tensor_map_create(&inputs));
    OK(tenon_tensor_map_set(inputs, "x", x));
    tenon_tensor_destroy(x);
    return inputs;
}

static inline float reference_at(int seed, int index) {
    const int filter = index / PIXELS, row = index / SIDE % SIDE, column = index % SIDE;
    float sum = 0;
    for (int tap = 0; tap < CHANNELS * 9; tap++) {
        const int channel = tap / 9, y = row + tap / 3 % 3 - 1, x = column + tap % 3 - 1;
        if (y < 0 || y >= SIDE || x < 0 || x >= SIDE) continue;
        const float input = input_at(seed, channel * PIXELS + y * SIDE + x);
        sum += input * weight_at(filter * CHANNELS * 9 + tap);
    }
    return sum > 0 ? sum : 0;
}

// Compares a sample that meets every channel, row and column, which is quick under valgrind.
static inline void check_outputs(const tenon_tensor_map *outputs, int seed) {
    tenon_tensor *y;
    OK(tenon_tensor_map_get(outputs, "y", &y));
    const float *values = floats(y, CHANNELS * PIXELS);
    for (int i = 0; i < CHANNELS * PIXELS; i += 37) {
        const float error = values[i] - reference_at(seed, i);
        CHECK(-0.01f < error && error < 0.01f);
    }
    tenon_tensor_destroy(y);
}

static inline void run_and_check(const tenon_session *session, int seed) {
    tenon_tensor_map *inputs = network_inputs(seed), *outputs;
    OK(tenon_session_run(session, inputs, &outputs));
    check_outputs(outputs, seed);
    tenon_tensor_map_destroy(outputs);
    tenon_tensor_map_destroy(inputs);
}

#endif
