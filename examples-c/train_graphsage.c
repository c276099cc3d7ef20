// Trains GraphSAGE to classify the nodes of a graph. A loader samples each batch's neighbours and
// gathers their features, a scheduler runs forward and backward, and Adam updates the weights.
//
//     cc train_graphsage.c -o train_graphsage $(pkg-config --cflags --libs tenon) -lm
//     ./train_graphsage [DATA.safetensors [SEED]]
//
// With no file it makes up a graph of communities, and fails unless it learns them. A file has:
//
//     sources, targets  int64 [edges]            each source takes the mean of its targets
//     x                 float32 [nodes, width]   features
//     y                 int64 [nodes]            classes, from 0
//     train, test       int64                    the nodes to learn from, and to be scored on
//
// This writes one for Cora, with PyTorch Geometric:
//
//     from safetensors.torch import save_file
//     from torch_geometric.datasets import Planetoid
//     d = Planetoid(".", "Cora")[0]
//     save_file({"sources": d.edge_index[0].clone(), "targets": d.edge_index[1].clone(),
//                "x": d.x / d.x.sum(1, keepdim=True), "y": d.y,
//                "train": d.train_mask.nonzero()[:, 0], "test": d.test_mask.nonzero()[:, 0]},
//               "cora.safetensors")

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <tenon.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { OPSET = 18, LAYERS = 2, HIDDEN = 64, FANOUT = 10, BATCH = 70, EPOCHS = 100 };
enum { NAME_SIZE = 32 };
static const float dropout_ratio = 0.5f;
static const double learning_rate = 0.01, weight_decay = 5e-4;

// The made-up graph, and what it takes to learn it.
enum { NODES = 280, COMMUNITIES = 4, DEGREE = 8, WIDTH = 12, QUICK_EPOCHS = 12 };
static const double quick_accuracy = 0.9;

static void fail(const char *message) {
    fprintf(stderr, "train_graphsage: %s\n", message);
    exit(EXIT_FAILURE);
}

static void check(tenon_status status) {
    if (status != TENON_OK) fail(tenon_last_error());
}

// From -1 to 1.
static float noise(void) {
    return 2.0f * (float)rand() / (float)RAND_MAX - 1.0f;
}

// ---- Tensors by name ----

static tenon_tensor *get(const tenon_tensor_map *map, const char *name) {
    tenon_tensor *tensor;
    check(tenon_tensor_map_get(map, name, &tensor));
    return tensor;
}

// They are valid for as long as the map is.
static void *elements(const tenon_tensor_map *map, const char *name, tenon_dtype dtype,
                      size_t *count) {
    tenon_tensor *tensor = get(map, name);
    void *data;
    check(tenon_tensor_data(tensor, dtype, &data, count));
    tenon_tensor_destroy(tensor);
    return data;
}

// Adds a tensor of zeros to a map, and gives its elements.
static void *add_zeros(tenon_tensor_map *map, const char *name, tenon_dtype dtype,
                       const int64_t *shape, size_t rank) {
    tenon_tensor *tensor;
    size_t count;
    check(tenon_tensor_create(NULL, dtype, shape, rank, &tensor));
    check(tenon_tensor_map_set(map, name, tensor));
    tenon_tensor_destroy(tensor);
    return elements(map, name, dtype, &count);
}

static int64_t *add_list(tenon_tensor_map *map, const char *name, int64_t length) {
    return add_zeros(map, name, TENON_DTYPE_I64, &length, 1);
}

static int64_t width_of(const tenon_tensor_map *map, const char *name) {
    tenon_tensor *tensor = get(map, name);
    tenon_tensor_info info;
    tenon_tensor_info_init(&info, sizeof info);
    check(tenon_tensor_describe(tensor, &info));
    if (info.rank != 2) fail("the features are not a matrix");
    const int64_t width = info.shape[1];
    tenon_tensor_destroy(tensor);
    return width;
}

// ---- Data ----

// Most edges stay within a community. A node's own features only hint at which it is in, so the
// network has to use its neighbours'.
static tenon_tensor_map *make_up_data(void) {
    tenon_tensor_map *data;
    check(tenon_tensor_map_create(&data));
    int64_t *sources = add_list(data, "sources", NODES * DEGREE);
    int64_t *targets = add_list(data, "targets", NODES * DEGREE);
    for (int edge = 0; edge < NODES * DEGREE; edge++) {
        const int source = edge / DEGREE, jump = rand() % 10 ? rand() % NODES * COMMUNITIES : 1;
        sources[edge] = source;
        targets[edge] = (source + jump) % NODES;
    }
    float *x = add_zeros(data, "x", TENON_DTYPE_F32, (int64_t[]){NODES, WIDTH}, 2);
    int64_t *y = add_list(data, "y", NODES);
    int64_t *train = add_list(data, "train", NODES / 2), *test = add_list(data, "test", NODES / 2);
    for (int node = 0; node < NODES; node++) {
        y[node] = node % COMMUNITIES;
        for (int i = 0; i < WIDTH; i++) *x++ = noise() + (i % COMMUNITIES == y[node] ? 0.4f : 0.0f);
        *(node < NODES / 2 ? train++ : test++) = node;
    }
    return data;
}

static tenon_tensor_map *load_data(const char *path) {
    tenon_tensor_map *data;
    check(tenon_tensor_map_load_safetensors(NULL, path, TENON_ACCESS_MAP, &data));
    return data;
}

static int64_t count_classes(const tenon_tensor_map *data) {
    size_t nodes;
    const int64_t *y = elements(data, "y", TENON_DTYPE_I64, &nodes);
    int64_t last = 0;
    for (size_t node = 0; node < nodes; node++) last = y[node] > last ? y[node] : last;
    if ((size_t)last >= nodes) fail("there are more classes than nodes");
    return last + 1;
}

static tenon_csr *build_csr(const tenon_context *context, const tenon_tensor_map *data) {
    tenon_tensor *sources = get(data, "sources"), *targets = get(data, "targets");
    size_t nodes;
    elements(data, "y", TENON_DTYPE_I64, &nodes);
    tenon_csr_build_options options;
    tenon_csr_build_options_init(&options, sizeof options);
    options.row_count = (int64_t)nodes;
    tenon_csr *csr;
    check(tenon_csr_from_edges(context, sources, targets, &options, &csr));
    tenon_tensor_destroy(sources);
    tenon_tensor_destroy(targets);
    return csr;
}

// ---- Batches ----

typedef struct {
    tenon_context *context;
    tenon_tensor_map *data;
    tenon_csr *csr;
    uint64_t seed;
} problem;

// Has each batch carry its nodes' rows of one of the data's tensors.
static void add_features(tenon_loader *loader, const problem *task, const char *name) {
    tenon_tensor *rows = get(task->data, name);
    const tenon_tensor *parts[] = {rows};
    tenon_feature_table *table;
    check(tenon_feature_table_create(task->context, parts, 1, NULL, &table));
    check(tenon_loader_add_features(loader, name, table, "nodes"));
    tenon_feature_table_destroy(table);
    tenon_tensor_destroy(rows);
}

static tenon_loader *make_loader(const problem *task, const char *split, int64_t fanout) {
    const int64_t fanouts[LAYERS] = {fanout, fanout};
    tenon_neighbor_sampler *sampler;
    check(tenon_neighbor_sampler_create(task->context, task->csr, fanouts, LAYERS, NULL, &sampler));
    check(tenon_neighbor_sampler_set_seed(sampler, task->seed));

    tenon_loader_options options;
    tenon_loader_options_init(&options, sizeof options);
    options.batch_size = BATCH;
    options.shuffle = 1;
    options.workers = 1;
    tenon_tensor *seeds = get(task->data, split);
    tenon_loader *loader;
    check(tenon_loader_create(sampler, seeds, &options, &loader));
    add_features(loader, task, "x");
    add_features(loader, task, "y");
    tenon_tensor_destroy(seeds);
    tenon_neighbor_sampler_destroy(sampler);
    return loader;
}

// What the network reads of a batch. All but the first are lists of int64.
static const char *const input_names[] = {"x", "y", "rows", "cols", "local_seeds"};

// The next batch as the network's inputs, or NULL when the epoch is over.
static tenon_tensor_map *next_inputs(tenon_epoch *epoch) {
    tenon_tensor_map *batch, *inputs;
    check(tenon_epoch_next(epoch, &batch));
    if (batch == NULL) return NULL;
    check(tenon_tensor_map_create(&inputs));
    for (size_t i = 0; i < COUNT(input_names); i++) {
        tenon_tensor *tensor = get(batch, input_names[i]);
        check(tenon_tensor_map_set(inputs, input_names[i], tensor));
        tenon_tensor_destroy(tensor);
    }
    tenon_tensor_map_destroy(batch);
    return inputs;
}

// ---- The network ----

typedef struct {
    tenon_graph *graph;
    tenon_tensor_map *constants;
} network;

// Takes the names of the inputs, and last that of the output.
#define ADD_NODE(net, op_type, ...) \
    add_node(net, op_type, (const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__})))

static void add_node(network net, const char *op_type, const char *const *names, size_t count) {
    tenon_node *node;
    check(tenon_node_create(op_type, NULL, &node));
    check(tenon_node_set_inputs(node, names, count - 1));
    check(tenon_node_set_outputs(node, &names[count - 1], 1));
    check(tenon_graph_add_node(net.graph, node));
    tenon_node_destroy(node);
}

// Gives its elements, which the graph shares until a scheduler copies them.
static void *add_constant(network net, const char *name, tenon_dtype dtype, const int64_t *shape,
                          size_t rank) {
    void *data = add_zeros(net.constants, name, dtype, shape, rank);
    tenon_tensor *tensor = get(net.constants, name);
    check(tenon_graph_add_constant(net.graph, name, tensor));
    tenon_tensor_destroy(tensor);
    return data;
}

// Glorot's initialisation.
static void add_matrix(network net, const char *name, const int64_t shape[2]) {
    float *values = add_constant(net, name, TENON_DTYPE_F32, shape, 2);
    const float limit = sqrtf(6.0f / (float)(shape[0] + shape[1]));
    for (int64_t i = 0; i < shape[0] * shape[1]; i++) values[i] = limit * noise();
}

// output = input * own + mean of the neighbours' (input * theirs) + bias. Multiplying before taking
// the mean leaves narrower rows to add up.
static void add_layer(network net, const char *input, const int64_t widths[2], const char *output) {
    enum { OWN, THEIRS, BIAS, DROPPED, MESSAGES, MEAN, BIASED, NAMES };
    static const char *const parts[NAMES] = {"own",      "theirs", "bias",  "dropped",
                                             "messages", "mean",   "biased"};
    char name[NAMES][NAME_SIZE];
    for (int i = 0; i < NAMES; i++) snprintf(name[i], NAME_SIZE, "%s.%s", output, parts[i]);
    add_matrix(net, name[OWN], widths);
    add_matrix(net, name[THEIRS], widths);
    add_constant(net, name[BIAS], TENON_DTYPE_F32, &widths[1], 1);
    ADD_NODE(net, "Dropout", input, "ratio", "training", name[DROPPED]);
    ADD_NODE(net, "MatMul", name[DROPPED], name[THEIRS], name[MESSAGES]);
    ADD_NODE(net, "tenon.SegmentMean", name[MESSAGES], "rows", "node_count", "cols", name[MEAN]);
    ADD_NODE(net, "Add", name[MEAN], name[BIAS], name[BIASED]);
    ADD_NODE(net, "Gemm", name[DROPPED], name[OWN], name[BIASED], output);
}

static void describe_network(network net, int64_t width, int64_t classes) {
    const int64_t shape[] = {TENON_ANY_SIZE, width};
    check(tenon_graph_add_input(net.graph, "x", TENON_DTYPE_F32, shape, 2));
    for (size_t i = 1; i < COUNT(input_names); i++) {
        check(tenon_graph_add_input(net.graph, input_names[i], TENON_DTYPE_I64, shape, 1));
    }
    *(float *)add_constant(net, "ratio", TENON_DTYPE_F32, NULL, 0) = dropout_ratio;
    *(uint8_t *)add_constant(net, "training", TENON_DTYPE_BOOL, NULL, 0) = 1;
    ADD_NODE(net, "Size", "y", "node_count");
    add_layer(net, "x", (int64_t[]){width, HIDDEN}, "first");
    ADD_NODE(net, "Relu", "first", "hidden");
    add_layer(net, "hidden", (int64_t[]){HIDDEN, classes}, "second");
    // Only the seeds have two whole hops around them, and only their classes are looked at.
    ADD_NODE(net, "Gather", "second", "local_seeds", "scores");
    ADD_NODE(net, "Gather", "y", "local_seeds", "labels");
    ADD_NODE(net, "SoftmaxCrossEntropyLoss", "scores", "labels", "loss");
    check(tenon_graph_add_output(net.graph, "loss"));
    check(tenon_graph_add_output(net.graph, "scores"));
    check(tenon_graph_add_output(net.graph, "labels"));
}

static tenon_scheduler *make_scheduler(const problem *task) {
    network net;
    check(tenon_graph_create(OPSET, &net.graph));
    check(tenon_tensor_map_create(&net.constants));
    describe_network(net, width_of(task->data, "x"), count_classes(task->data));

    tenon_scheduler_options options;
    tenon_scheduler_options_init(&options, sizeof options);
    options.training = 1;
    options.seed = task->seed;
    tenon_scheduler *scheduler;
    check(tenon_scheduler_create(task->context, net.graph, &options, &scheduler));
    tenon_tensor_map_destroy(net.constants);
    tenon_graph_destroy(net.graph);
    return scheduler;
}

// ---- Training and testing ----

// Gives the mean of the batches' losses.
static double train_epoch(tenon_scheduler *scheduler, tenon_optimizer *adam, tenon_loader *loader) {
    double loss = 0;
    size_t batches, count;
    tenon_epoch *epoch;
    check(tenon_loader_batch_count(loader, &batches));
    check(tenon_epoch_create(loader, &epoch));
    for (tenon_tensor_map *inputs; (inputs = next_inputs(epoch)) != NULL;) {
        tenon_tensor_map *outputs, *gradients;
        check(tenon_scheduler_forward(scheduler, inputs, NULL, &outputs));
        check(tenon_scheduler_backward(scheduler, NULL, &gradients));
        check(tenon_optimizer_step(adam, scheduler, gradients));
        loss += *(float *)elements(outputs, "loss", TENON_DTYPE_F32, &count);
        tenon_tensor_map_destroy(gradients);
        tenon_tensor_map_destroy(outputs);
        tenon_tensor_map_destroy(inputs);
    }
    tenon_epoch_destroy(epoch);
    return loss / (double)batches;
}

static void train(tenon_scheduler *scheduler, const problem *task, int epochs) {
    tenon_adam_options options;
    tenon_adam_options_init(&options, sizeof options);
    options.learning_rate = learning_rate;
    options.weight_decay = weight_decay;
    tenon_optimizer *adam;
    check(tenon_optimizer_create_adam(&options, &adam));
    tenon_loader *loader = make_loader(task, "train", FANOUT);
    for (int epoch = 1; epoch <= epochs; epoch++) {
        const double loss = train_epoch(scheduler, adam, loader);
        if (epoch == 1 || epoch % 10 == 0) printf("epoch %3d: loss %.3f\n", epoch, loss);
    }
    tenon_loader_destroy(loader);
    tenon_optimizer_destroy(adam);
}

typedef struct {
    size_t right, all;
} tally;

static void mark(const tenon_tensor_map *outputs, tally *answers) {
    size_t seeds, count;
    const int64_t *labels = elements(outputs, "labels", TENON_DTYPE_I64, &seeds);
    const float *scores = elements(outputs, "scores", TENON_DTYPE_F32, &count);
    const size_t classes = count / seeds;
    for (size_t seed = 0; seed < seeds; seed++, scores += classes) {
        size_t best = 0;
        for (size_t i = 1; i < classes; i++) best = scores[i] > scores[best] ? i : best;
        answers->right += (int64_t)best == labels[seed];
    }
    answers->all += seeds;
}

// Gives the accuracy, with no dropout and with every neighbour.
static double test(tenon_scheduler *scheduler, const problem *task) {
    tenon_forward_options options;
    tenon_forward_options_init(&options, sizeof options);
    options.inference = 1;
    tenon_loader *loader = make_loader(task, "test", TENON_ALL_NEIGHBORS);
    tenon_epoch *epoch;
    check(tenon_epoch_create(loader, &epoch));
    tally answers = {0, 0};
    for (tenon_tensor_map *inputs, *outputs; (inputs = next_inputs(epoch)) != NULL;) {
        check(tenon_scheduler_forward(scheduler, inputs, &options, &outputs));
        mark(outputs, &answers);
        tenon_tensor_map_destroy(outputs);
        tenon_tensor_map_destroy(inputs);
    }
    tenon_epoch_destroy(epoch);
    tenon_loader_destroy(loader);
    return (double)answers.right / (double)answers.all;
}

int main(int argc, char **argv) {
    if (argc > 3) fail("expected at most DATA.safetensors and SEED");
    const bool is_made_up = argc == 1;
    problem task = {.seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 1};
    srand((unsigned)task.seed);
    check(tenon_context_create(NULL, &task.context));
    task.data = is_made_up ? make_up_data() : load_data(argv[1]);
    task.csr = build_csr(task.context, task.data);

    tenon_scheduler *scheduler = make_scheduler(&task);
    train(scheduler, &task, is_made_up ? QUICK_EPOCHS : EPOCHS);
    const double accuracy = test(scheduler, &task);
    printf("test accuracy: %.1f%%\n", 100 * accuracy);

    tenon_scheduler_destroy(scheduler);
    tenon_csr_destroy(task.csr);
    tenon_tensor_map_destroy(task.data);
    tenon_context_destroy(task.context);
    return !is_made_up || accuracy >= quick_accuracy ? EXIT_SUCCESS : EXIT_FAILURE;
}
