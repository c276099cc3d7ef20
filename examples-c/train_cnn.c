// Trains a small convolutional classifier, tests it on images that it has not seen, and saves it.
//
//     train_cnn WEIGHTS.safetensors                                 noisy stripes that it draws
//     train_cnn WEIGHTS.safetensors IMAGES.npy LABELS.npy [EPOCHS]  your own data
//
// Link it with `$(pkg-config --cflags --libs tenon) -lm`.
//
// The images are float32 [count, channels, height, width], in no particular order, and the labels
// int64 [count], from 0. The last fifth is kept for the test.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tenon.h>

enum { OPSET = 17, BATCH = 16, EPOCHS = 4, MOST_CLASSES = 10000, NAME_SIZE = 32 };
enum { DRAWN_COUNT = 160, DRAWN_SIDE = 8, DIRECTIONS = 4 };

typedef struct {
    tenon_tensor *images, *labels;
    // That of the images.
    const int64_t *shape;
    int64_t classes;
} Data;

// A graph that grows a layer at a time, with the name and the channels of its latest value.
typedef struct {
    tenon_graph *graph;
    char value[NAME_SIZE];
    int64_t channels;
} Network;

static void require(bool condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "train_cnn: %s\n", message);
        exit(EXIT_FAILURE);
    }
}

static void check(tenon_status status) { require(status == TENON_OK, tenon_last_error()); }

static void *elements(const tenon_tensor *tensor, tenon_dtype dtype) {
    void *data;
    size_t count;
    check(tenon_tensor_data(tensor, dtype, &data, &count));
    return data;
}

static tenon_tensor *zeros(tenon_dtype dtype, const int64_t *shape, size_t rank) {
    tenon_tensor *tensor;
    check(tenon_tensor_create(NULL, dtype, shape, rank, &tensor));
    return tensor;
}

static tenon_tensor_info describe(const tenon_tensor *tensor) {
    tenon_tensor_info info;
    tenon_tensor_info_init(&info, sizeof info);
    check(tenon_tensor_describe(tensor, &info));
    return info;
}

// A number between -1 and 1.
static float noise(void) { return 2.0f * (float)rand() / (float)RAND_MAX - 1.0f; }

static Data checked_data(tenon_tensor *images, tenon_tensor *labels) {
    const tenon_tensor_info x = describe(images), y = describe(labels);
    require(x.rank == 4 && y.rank == 1 && x.shape[0] == y.shape[0],
            "expected images of shape [count, channels, height, width], and a label for each");
    require(x.shape[0] >= 2 * BATCH, "expected at least two batches of images");
    Data data = {images, labels, x.shape, 0};
    const int64_t *label = elements(labels, TENON_DTYPE_I64);
    for (int64_t i = 0; i < y.shape[0]; i++) {
        require(label[i] >= 0 && label[i] < MOST_CLASSES, "a label is out of range");
        if (label[i] >= data.classes) data.classes = label[i] + 1;
    }
    return data;
}

static Data load_data(const char *images_path, const char *labels_path) {
    tenon_tensor *images, *labels;
    check(tenon_tensor_load_npy(NULL, images_path, TENON_ACCESS_MAP, &images));
    check(tenon_tensor_load_npy(NULL, labels_path, TENON_ACCESS_MAP, &labels));
    return checked_data(images, labels);
}

// Stripes that are horizontal, vertical, rising or falling.
static Data draw_data(void) {
    static const int per_row[DIRECTIONS] = {1, 0, 1, 1}, per_column[DIRECTIONS] = {0, 1, 1, -1};
    const int64_t shape[] = {DRAWN_COUNT, 1, DRAWN_SIDE, DRAWN_SIDE};
    tenon_tensor *images = zeros(TENON_DTYPE_F32, shape, 4);
    tenon_tensor *labels = zeros(TENON_DTYPE_I64, shape, 1);
    float *pixel = elements(images, TENON_DTYPE_F32);
    int64_t *label = elements(labels, TENON_DTYPE_I64);
    for (int i = 0; i < DRAWN_COUNT; i++) {
        const int direction = rand() % DIRECTIONS, phase = rand() % 3;
        label[i] = direction;
        for (int at = 0; at < DRAWN_SIDE * DRAWN_SIDE; at++) {
            const int row = at / DRAWN_SIDE, column = at % DRAWN_SIDE;
            const int line = per_row[direction] * row + per_column[direction] * column + phase;
            *pixel++ = (line % 3 ? 0.0f : 1.0f) + 0.5f * noise();
        }
    }
    return checked_data(images, labels);
}

// Adds a weight whose elements lie within `spread` of `centre`.
static void add_weight(Network *network, const char *name, const int64_t *shape, size_t rank,
                       float centre, float spread) {
    tenon_tensor *weight = zeros(TENON_DTYPE_F32, shape, rank);
    void *data;
    size_t count;
    check(tenon_tensor_data(weight, TENON_DTYPE_F32, &data, &count));
    for (size_t i = 0; i < count; i++) ((float *)data)[i] = centre + spread * noise();
    check(tenon_graph_add_constant(network->graph, name, weight));
    tenon_tensor_destroy(weight);
}

// A node whose first input is the latest value, and whose others end at a NULL.
static tenon_node *layer(const Network *network, const char *op_type, const char *const *others) {
    const char *inputs[5] = {network->value};
    size_t count = 1;
    while (others && *others) inputs[count++] = *others++;
    tenon_node *node;
    check(tenon_node_create(op_type, NULL, &node));
    check(tenon_node_set_inputs(node, inputs, count));
    return node;
}

// Adds a node, frees it, and makes its output the latest value.
static void append(Network *network, tenon_node *node, const char *prefix, const char *name) {
    snprintf(network->value, NAME_SIZE, "%s%s", prefix, name);
    check(tenon_node_set_outputs(node, (const char *[]){network->value}, 1));
    check(tenon_graph_add_node(network->graph, node));
    tenon_node_destroy(node);
}

static void add_convolution(Network *network, const char *prefix, int64_t filters) {
    char name[NAME_SIZE];
    snprintf(name, NAME_SIZE, "%sfilters", prefix);
    const int64_t shape[] = {filters, network->channels, 3, 3};
    add_weight(network, name, shape, 4, 0, 1 / sqrtf(9 * (float)network->channels));
    tenon_node *node = layer(network, "Conv", (const char *[]){name, NULL});
    check(tenon_node_set_ints(node, "pads", (const int64_t[]){1, 1, 1, 1}, 4));
    append(network, node, prefix, "sums");
    network->channels = filters;
}

static void add_batch_norm(Network *network, const char *prefix) {
    static const char *const parts[] = {"scale", "bias", "mean", "variance"};
    static const float starts[] = {1, 0, 0, 1};
    char names[4][NAME_SIZE];
    for (int i = 0; i < 4; i++) {
        snprintf(names[i], NAME_SIZE, "%s%s", prefix, parts[i]);
        add_weight(network, names[i], &network->channels, 1, starts[i], 0);
    }
    const char *const weights[] = {names[0], names[1], names[2], names[3], NULL};
    tenon_node *node = layer(network, "BatchNormalization", weights);
    check(tenon_node_set_int(node, "training_mode", 1));
    append(network, node, prefix, "normalized");
}

static void add_block(Network *network, const char *prefix, int64_t filters) {
    add_convolution(network, prefix, filters);
    add_batch_norm(network, prefix);
    append(network, layer(network, "Relu", NULL), prefix, "features");
    tenon_node *pool = layer(network, "MaxPool", NULL);
    check(tenon_node_set_ints(pool, "kernel_shape", (const int64_t[]){2, 2}, 2));
    check(tenon_node_set_ints(pool, "strides", (const int64_t[]){2, 2}, 2));
    append(network, pool, prefix, "pooled");
}

static tenon_graph *build_graph(const Data *data) {
    Network network = {NULL, "images", data->shape[1]};
    const int64_t shape[] = {TENON_ANY_SIZE, data->shape[1], data->shape[2], data->shape[3]};
    check(tenon_graph_create(OPSET, &network.graph));
    check(tenon_graph_add_input(network.graph, "images", TENON_DTYPE_F32, shape, 4));
    check(tenon_graph_add_input(network.graph, "labels", TENON_DTYPE_I64, shape, 1));
    add_block(&network, "first.", 8);
    add_block(&network, "second.", 16);
    append(&network, layer(&network, "Flatten", NULL), "", "features");

    const int64_t head[] = {network.channels * (shape[2] / 4) * (shape[3] / 4), data->classes};
    add_weight(&network, "head.weights", head, 2, 0, 1 / sqrtf((float)head[0]));
    add_weight(&network, "head.bias", &data->classes, 1, 0, 0);
    const char *const weights[] = {"head.weights", "head.bias", NULL};
    append(&network, layer(&network, "Gemm", weights), "", "scores");
    const char *const labels[] = {"labels", NULL};
    append(&network, layer(&network, "SoftmaxCrossEntropyLoss", labels), "", "loss");
    // Backward starts from the first output.
    check(tenon_graph_add_output(network.graph, "loss"));
    check(tenon_graph_add_output(network.graph, "scores"));
    return network.graph;
}

// Puts some rows of a contiguous tensor in a map, without a copy.
static void set_rows(tenon_tensor_map *map, const char *name, const tenon_tensor *tensor,
                     int64_t first, int64_t count) {
    tenon_tensor_info info = describe(tensor);
    const size_t size = info.dtype == TENON_DTYPE_F32 ? sizeof(float) : sizeof(int64_t);
    int64_t shape[4];
    memcpy(shape, info.shape, info.rank * sizeof *shape);
    shape[0] = count;
    info.shape = shape;
    info.data = (char *)info.data + first * info.strides[0] * (int64_t)size;
    tenon_tensor *rows;
    check(tenon_tensor_wrap(&info, NULL, NULL, &rows));
    check(tenon_tensor_map_set(map, name, rows));
    tenon_tensor_destroy(rows);
}

// Runs the images from `first` on, and gives one of the outputs.
static tenon_tensor *forward(tenon_scheduler *scheduler, const Data *data, int64_t first,
                             bool is_test) {
    tenon_forward_options options;
    tenon_forward_options_init(&options, sizeof options);
    options.inference = is_test;
    tenon_tensor_map *inputs, *outputs;
    tenon_tensor *output;
    check(tenon_tensor_map_create(&inputs));
    set_rows(inputs, "images", data->images, first, is_test ? 1 : BATCH);
    set_rows(inputs, "labels", data->labels, first, is_test ? 1 : BATCH);
    check(tenon_scheduler_forward(scheduler, inputs, &options, &outputs));
    check(tenon_tensor_map_get(outputs, is_test ? "scores" : "loss", &output));
    tenon_tensor_map_destroy(outputs);
    tenon_tensor_map_destroy(inputs);
    return output;
}

// Trains on the whole batches before `end`, and gives their mean loss.
static float train_epoch(tenon_scheduler *scheduler, tenon_optimizer *optimizer, const Data *data,
                         int64_t end) {
    float total = 0;
    for (int64_t first = 0; first + BATCH <= end; first += BATCH) {
        tenon_tensor *loss = forward(scheduler, data, first, false);
        tenon_tensor_map *gradients;
        check(tenon_scheduler_backward(scheduler, NULL, &gradients));
        check(tenon_optimizer_step(optimizer, scheduler, gradients));
        total += *(float *)elements(loss, TENON_DTYPE_F32);
        // The next backward then writes into the same memory.
        tenon_tensor_map_destroy(gradients);
        tenon_tensor_destroy(loss);
    }
    return total / (float)(end / BATCH);
}

static void train(tenon_scheduler *scheduler, const Data *data, int64_t end, int epochs) {
    tenon_sgd_options options;
    tenon_sgd_options_init(&options, sizeof options);
    options.momentum = 0.9;
    options.weight_decay = 1e-4;
    tenon_optimizer *optimizer;
    check(tenon_optimizer_create_sgd(&options, &optimizer));
    for (int epoch = 0; epoch < epochs; epoch++) {
        check(tenon_optimizer_set_learning_rate(optimizer, 0.02 * (epochs - epoch) / epochs));
        printf("epoch %d: loss %.4f\n", epoch + 1, train_epoch(scheduler, optimizer, data, end));
    }
    tenon_optimizer_destroy(optimizer);
}

// The share of the images from `first` on whose best score is their label's.
static float accuracy(tenon_scheduler *scheduler, const Data *data, int64_t first) {
    const int64_t *labels = elements(data->labels, TENON_DTYPE_I64);
    int64_t right = 0;
    for (int64_t i = first; i < data->shape[0]; i++) {
        tenon_tensor *output = forward(scheduler, data, i, true);
        const float *scores = elements(output, TENON_DTYPE_F32);
        int64_t best = 0;
        for (int64_t k = 1; k < data->classes; k++) best = scores[k] > scores[best] ? k : best;
        right += best == labels[i];
        tenon_tensor_destroy(output);
    }
    return (float)right / (float)(data->shape[0] - first);
}

static tenon_scheduler *make_scheduler(const Data *data) {
    tenon_scheduler_options options;
    tenon_scheduler_options_init(&options, sizeof options);
    options.training = 1;
    // The threads of this context end with the scheduler; those of the shared one would stay.
    tenon_context *context;
    tenon_scheduler *scheduler;
    tenon_graph *graph = build_graph(data);
    check(tenon_context_create(NULL, &context));
    check(tenon_scheduler_create(context, graph, &options, &scheduler));
    tenon_context_destroy(context);
    tenon_graph_destroy(graph);
    return scheduler;
}

int main(int argc, char **argv) {
    const int epochs = argc == 5 ? atoi(argv[4]) : EPOCHS;
    require((argc == 2 || argc == 4 || argc == 5) && epochs > 0,
            "usage: train_cnn WEIGHTS.safetensors [IMAGES.npy LABELS.npy [EPOCHS]]");
    const bool is_drawn = argc == 2;
    const Data data = is_drawn ? draw_data() : load_data(argv[2], argv[3]);
    const int64_t training_count = data.shape[0] - data.shape[0] / 5;

    tenon_scheduler *scheduler = make_scheduler(&data);
    train(scheduler, &data, training_count, epochs);
    const float share = accuracy(scheduler, &data, training_count);
    printf("test accuracy: %.1f%%\n", 100 * share);

    tenon_tensor_map *weights;
    check(tenon_scheduler_weights(scheduler, &weights));
    check(tenon_tensor_map_save_safetensors(weights, argv[1]));

    tenon_tensor_map_destroy(weights);
    tenon_scheduler_destroy(scheduler);
    tenon_tensor_destroy(data.labels);
    tenon_tensor_destroy(data.images);
    require(!is_drawn || share >= 0.9f, "the stripes were not learnt");
    return EXIT_SUCCESS;
}
