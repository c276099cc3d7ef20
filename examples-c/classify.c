// Builds ResNet-50 with the graph builder, and prints the five likeliest classes of a photo.
//
//     classify model.safetensors labels.txt photo.npy
//
// The weights are those of microsoft/resnet-50, the labels are one to a line, and the array comes
// from `tenon image`. `make demo` prepares all three.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tenon.h>

enum { OPSET = 17, TOP = 5, NAME_SIZE = 128, LABEL_SIZE = 256 };

// The name of a layer, or of the value that it gives. A struct, so that functions can return one.
typedef struct {
    char text[NAME_SIZE];
} name;

typedef struct {
    tenon_graph *graph;
    tenon_tensor_map *weights;
} builder;

static void fail(const char *message) {
    fprintf(stderr, "classify: %s\n", message);
    exit(EXIT_FAILURE);
}

static void check(tenon_status status) {
    if (status != TENON_OK) fail(tenon_last_error());
}

static name join(name parent, const char *child) {
    name joined;
    if (snprintf(joined.text, NAME_SIZE, "%s.%s", parent.text, child) >= NAME_SIZE) {
        fail("a layer's name is too long");
    }
    return joined;
}

// Makes one of the file's tensors a constant of the graph, under the same name.
static name add_weight(builder *net, name layer, const char *role) {
    const name weight = join(layer, role);
    tenon_tensor *tensor;
    check(tenon_tensor_map_get(net->weights, weight.text, &tensor));
    check(tenon_graph_add_constant(net->graph, weight.text, tensor));
    tenon_tensor_destroy(tensor);
    return weight;
}

static tenon_node *begin_node(const char *op_type, const char *const *inputs, size_t count) {
    tenon_node *node;
    check(tenon_node_create(op_type, NULL, &node));
    check(tenon_node_set_inputs(node, inputs, count));
    return node;
}

static name end_node(builder *net, tenon_node *node, name output) {
    check(tenon_node_set_outputs(node, (const char *[]){output.text}, 1));
    check(tenon_graph_add_node(net->graph, node));
    tenon_node_destroy(node);
    return output;
}

// An operator with one input and no attributes.
static name apply(builder *net, const char *op_type, name x, name output) {
    return end_node(net, begin_node(op_type, (const char *[]){x.text}, 1), output);
}

static name relu(builder *net, name x) {
    return apply(net, "Relu", x, join(x, "relu"));
}

// A square window, padded so that only its stride shrinks the image.
static void set_window(tenon_node *node, int64_t size, int64_t stride) {
    const int64_t pad = size / 2;
    check(tenon_node_set_ints(node, "kernel_shape", (int64_t[]){size, size}, 2));
    check(tenon_node_set_ints(node, "strides", (int64_t[]){stride, stride}, 2));
    check(tenon_node_set_ints(node, "pads", (int64_t[]){pad, pad, pad, pad}, 4));
}

// A convolution and its batch normalisation, which the session folds into one step.
static name convolve(builder *net, name x, name layer, int64_t size, int64_t stride) {
    const name conv = join(layer, "convolution"), norm = join(layer, "normalization");
    const name filters = add_weight(net, conv, "weight");
    tenon_node *node = begin_node("Conv", (const char *[]){x.text, filters.text}, 2);
    set_window(node, size, stride);
    x = end_node(net, node, conv);

    const name scale = add_weight(net, norm, "weight"), bias = add_weight(net, norm, "bias");
    const name mean = add_weight(net, norm, "running_mean");
    const name variance = add_weight(net, norm, "running_var");
    const char *inputs[] = {x.text, scale.text, bias.text, mean.text, variance.text};
    return end_node(net, begin_node("BatchNormalization", inputs, 5), norm);
}

// A residual block. Each stage's first one widens the image, and from stage 1 on halves it too.
static name bottleneck(builder *net, name x, int stage, int index) {
    name block;
    snprintf(block.text, NAME_SIZE, "resnet.encoder.stages.%d.layers.%d", stage, index);
    const int64_t stride = stage > 0 && index == 0 ? 2 : 1;
    const name shortcut = index == 0 ? convolve(net, x, join(block, "shortcut"), 1, stride) : x;
    x = relu(net, convolve(net, x, join(block, "layer.0"), 1, 1));
    x = relu(net, convolve(net, x, join(block, "layer.1"), 3, stride));
    x = convolve(net, x, join(block, "layer.2"), 1, 1);
    tenon_node *sum = begin_node("Add", (const char *[]){x.text, shortcut.text}, 2);
    return relu(net, end_node(net, sum, block));
}

static name stem(builder *net, name x) {
    x = relu(net, convolve(net, x, (name){"resnet.embedder.embedder"}, 7, 2));
    tenon_node *pool = begin_node("MaxPool", (const char *[]){x.text}, 1);
    set_window(pool, 3, 2);
    return end_node(net, pool, (name){"resnet.embedder.pooler"});
}

static name head(builder *net, name x) {
    x = apply(net, "GlobalAveragePool", x, (name){"resnet.pooler"});
    x = apply(net, "Flatten", x, (name){"classifier.0"});
    const name layer = {"classifier.1"};
    const name matrix = add_weight(net, layer, "weight"), bias = add_weight(net, layer, "bias");
    tenon_node *linear = begin_node("Gemm", (const char *[]){x.text, matrix.text, bias.text}, 3);
    check(tenon_node_set_int(linear, "transB", 1));
    return apply(net, "Softmax", end_node(net, linear, layer), (name){"probabilities"});
}

static tenon_session *load_resnet50(const char *weights_path) {
    builder net;
    check(tenon_tensor_map_load_safetensors(NULL, weights_path, TENON_ACCESS_MAP, &net.weights));
    check(tenon_graph_create(OPSET, &net.graph));

    const int64_t shape[] = {1, 3, TENON_ANY_SIZE, TENON_ANY_SIZE};
    check(tenon_graph_add_input(net.graph, "photo", TENON_DTYPE_F32, shape, 4));
    name x = stem(&net, (name){"photo"});
    const int blocks[] = {3, 4, 6, 3};
    for (int stage = 0; stage < 4; stage++) {
        for (int index = 0; index < blocks[stage]; index++) x = bottleneck(&net, x, stage, index);
    }
    x = head(&net, x);
    check(tenon_graph_add_output(net.graph, x.text));

    // The threads of this context end with the session; those of the shared one would stay.
    tenon_context *context;
    tenon_session *session;
    check(tenon_context_create(NULL, &context));
    check(tenon_session_create(context, net.graph, NULL, &session));
    tenon_context_destroy(context);
    tenon_graph_destroy(net.graph);
    tenon_tensor_map_destroy(net.weights);
    return session;
}

// Gives the probability of each class.
static tenon_tensor *classify(const tenon_session *session, const tenon_tensor *photo) {
    tenon_tensor_map *inputs, *outputs;
    tenon_tensor *probabilities;
    check(tenon_tensor_map_create(&inputs));
    check(tenon_tensor_map_set(inputs, "photo", photo));
    check(tenon_session_run(session, inputs, &outputs));
    check(tenon_tensor_map_get(outputs, "probabilities", &probabilities));
    tenon_tensor_map_destroy(outputs);
    tenon_tensor_map_destroy(inputs);
    return probabilities;
}

static void read_label(FILE *labels, size_t index, char label[LABEL_SIZE]) {
    rewind(labels);
    for (size_t line = 0; line <= index; line++) {
        if (!fgets(label, LABEL_SIZE, labels)) fail("there are fewer labels than classes");
        if (!strchr(label, '\n') && !feof(labels)) fail("a label is too long");
    }
    label[strcspn(label, "\r\n")] = '\0';
}

// Overwrites the probabilities that it prints.
static void print_likeliest(tenon_tensor *probabilities, FILE *labels) {
    void *data;
    size_t count;
    check(tenon_tensor_data(probabilities, TENON_DTYPE_F32, &data, &count));
    float *left = data;
    for (size_t place = 0; place < TOP && place < count; place++) {
        size_t best = 0;
        for (size_t index = 1; index < count; index++) {
            if (left[index] > left[best]) best = index;
        }
        char label[LABEL_SIZE];
        read_label(labels, best, label);
        printf("%6.2f%%  %s\n", 100 * left[best], label);
        left[best] = -1;
    }
}

int main(int argc, char **argv) {
    if (argc != 4) fail("expected three arguments: model.safetensors labels.txt photo.npy");
    FILE *labels = fopen(argv[2], "r");
    if (!labels) {
        perror(argv[2]);
        return EXIT_FAILURE;
    }
    tenon_tensor *photo;
    check(tenon_tensor_load_npy(NULL, argv[3], TENON_ACCESS_COPY, &photo));

    tenon_session *session = load_resnet50(argv[1]);
    tenon_tensor *probabilities = classify(session, photo);
    print_likeliest(probabilities, labels);

    tenon_tensor_destroy(probabilities);
    tenon_session_destroy(session);
    tenon_tensor_destroy(photo);
    fclose(labels);
    return EXIT_SUCCESS;
}
