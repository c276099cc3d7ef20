// Each sampling class of tenon.hpp, on a graph small enough to work out by hand.

#include <atomic>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <tenon.hpp>
#include <vector>

#include "check.h"

namespace {

using namespace tenon;
using Ids = std::vector<int64_t>;

template <class T>
Tensor vector_of(const std::vector<T> &values) {
    return Tensor::wrap(values.data(), {static_cast<int64_t>(values.size())}).copy();
}

Tensor ids(const Ids &values) { return vector_of(values); }

template <class T = int64_t>
std::vector<T> values(const Tensor &tensor) {
    const auto data = tensor.data<const T>();
    return {data.begin(), data.end()};
}

bool has(const TensorMap &map, const char *name, const Ids &expected) {
    return values(map.get(name)) == expected;
}

template <class Call>
bool fails(Call call, const char *text) {
    try {
        call();
    } catch (const Error &error) {
        return error.status() == TENON_INVALID_ARGUMENT && strstr(error.what(), text);
    }
    return false;
}

// 0: 1 2, 1: 2, 2: 0 3, 3: nothing. An edge's time is its position.
Csr small_graph() {
    const Tensor times = ids({0, 1, 2, 3, 4});
    CsrOptions options;
    options.times = times.handle();
    return Csr(ids({0, 2, 3, 5, 5}), ids({1, 2, 2, 0, 3}), options);
}

void a_sampler_outlives_its_graph_and_a_batch_its_sampler() {
    NeighborSamplerOptions options;
    options.edge_ids = TENON_EDGE_IDS_ALWAYS;
    const TensorMap batch =
        NeighborSampler(small_graph(), {TENON_ALL_NEIGHBORS, 2}, options).sample(ids({1, 1}));
    CHECK(has(batch, "nodes", {1, 2, 0, 3}) && has(batch, "local_seeds", {0, 0}));
    CHECK(has(batch, "rows", {0, 1, 1}) && has(batch, "cols", {1, 2, 3}));
    CHECK(has(batch, "nodes_per_hop", {1, 1, 2}) && has(batch, "edges_per_hop", {1, 2}));
    CHECK(has(batch, "edge_ids", {2, 3, 4}));
}

void a_seed_replays_and_times_limit_the_edges() {
    const NeighborSampler sampler(small_graph(), {});
    const Tensor zeros(TENON_DTYPE_I64, {64});
    const Ids first = values(sampler.draw(zeros, 1).get("neighbors"));
    CHECK(!has(sampler.draw(zeros, 1), "neighbors", first));
    sampler.set_seed(0);
    CHECK(has(sampler.draw(zeros, 1), "neighbors", first));

    NeighborSamplerOptions options;
    options.temporal = 1;
    const NeighborSampler temporal(small_graph(), {5}, options);
    const Tensor times = ids({1, 4});
    CHECK(has(temporal.draw(ids({0, 2}), 5, &times), "neighbors", {1, 0}));
    CHECK(has(temporal.sample(ids({0, 2}), &times), "node_seeds", {0, 1, 0, 1}));
}

void unknown_option_values_are_refused() {
    NeighborSamplerOptions options;
    options.edge_ids = 3;
    CHECK(fails([&] { NeighborSampler(small_graph(), {}, options); }, "edge_ids is 3"));
}

void a_graph_with_types() {
    HeteroCsr graph;
    graph.add("writes", "author", "paper", small_graph());
    graph.add("cites", "paper", "paper", small_graph());
    CHECK(fails([&] { graph.add("cites", "a", "b", small_graph()); }, "is there already"));
    CHECK(fails([&] { NeighborSampler(graph, {1, 2, 3}); }, "there are 3 fanouts"));
    const NeighborSampler sampler(graph, {9, 0, 0, 9});
    const TensorMap batch = sampler.sample_by_type({{"author", ids({1})}});
    CHECK(has(batch, "paper.nodes", {2, 0, 3}) && has(batch, "cites.cols", {1, 2}));
    CHECK(fails([&] { sampler.sample(ids({1})); }, "expected seeds by type"));
}

void subgraphs_negatives_and_probabilities() {
    const Csr graph = small_graph();
    const TensorMap subgraph = graph.subgraph(ids({2, 0}), TENON_EDGE_IDS_ALWAYS);
    CHECK(has(subgraph, "cols", {1, 0}) && has(subgraph, "edge_ids", {3, 1}));

    NegativeOptions options;
    options.trials = 100;
    options.exclude_self_loops = 1;
    const NegativeSampler negatives(graph, 7);
    const Ids rows = values(negatives.sample(20, options).get("rows"));
    CHECK(has(negatives.sample_for(ids({0, 2}), 2, options), "cols", {3, 3, 1, 1}));
    negatives.set_seed(7);
    CHECK(rows.size() == 20 && has(negatives.sample(20, options), "rows", rows));

    using Floats = std::vector<float>;
    const Tensor seed = vector_of<float>({1, 0, 0, 0});
    CHECK((values<float>(graph.neighbor_probabilities(seed, {1})) == Floats{1, 0.5, 0.5, 0}));
    const Tensor spread = graph.spread_probabilities(seed, graph, seed, 1);
    CHECK((values<float>(spread) == Floats{1, 0, 0.5, 0}));
}

void partitions_are_stitched_and_numbered() {
    const TensorMap one{{"positions", ids({1})}, {"neighbors", ids({7, 5})}, {"counts", ids({2})}};
    const TensorMap other{{"positions", ids({0})}, {"neighbors", ids({9})}, {"counts", ids({1})}};
    const TensorMap draws = stitch(2, {one, other});
    const Tensor neighbors = draws.get("neighbors"), counts = draws.get("counts");

    Inducer inducer;
    const Tensor seeds = inducer.start(ids({5, 6, 5}));
    const TensorMap induced = inducer.induce(seeds, neighbors, counts);
    CHECK(has(induced, "nodes", {9, 7}) && has(induced, "cols", {2, 3, 0}));

    HeteroInducer typed;
    CHECK(has(typed.start({{"a", seeds}}), "a", {5, 6}));
    const TensorMap both = typed.induce(
        {{"a", "b", seeds, neighbors, counts}, {"a", "a", seeds, neighbors, counts}});
    CHECK(has(both, "b.nodes", {9, 7, 5}) && has(both, "a.nodes", {9, 7}));
    CHECK(has(both, "0.rows", {0, 1, 1}) && has(both, "1.cols", {2, 3, 0}));
}

void rows_are_gathered() {
    const Tensor low = ids({10, 11}), high = ids({12, 13}), reversed = ids({3, 2, 1, 0});
    Tensor rows(TENON_DTYPE_I64, {2});
    CHECK((values(gather(low, ids({1, 1, 0}))) == Ids{11, 11, 10}));
    gather_into(high, ids({1, 0}), rows);
    CHECK((values(rows) == Ids{13, 12}));
    const FeatureTable table({low, high}, &reversed);
    CHECK((values(table.gather(ids({0}))) == Ids{13}));
    table.gather_into(ids({3, 1}), rows);
    CHECK((values(rows) == Ids{10, 12}));
}

void an_epoch_outlives_its_loader() {
    const Tensor labels = ids({10, 11, 12, 13});
    LoaderOptions options;
    options.batch_size = 2;
    Loader loader(NeighborSampler(small_graph(), {9}), ids({3, 1, 2}), options);
    loader.add_features("y", FeatureTable({labels}));
    CHECK(loader.batch_count() == 2);
    Epoch epoch(loader), abandoned(loader);
    tenon_loader_destroy(loader.release());
    CHECK(has(epoch.next().value(), "y", {13, 11, 12}));
    CHECK(has(epoch.next().value(), "seed_positions", {2}));
    CHECK(!epoch.next() && !epoch.next());
}

struct CountingAllocator : Allocator {
    std::atomic<size_t> total{0};

    void *allocate(size_t size, size_t alignment) override {
        total += size;
        return std::aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
    }

    void deallocate(void *block, size_t) noexcept override { std::free(block); }
};

// All that a sampler allocates for `batches` batches of 2000 edges, among so many nodes.
size_t bytes_to_sample(int64_t node_count, int batches) {
    Ids neighbors(2000);
    std::iota(neighbors.begin(), neighbors.end(), node_count - 2000);
    CsrOptions options;
    options.column_count = node_count;
    const Csr graph(ids({0, 2000}), ids(neighbors), options);

    const auto allocator = std::make_shared<CountingAllocator>();
    ContextOptions counted;
    counted.allocator = allocator;
    const NeighborSampler sampler(graph, {TENON_ALL_NEIGHBORS}, {}, Context(counted));
    for (int i = 0; i < batches; i++) sampler.sample(ids({0}));
    return allocator->total;
}

void scratch_follows_the_batch_and_at_most_four_bytes_a_node() {
    const size_t for_the_batch = 2000 * 100;
    CHECK(bytes_to_sample(200000, 3) < for_the_batch + 4 * 200000);
    for (int bits : {26, 32, 50}) CHECK(bytes_to_sample(int64_t{1} << bits, 3) < for_the_batch);
    CHECK(bytes_to_sample(200000, 50) == bytes_to_sample(200000, 3));
}

}  // namespace

int main() {
    RUN(a_sampler_outlives_its_graph_and_a_batch_its_sampler);
    RUN(a_seed_replays_and_times_limit_the_edges);
    RUN(unknown_option_values_are_refused);
    RUN(a_graph_with_types);
    RUN(subgraphs_negatives_and_probabilities);
    RUN(partitions_are_stitched_and_numbered);
    RUN(rows_are_gathered);
    RUN(an_epoch_outlives_its_loader);
    RUN(scratch_follows_the_batch_and_at_most_four_bytes_a_node);
}
