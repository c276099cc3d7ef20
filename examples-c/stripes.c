// A small convolutional network that tells which way the stripes of a noisy image run. It needs no
// files: its filters and images are made here, and it fails unless every answer is right.

#include <stdio.h>
#include <stdlib.h>

#include <tenon.h>

enum { OPSET = 17, DIRECTIONS = 4, SIDE = 32, FILTER_SIDE = 3, SPACING = 4 };

// Along a line of each direction, per_row * row + per_column * column does not change.
static const struct {
    const char *name;
    int per_row, per_column;
} directions[DIRECTIONS] = {
    {"horizontal", 1, 0},
    {"vertical", 0, 1},
    {"rising", 1, 1},
    {"falling", 1, -1},
};

static void check(tenon_status status) {
    if (status != TENON_OK) {
        fprintf(stderr, "stripes: %s\n", tenon_last_error());
        exit(EXIT_FAILURE);
    }
}

static float *elements(const tenon_tensor *tensor) {
    void *data;
    size_t count;
    check(tenon_tensor_data(tensor, TENON_DTYPE_F32, &data, &count));
    return data;
}

static int line_through(int direction, int row, int column) {
    return directions[direction].per_row * row + directions[direction].per_column * column;
}

// Rewards a line through the filter's centre, and sums to zero so that flat areas score nothing.
static float filter_weight(int direction, int row, int column) {
    return line_through(direction, row - FILTER_SIDE / 2, column - FILTER_SIDE / 2) ? -3.0f : 6.0f;
}

static float noisy_stripes(int direction, int row, int column) {
    const float noise = 0.5f * (float)rand() / (float)RAND_MAX;
    return (line_through(direction, row, column) % SPACING ? 0.0f : 1.0f) + noise;
}

// A tensor with a square of one channel for each direction.
static tenon_tensor *draw(int side, float (*value)(int direction, int row, int column)) {
    const int64_t shape[] = {DIRECTIONS, 1, side, side};
    tenon_tensor *tensor;
    check(tenon_tensor_create(NULL, TENON_DTYPE_F32, shape, 4, &tensor));
    float *next = elements(tensor);
    for (int direction = 0; direction < DIRECTIONS; direction++) {
        for (int row = 0; row < side; row++) {
            for (int column = 0; column < side; column++) *next++ = value(direction, row, column);
        }
    }
    return tensor;
}

// Adds a node with one input, or with two if `weights` is not NULL.
static void add_layer(tenon_graph *graph, const char *op_type, const char *input,
                      const char *weights, const char *output) {
    tenon_node *node;
    check(tenon_node_create(op_type, NULL, &node));
    check(tenon_node_set_inputs(node, (const char *[]){input, weights}, weights ? 2 : 1));
    check(tenon_node_set_outputs(node, &output, 1));
    check(tenon_graph_add_node(graph, node));
    tenon_node_destroy(node);
}

static tenon_session *build_network(void) {
    const int64_t shape[] = {TENON_ANY_SIZE, 1, SIDE, SIDE};
    tenon_tensor *filters = draw(FILTER_SIDE, filter_weight);
    tenon_graph *graph;
    check(tenon_graph_create(OPSET, &graph));
    check(tenon_graph_add_input(graph, "images", TENON_DTYPE_F32, shape, 4));
    check(tenon_graph_add_constant(graph, "filters", filters));
    add_layer(graph, "Conv", "images", "filters", "responses");
    add_layer(graph, "Relu", "responses", NULL, "lines");
    add_layer(graph, "GlobalAveragePool", "lines", NULL, "averages");
    add_layer(graph, "Flatten", "averages", NULL, "scores");
    add_layer(graph, "Softmax", "scores", NULL, "probabilities");
    check(tenon_graph_add_output(graph, "probabilities"));

    // The threads of this context end with the session; those of the shared one would stay.
    tenon_context *context;
    tenon_session *session;
    check(tenon_context_create(NULL, &context));
    check(tenon_session_create(context, graph, NULL, &session));
    tenon_context_destroy(context);
    tenon_graph_destroy(graph);
    tenon_tensor_destroy(filters);
    return session;
}

// Prints the answer for one image, and says whether it is right.
static bool report(int drawn, const float *probabilities) {
    int best = 0;
    for (int direction = 1; direction < DIRECTIONS; direction++) {
        if (probabilities[direction] > probabilities[best]) best = direction;
    }
    const bool is_right = best == drawn && probabilities[best] > 0.5f;
    printf("%-10s stripes: %6.2f%% %-10s  %s\n", directions[drawn].name, 100 * probabilities[best],
           directions[best].name, is_right ? "right" : "WRONG");
    return is_right;
}

int main(void) {
    tenon_session *session = build_network();
    tenon_tensor *images = draw(SIDE, noisy_stripes), *probabilities;
    tenon_tensor_map *inputs, *outputs;
    check(tenon_tensor_map_create(&inputs));
    check(tenon_tensor_map_set(inputs, "images", images));
    check(tenon_session_run(session, inputs, &outputs));
    check(tenon_tensor_map_get(outputs, "probabilities", &probabilities));

    int right = 0;
    for (int drawn = 0; drawn < DIRECTIONS; drawn++) {
        right += report(drawn, elements(probabilities) + drawn * DIRECTIONS);
    }

    tenon_tensor_destroy(probabilities);
    tenon_tensor_map_destroy(outputs);
    tenon_tensor_map_destroy(inputs);
    tenon_tensor_destroy(images);
    tenon_session_destroy(session);
    return right == DIRECTIONS ? EXIT_SUCCESS : EXIT_FAILURE;
}
