// One hop along one kind of edge. It draws what src/sampling/draw.rs does.
#include "sampling/scan.cuh"
#include "sampling/weighted.cuh"

__device__ __forceinline__ int64_t id_mask(const HopParams& p) {
    return (uint64_t{1} << p.id_bits) - 1;
}

__device__ __forceinline__ bool repeats(const HopParams& p) {
    return p.law.replace && p.fanout != ~uint64_t{0};
}

// Whether chance has a part in a row's picks. If not, they are its last choices.
__device__ __forceinline__ bool is_drawn(const HopParams& p, HopRow row, int64_t picks) {
    return (row.choices > picks || (repeats(p) && row.choices > 0)) && picks > 0 && !p.law.latest;
}

// How many of a row's edges the law may draw.
__device__ inline int64_t choices_of(const HopParams& p, Range edges, int64_t key, int64_t index) {
    const HopLaw& law = p.law;
    const int64_t ranked = law.lengths ? law.lengths[key & id_mask(p)] : edges.length();
    if (!law.times.data) return ranked;
    const int64_t time = p.times[p.times_are_by_tag ? key >> p.id_bits : index];
    return partition_point(ranked, [&](int64_t rank) {
        const int64_t offset = law.order ? law.order[edges.first + rank] : rank;
        return id_at(law.times, edges.first + offset) < time;
    });
}

// Works out each node's row and count of picks, and starts the sums of those counts.
TENON_KERNEL(hop_plan, HopParams, SAMPLE_THREADS) {
    const Range frontier = range_of(p.frontier);
    sum_stretch(frontier.length(), p.block_sums, [&](int64_t index) {
        const int64_t key = p.keys[frontier.first + index];
        const Range edges = edges_of(p.csr, key & id_mask(p));
        uint64_t choices = 0, picks = edges.length();
        if (picks > 0 && !(p.law.keep_short_rows && picks <= p.fanout)) {
            choices = choices_of(p, edges, key, index);
            picks = choices > 0 && (repeats(p) || p.fanout < choices) ? p.fanout : choices;
        }
        p.rows[index] = {edges.first, static_cast<int64_t>(choices)};
        p.counts[index] = picks;
        return picks;
    });
}

// Leaves ranks in place of the neighbours. A thread has a row, as each draw depends on the last.
TENON_KERNEL(hop_weigh, HopParams, SAMPLE_THREADS) {
    const int64_t count = range_of(p.frontier).length();
    for (int64_t index = first_item(); index < count; index += item_step()) {
        if (!is_drawn(p, p.rows[index], p.counts[index])) continue;
        const Random random(p.random_key, index);
        int64_t* picks = p.neighbors + p.offsets[index];
        WeightedDraw{p.law, p.rows[index], random, picks, p.counts[index]}.run();
    }
}

// One pick of Floyd's method, without the others. Step `s` draws up to `lowest + s`, and takes that
// bound instead if its draw is taken. A rank is taken if an earlier step drew it, or if it is the
// bound of an earlier step whose own draw was taken. Any step's draw can be worked out again.
__device__ inline int64_t floyd_pick(const Random& random, int64_t lowest, int64_t step) {
    const auto draw = [&](int64_t at) -> int64_t { return random.peek(at, lowest + at + 1); };
    const int64_t own = draw(step);
    for (int64_t at = step, rank = own;; rank = draw(at)) {
#pragma unroll 1
        for (int64_t earlier = max(rank - lowest, int64_t{0}); earlier < at; ++earlier) {
            if (draw(earlier) == rank) return lowest + step;
        }
        if (rank < lowest || rank - lowest >= at) return own;
        at = rank - lowest;
    }
}

// A thread has a pick, so that hubs cost no more than other rows, and the stores are in order.
TENON_KERNEL(hop_draw, HopParams, SAMPLE_THREADS) {
    const Range frontier = range_of(p.frontier);
    const int64_t count = frontier.length(), end = p.offsets[count];
    for (int64_t pick = p.offsets[0] + first_item(); pick < end; pick += item_step()) {
        const int64_t index = run_of(p.offsets, count, pick);
        const int64_t step = pick - p.offsets[index], picks = p.counts[index];
        const HopRow row = p.rows[index];
        const int64_t lowest = max(row.choices - picks, int64_t{0});
        const Random random(p.random_key, index);
        int64_t rank;
        if (!is_drawn(p, row, picks)) rank = lowest + step;
        else if (p.law.sums) rank = p.neighbors[pick];
        else if (p.law.replace) rank = random.peek(step, row.choices);
        else rank = floyd_pick(random, lowest, step);

        const bool is_ranked = p.law.order && row.choices > 0;
        const int64_t edge = row.start + (is_ranked ? p.law.order[row.start + rank] : rank);
        const int64_t tag = p.keys[frontier.first + index] & ~id_mask(p);
        p.neighbors[pick] = tag | id_at(p.csr.indices, edge);
        if (p.sources) p.sources[pick] = frontier.first + index;
        if (p.edge_ids) p.edge_ids[pick] = p.csr.edge_ids.data ? id_at(p.csr.edge_ids, edge) : edge;
    }
}
