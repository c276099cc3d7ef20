// Builds a graph, and loads one epoch of sampled batches with their nodes' features.
//
//     cc sample_graph.c -o sample_graph $(pkg-config --cflags --libs tenon)

#include <stdio.h>
#include <stdlib.h>
#include <tenon.h>

enum { NODES = 10000, EDGES = 100000, WIDTH = 16, SEEDS = 1000 };

static void check(tenon_status status) {
    if (status != TENON_OK) {
        fprintf(stderr, "sample_graph: %s\n", tenon_last_error());
        exit(EXIT_FAILURE);
    }
}

static void *elements(const tenon_tensor *tensor, tenon_dtype dtype, size_t *count) {
    void *data;
    check(tenon_tensor_data(tensor, dtype, &data, count));
    return data;
}

static tenon_tensor *random_nodes(int64_t length) {
    tenon_tensor *nodes;
    size_t count;
    check(tenon_tensor_create(NULL, TENON_DTYPE_I64, &length, 1, &nodes));
    int64_t *ids = elements(nodes, TENON_DTYPE_I64, &count);
    for (size_t i = 0; i < count; i++) ids[i] = rand() % NODES;
    return nodes;
}

// A real program would call tenon_csr_load, which maps its files.
static tenon_csr *random_graph(void) {
    tenon_tensor *sources = random_nodes(EDGES), *targets = random_nodes(EDGES);
    tenon_csr_build_options options;
    tenon_csr_build_options_init(&options, sizeof options);
    options.row_count = NODES;
    options.undirected = 1;
    tenon_csr *graph;
    check(tenon_csr_from_edges(NULL, sources, targets, &options, &graph));
    tenon_tensor_destroy(sources);
    tenon_tensor_destroy(targets);
    return graph;
}

// Each of a node's features is its id.
static tenon_feature_table *features(void) {
    const int64_t shape[] = {NODES, WIDTH};
    tenon_tensor *rows;
    size_t count;
    check(tenon_tensor_create(NULL, TENON_DTYPE_F32, shape, 2, &rows));
    float *values = elements(rows, TENON_DTYPE_F32, &count);
    for (size_t i = 0; i < count; i++) values[i] = (float)(i / WIDTH);

    const tenon_tensor *parts[] = {rows};
    tenon_feature_table *table;
    check(tenon_feature_table_create(NULL, parts, 1, NULL, &table));
    tenon_tensor_destroy(rows);
    return table;
}

static tenon_loader *make_loader(void) {
    const int64_t fanouts[] = {10, 5};
    tenon_csr *graph = random_graph();
    tenon_neighbor_sampler *sampler;
    check(tenon_neighbor_sampler_create(NULL, graph, fanouts, 2, NULL, &sampler));

    tenon_loader_options options;
    tenon_loader_options_init(&options, sizeof options);
    options.batch_size = 256;
    options.shuffle = 1;
    tenon_tensor *seeds = random_nodes(SEEDS);
    tenon_feature_table *table = features();
    tenon_loader *loader;
    check(tenon_loader_create(sampler, seeds, &options, &loader));
    check(tenon_loader_add_features(loader, "x", table, "nodes"));

    // The loader keeps what it needs of these.
    tenon_feature_table_destroy(table);
    tenon_tensor_destroy(seeds);
    tenon_neighbor_sampler_destroy(sampler);
    tenon_csr_destroy(graph);
    return loader;
}

// The elements of one of a batch's arrays, which are valid for as long as the batch is.
static const void *array(const tenon_tensor_map *batch, const char *name, tenon_dtype dtype,
                         size_t *count) {
    tenon_tensor *tensor;
    check(tenon_tensor_map_get(batch, name, &tensor));
    const void *data = elements(tensor, dtype, count);
    tenon_tensor_destroy(tensor);
    return data;
}

static void describe(const tenon_tensor_map *batch) {
    size_t node_count, edge_count, feature_count;
    const int64_t *nodes = array(batch, "nodes", TENON_DTYPE_I64, &node_count);
    const int64_t *rows = array(batch, "rows", TENON_DTYPE_I64, &edge_count);
    const int64_t *cols = array(batch, "cols", TENON_DTYPE_I64, &edge_count);
    const float *x = array(batch, "x", TENON_DTYPE_F32, &feature_count);
    printf("%zu nodes, %zu edges", node_count, edge_count);
    if (edge_count > 0) {
        printf("; the first goes from %lld to %lld, whose features start with %g",
               (long long)nodes[rows[0]], (long long)nodes[cols[0]], x[cols[0] * WIDTH]);
    }
    printf("\n");
}

int main(void) {
    tenon_loader *loader = make_loader();
    tenon_epoch *epoch;
    check(tenon_epoch_create(loader, &epoch));
    for (;;) {
        tenon_tensor_map *batch;
        check(tenon_epoch_next(epoch, &batch));
        if (batch == NULL) break;
        describe(batch);
        tenon_tensor_map_destroy(batch);
    }
    tenon_epoch_destroy(epoch);
    tenon_loader_destroy(loader);
    return EXIT_SUCCESS;
}
