// Pairs of nodes that are not edges, as src/sampling/negative.rs draws them.
#include "sampling/ids.cuh"
#include "sampling/random.cuh"

__device__ inline bool is_edge(const NegativeParams& p, int64_t row, int64_t column) {
    if (p.exclude_self_loops && row == column) return true;
    const Range edges = edges_of(p.csr, row);
    const auto neighbor = [&](int64_t rank) { return id_at(p.csr.indices, edges.first + rank); };
    const int64_t rank =
        partition_point(edges.length(), [&](int64_t at) { return neighbor(at) < column; });
    return rank < edges.length() && neighbor(rank) == column;
}

// A slot that finds no pair gets a negative row.
TENON_KERNEL(negative_draw, NegativeParams, SAMPLE_THREADS) {
    for (int64_t slot = first_item(); slot < p.count; slot += item_step()) {
        Random random(p.random_key, slot);
        int64_t row, column;
        for (uint64_t trial = 0;; ++trial) {
            row = p.sources ? p.sources[slot / p.per_source] : random.below(p.csr.row_count);
            column = random.below(p.column_count);
            if (trial == p.trials && !p.padding) row = -1;
            if (trial == p.trials || !is_edge(p, row, column)) break;
        }
        p.rows[slot] = row;
        p.cols[slot] = column;
    }
}
