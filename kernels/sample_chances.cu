// How likely uniform sampling is to reach each node, as in src/sampling/probability.rs.
#include "sampling/ids.cuh"

// The chance of either of two independent events.
__device__ inline double either(double first, double second) {
    return __dadd_rn(first, __dmul_rn(second, 1 - first));
}

// The chance that any one edge of a row is drawn.
__device__ inline double share_drawn(Range edges, uint64_t fanout) {
    const uint64_t degree = edges.length();
    return degree == 0 ? 0 : static_cast<double>(min(fanout, degree)) / static_cast<double>(degree);
}

TENON_KERNEL(chances_check, CheckChancesParams, SAMPLE_THREADS) {
    for (int64_t index = first_item(); index < p.count; index += item_step()) {
        if (!(p.chances[index] >= 0 && p.chances[index] <= 1)) report(p.fault, index);
    }
}

// A warp has a row. Logarithms are added, because a product of floats has no atomic instruction.
TENON_KERNEL(chances_push, ReachParams, SAMPLE_THREADS) {
    const int64_t warps = item_step() / WARP_SIZE;
    for (int64_t row = first_item() / WARP_SIZE; row < p.csr.row_count; row += warps) {
        const Range edges = edges_of(p.csr, row);
        double chance = 0;
        if (lane_index() == 0) {
            // A node is expanded only once, so its chances at different hops add up.
            const double fresh = (p.reached[row] - p.earlier[row]) * share_drawn(edges, p.fanout);
            p.edge_chances[row] = chance = min(max(p.edge_chances[row] + fresh, 0.0), 1.0);
        }
        chance = __shfl_sync(FULL_WARP, chance, 0);
        if (chance == 0) continue;
        const double missed = log1p(-chance);
        for (int64_t edge = edges.first + lane_index(); edge < edges.end; edge += WARP_SIZE) {
            atomicAdd(p.missed + id_at(p.csr.indices, edge), missed);
        }
    }
}

TENON_KERNEL(chances_settle, ReachParams, SAMPLE_THREADS) {
    for (int64_t node = first_item(); node < p.node_count; node += item_step()) {
        p.earlier[node] = p.reached[node];
        p.reached[node] = either(p.seeds[node], -expm1(p.missed[node]));
        p.missed[node] = 0;
    }
}

// A thread has a row, so that the product is in the CPU's order.
TENON_KERNEL(chances_spread, SpreadParams, SAMPLE_THREADS) {
    for (int64_t node = first_item(); node < p.count; node += item_step()) {
        const Range edges = edges_of(p.csr, node);
        double chance = p.own[node];
#pragma unroll 1
        for (int64_t edge = edges.first; edge < edges.end; ++edge) {
            const int64_t source = id_at(p.csr.indices, edge);
            if (source >= p.sources.row_count) continue;
            const double share = share_drawn(edges_of(p.sources, source), p.fanout);
            chance = either(chance, __dmul_rn(p.source_chances[source], share));
        }
        p.out[node] = static_cast<float>(chance);
    }
}
