// Gives NULL for each pointer of the functions that sample graphs.

#include "check.h"

// A call that should set `handle` to NULL as it fails.
#define CLEARS(handle, call, name)      \
    do {                                \
        handle = (void *)&handle;       \
        INVALID(call, name " is NULL"); \
        CHECK(handle == NULL);          \
    } while (0)

#define REFUSES(call, name) INVALID(call, name " is NULL")

static tenon_tensor *ids, *new_tensor;
static tenon_tensor_map *map, *new_map;
static tenon_csr *csr, *new_csr;
static tenon_neighbor_sampler *sampler, *new_sampler;
static tenon_feature_table *table, *new_table;
static const int64_t fanouts[] = {1};

static void destroy_and_init_accept_null(void) {
    tenon_csr_destroy(NULL);
    tenon_hetero_csr_destroy(NULL);
    tenon_neighbor_sampler_destroy(NULL);
    tenon_negative_sampler_destroy(NULL);
    tenon_inducer_destroy(NULL);
    tenon_hetero_inducer_destroy(NULL);
    tenon_feature_table_destroy(NULL);
    tenon_loader_destroy(NULL);
    tenon_epoch_destroy(NULL);
    CHECK(strcmp(tenon_last_error(), "") == 0);
    tenon_csr_options_init(NULL, sizeof(tenon_csr_options));
    tenon_csr_build_options_init(NULL, sizeof(tenon_csr_build_options));
    tenon_csr_info_init(NULL, sizeof(tenon_csr_info));
    tenon_neighbor_sampler_options_init(NULL, sizeof(tenon_neighbor_sampler_options));
    tenon_negative_sampler_options_init(NULL, sizeof(tenon_negative_sampler_options));
    tenon_negative_pair_options_init(NULL, sizeof(tenon_negative_pair_options));
    tenon_hetero_hop_init(NULL, sizeof(tenon_hetero_hop));
    tenon_loader_options_init(NULL, sizeof(tenon_loader_options));
    CHECK(strstr(tenon_last_error(), "is NULL"));
}

static void csrs_refuse_null(void) {
    DEFAULTS(tenon_csr_info, info);
    CLEARS(new_csr, tenon_csr_create(NULL, NULL, ids, NULL, &new_csr), "indptr");
    CLEARS(new_csr, tenon_csr_create(NULL, ids, NULL, NULL, &new_csr), "indices");
    REFUSES(tenon_csr_create(NULL, ids, ids, NULL, NULL), "out_csr");
    CLEARS(new_csr, tenon_csr_from_edges(NULL, NULL, ids, NULL, &new_csr), "sources");
    CLEARS(new_csr, tenon_csr_from_edges(NULL, ids, NULL, NULL, &new_csr), "targets");
    REFUSES(tenon_csr_from_edges(NULL, ids, ids, NULL, NULL), "out_csr");
    CLEARS(new_csr, tenon_csr_load(NULL, NULL, TENON_ACCESS_MAP, &new_csr), "path");
    REFUSES(tenon_csr_load(NULL, "graph", TENON_ACCESS_MAP, NULL), "out_csr");
    REFUSES(tenon_csr_save(NULL, "graph"), "csr");
    REFUSES(tenon_csr_save(csr, NULL), "path");
    CLEARS(new_csr, tenon_csr_place(NULL, NULL, TENON_CSR_MODE_DMA, &new_csr), "csr");
    REFUSES(tenon_csr_place(NULL, csr, TENON_CSR_MODE_DMA, NULL), "out_csr");
    REFUSES(tenon_csr_describe(NULL, &info), "csr");
    REFUSES(tenon_csr_describe(csr, NULL), "out_info");
    CLEARS(new_map, tenon_csr_arrays(NULL, &new_map), "csr");
    REFUSES(tenon_csr_arrays(csr, NULL), "out_arrays");
}

static void neighborhoods_refuse_null(void) {
    CLEARS(new_map, tenon_csr_subgraph(NULL, NULL, ids, 0, &new_map), "csr");
    CLEARS(new_map, tenon_csr_subgraph(NULL, csr, NULL, 0, &new_map), "nodes");
    REFUSES(tenon_csr_subgraph(NULL, csr, ids, 0, NULL), "out_subgraph");
    CLEARS(new_tensor, tenon_csr_neighbor_probabilities(NULL, NULL, ids, fanouts, 1, &new_tensor),
           "csr");
    CLEARS(new_tensor, tenon_csr_neighbor_probabilities(NULL, csr, NULL, fanouts, 1, &new_tensor),
           "seed_probabilities");
    CLEARS(new_tensor, tenon_csr_neighbor_probabilities(NULL, csr, ids, NULL, 1, &new_tensor),
           "fanouts");
    REFUSES(tenon_csr_neighbor_probabilities(NULL, csr, ids, fanouts, 1, NULL),
            "out_probabilities");
    CLEARS(new_tensor, tenon_csr_spread_probabilities(NULL, NULL, ids, csr, ids, 1, &new_tensor),
           "csr");
    CLEARS(new_tensor, tenon_csr_spread_probabilities(NULL, csr, NULL, csr, ids, 1, &new_tensor),
           "probabilities");
    CLEARS(new_tensor, tenon_csr_spread_probabilities(NULL, csr, ids, NULL, ids, 1, &new_tensor),
           "sources");
    CLEARS(new_tensor, tenon_csr_spread_probabilities(NULL, csr, ids, csr, NULL, 1, &new_tensor),
           "source_probabilities");
    REFUSES(tenon_csr_spread_probabilities(NULL, csr, ids, csr, ids, 1, NULL), "out_probabilities");
}

static void neighbor_samplers_refuse_null(void) {
    CLEARS(new_sampler, tenon_neighbor_sampler_create(NULL, NULL, fanouts, 1, NULL, &new_sampler),
           "csr");
    CLEARS(new_sampler, tenon_neighbor_sampler_create(NULL, csr, NULL, 1, NULL, &new_sampler),
           "fanouts");
    REFUSES(tenon_neighbor_sampler_create(NULL, csr, fanouts, 1, NULL, NULL), "out_sampler");
    REFUSES(tenon_neighbor_sampler_set_seed(NULL, 1), "sampler");
    CLEARS(new_map, tenon_neighbor_sampler_sample(NULL, ids, NULL, &new_map), "sampler");
    CLEARS(new_map, tenon_neighbor_sampler_sample(sampler, NULL, NULL, &new_map), "seeds");
    REFUSES(tenon_neighbor_sampler_sample(sampler, ids, NULL, NULL), "out_batch");
    CLEARS(new_map, tenon_neighbor_sampler_draw(NULL, ids, NULL, 1, &new_map), "sampler");
    CLEARS(new_map, tenon_neighbor_sampler_draw(sampler, NULL, NULL, 1, &new_map), "nodes");
    REFUSES(tenon_neighbor_sampler_draw(sampler, ids, NULL, 1, NULL), "out_draws");
}

static void graphs_with_types_refuse_null(void) {
    tenon_hetero_csr *graph;
    OK(tenon_hetero_csr_create(&graph));
    REFUSES(tenon_hetero_csr_create(NULL), "out_hetero_csr");
    REFUSES(tenon_hetero_csr_add(NULL, "r", "a", "b", csr), "hetero_csr");
    REFUSES(tenon_hetero_csr_add(graph, NULL, "a", "b", csr), "name");
    REFUSES(tenon_hetero_csr_add(graph, "r", NULL, "b", csr), "source_type");
    REFUSES(tenon_hetero_csr_add(graph, "r", "a", NULL, csr), "target_type");
    REFUSES(tenon_hetero_csr_add(graph, "r", "a", "b", NULL), "csr");
    CLEARS(new_sampler,
           tenon_neighbor_sampler_from_hetero_csr(NULL, NULL, fanouts, 1, NULL, &new_sampler),
           "hetero_csr");
    CLEARS(new_sampler,
           tenon_neighbor_sampler_from_hetero_csr(NULL, graph, NULL, 1, NULL, &new_sampler),
           "fanouts");
    REFUSES(tenon_neighbor_sampler_from_hetero_csr(NULL, graph, fanouts, 1, NULL, NULL),
            "out_sampler");
    CLEARS(new_map, tenon_neighbor_sampler_sample_by_type(NULL, map, NULL, &new_map), "sampler");
    CLEARS(new_map, tenon_neighbor_sampler_sample_by_type(sampler, NULL, NULL, &new_map), "seeds");
    REFUSES(tenon_neighbor_sampler_sample_by_type(sampler, map, NULL, NULL), "out_batch");
    tenon_hetero_csr_destroy(graph);
}

static void negative_samplers_refuse_null(void) {
    tenon_negative_sampler *negative, *new_negative;
    OK(tenon_negative_sampler_create(NULL, csr, NULL, &negative));
    CLEARS(new_negative, tenon_negative_sampler_create(NULL, NULL, NULL, &new_negative), "csr");
    REFUSES(tenon_negative_sampler_create(NULL, csr, NULL, NULL), "out_sampler");
    REFUSES(tenon_negative_sampler_set_seed(NULL, 1), "sampler");
    CLEARS(new_map, tenon_negative_sampler_sample(NULL, 1, NULL, &new_map), "sampler");
    REFUSES(tenon_negative_sampler_sample(negative, 1, NULL, NULL), "out_pairs");
    CLEARS(new_map, tenon_negative_sampler_sample_for(NULL, ids, 1, NULL, &new_map), "sampler");
    CLEARS(new_map, tenon_negative_sampler_sample_for(negative, NULL, 1, NULL, &new_map),
           "sources");
    REFUSES(tenon_negative_sampler_sample_for(negative, ids, 1, NULL, NULL), "out_pairs");
    tenon_negative_sampler_destroy(negative);
}

static void inducers_refuse_null(void) {
    const tenon_tensor_map *parts[] = {map, NULL};
    tenon_inducer *inducer;
    OK(tenon_inducer_create(NULL, &inducer));
    REFUSES(tenon_inducer_create(NULL, NULL), "out_inducer");
    CLEARS(new_tensor, tenon_inducer_start(NULL, ids, &new_tensor), "inducer");
    CLEARS(new_tensor, tenon_inducer_start(inducer, NULL, &new_tensor), "seeds");
    REFUSES(tenon_inducer_start(inducer, ids, NULL), "out_nodes");
    CLEARS(new_map, tenon_inducer_induce(NULL, ids, ids, ids, &new_map), "inducer");
    CLEARS(new_map, tenon_inducer_induce(inducer, NULL, ids, ids, &new_map), "sources");
    CLEARS(new_map, tenon_inducer_induce(inducer, ids, NULL, ids, &new_map), "neighbors");
    CLEARS(new_map, tenon_inducer_induce(inducer, ids, ids, NULL, &new_map), "counts");
    REFUSES(tenon_inducer_induce(inducer, ids, ids, ids, NULL), "out_induced");
    CLEARS(new_map, tenon_stitch(NULL, 1, NULL, 1, &new_map), "parts");
    REFUSES(tenon_stitch(NULL, 1, parts, 1, NULL), "out_draws");
    CLEARS(new_map, tenon_stitch(NULL, 1, parts, 2, &new_map), "parts[1]");
    tenon_inducer_destroy(inducer);
}

static void inducers_with_types_refuse_null(void) {
    DEFAULTS(tenon_hetero_hop, hop);
    const tenon_hetero_hop *hops[] = {&hop, NULL};
    tenon_hetero_inducer *inducer;
    OK(tenon_hetero_inducer_create(NULL, &inducer));
    REFUSES(tenon_hetero_inducer_create(NULL, NULL), "out_inducer");
    CLEARS(new_map, tenon_hetero_inducer_start(NULL, map, &new_map), "inducer");
    CLEARS(new_map, tenon_hetero_inducer_start(inducer, NULL, &new_map), "seeds");
    REFUSES(tenon_hetero_inducer_start(inducer, map, NULL), "out_nodes");
    CLEARS(new_map, tenon_hetero_inducer_induce(NULL, hops, 1, &new_map), "inducer");
    CLEARS(new_map, tenon_hetero_inducer_induce(inducer, NULL, 1, &new_map), "hops");
    REFUSES(tenon_hetero_inducer_induce(inducer, hops, 1, NULL), "out_induced");
    REFUSES(tenon_hetero_inducer_induce(inducer, hops, 1, &new_map), "hops[0]->source_type");
    hop.source_type = "a";
    REFUSES(tenon_hetero_inducer_induce(inducer, hops, 1, &new_map), "hops[0]->target_type");
    hop.target_type = "b";
    REFUSES(tenon_hetero_inducer_induce(inducer, hops, 1, &new_map), "hops[0]->sources");
    hop.sources = ids;
    REFUSES(tenon_hetero_inducer_induce(inducer, hops, 1, &new_map), "hops[0]->neighbors");
    hop.neighbors = ids;
    REFUSES(tenon_hetero_inducer_induce(inducer, hops, 1, &new_map), "hops[0]->counts");
    hop.counts = ids;
    REFUSES(tenon_hetero_inducer_induce(inducer, hops, 2, &new_map), "hops[1]");
    tenon_hetero_inducer_destroy(inducer);
}

static void gathers_refuse_null(void) {
    const tenon_tensor *parts[] = {ids, NULL};
    CLEARS(new_tensor, tenon_gather(NULL, NULL, ids, &new_tensor), "table");
    CLEARS(new_tensor, tenon_gather(NULL, ids, NULL, &new_tensor), "ids");
    REFUSES(tenon_gather(NULL, ids, ids, NULL), "out_rows");
    REFUSES(tenon_gather_into(NULL, NULL, ids, ids), "table");
    REFUSES(tenon_gather_into(NULL, ids, NULL, ids), "ids");
    REFUSES(tenon_gather_into(NULL, ids, ids, NULL), "rows");
    CLEARS(new_table, tenon_feature_table_create(NULL, NULL, 1, NULL, &new_table), "parts");
    REFUSES(tenon_feature_table_create(NULL, parts, 1, NULL, NULL), "out_table");
    CLEARS(new_table, tenon_feature_table_create(NULL, parts, 2, NULL, &new_table), "parts[1]");
    CLEARS(new_tensor, tenon_feature_table_gather(NULL, ids, &new_tensor), "table");
    CLEARS(new_tensor, tenon_feature_table_gather(table, NULL, &new_tensor), "ids");
    REFUSES(tenon_feature_table_gather(table, ids, NULL), "out_rows");
    REFUSES(tenon_feature_table_gather_into(NULL, ids, ids), "table");
    REFUSES(tenon_feature_table_gather_into(table, NULL, ids), "ids");
    REFUSES(tenon_feature_table_gather_into(table, ids, NULL), "rows");
}

static void loaders_refuse_null(void) {
    tenon_loader *loader, *new_loader;
    tenon_epoch *epoch, *new_epoch;
    size_t count;
    OK(tenon_loader_create(sampler, ids, NULL, &loader));
    OK(tenon_epoch_create(loader, &epoch));
    CLEARS(new_loader, tenon_loader_create(NULL, ids, NULL, &new_loader), "sampler");
    CLEARS(new_loader, tenon_loader_create(sampler, NULL, NULL, &new_loader), "seeds");
    REFUSES(tenon_loader_create(sampler, ids, NULL, NULL), "out_loader");
    REFUSES(tenon_loader_add_features(NULL, "x", table, "nodes"), "loader");
    REFUSES(tenon_loader_add_features(loader, NULL, table, "nodes"), "name");
    REFUSES(tenon_loader_add_features(loader, "x", NULL, "nodes"), "table");
    REFUSES(tenon_loader_add_features(loader, "x", table, NULL), "ids");
    REFUSES(tenon_loader_batch_count(NULL, &count), "loader");
    REFUSES(tenon_loader_batch_count(loader, NULL), "out_count");
    CLEARS(new_epoch, tenon_epoch_create(NULL, &new_epoch), "loader");
    REFUSES(tenon_epoch_create(loader, NULL), "out_epoch");
    CLEARS(new_map, tenon_epoch_next(NULL, &new_map), "epoch");
    REFUSES(tenon_epoch_next(epoch, NULL), "out_batch");
    tenon_loader_destroy(loader);
    tenon_epoch_destroy(epoch);
}

int main(void) {
    const int64_t shape[] = {2};
    OK(tenon_tensor_create(NULL, TENON_DTYPE_I64, shape, 1, &ids));
    OK(tenon_csr_from_edges(NULL, ids, ids, NULL, &csr));
    OK(tenon_tensor_map_create(&map));
    OK(tenon_neighbor_sampler_create(NULL, csr, fanouts, 1, NULL, &sampler));
    const tenon_tensor *parts[] = {ids};
    OK(tenon_feature_table_create(NULL, parts, 1, NULL, &table));

    RUN(destroy_and_init_accept_null);
    RUN(csrs_refuse_null);
    RUN(neighborhoods_refuse_null);
    RUN(neighbor_samplers_refuse_null);
    RUN(graphs_with_types_refuse_null);
    RUN(negative_samplers_refuse_null);
    RUN(inducers_refuse_null);
    RUN(inducers_with_types_refuse_null);
    RUN(gathers_refuse_null);
    RUN(loaders_refuse_null);

    tenon_feature_table_destroy(table);
    tenon_neighbor_sampler_destroy(sampler);
    tenon_tensor_map_destroy(map);
    tenon_csr_destroy(csr);
    tenon_tensor_destroy(ids);
    return 0;
}
