// Checks, sums and rearranges vectors of ids.
#include "sampling/scan.cuh"

TENON_KERNEL(ids_read, ReadIdsParams, SAMPLE_THREADS) {
    for (int64_t index = first_item(); index < p.count; index += item_step()) {
        const uint64_t id = id_at(p.ids, index);
        if (id >= p.limit) report(p.fault, index);
        const uint64_t tag = p.first_tag < 0 ? 0 : (p.first_tag + index) << p.id_bits;
        p.out[index] = tag | (id < p.limit ? id : 0);
    }
}

TENON_KERNEL(ids_split_keys, SplitKeysParams, SAMPLE_THREADS) {
    for (int64_t index = first_item(); index < p.count; index += item_step()) {
        p.tags[index] = p.keys[index] >> p.id_bits;
        p.keys[index] &= (uint64_t{1} << p.id_bits) - 1;
    }
}

__device__ inline uint64_t count_at(const OffsetsParams& p, int64_t index) {
    const int64_t count = id_at(p.counts, index);
    if (p.fault && count < 0) report(p.fault, index);
    return max(count, int64_t{0});
}

TENON_KERNEL(ids_sum_counts, OffsetsParams, SAMPLE_THREADS) {
    const int64_t count = range_of(p.span).length();
    sum_stretch(count, p.block_sums, [&](int64_t at) { return count_at(p, at); });
}

TENON_KERNEL(ids_offsets, OffsetsParams, SAMPLE_THREADS) {
    const int64_t count = range_of(p.span).length(), base = value_of(p.base);
    scan_stretch(
        count, p.block_sums, [&](int64_t at) { return count_at(p, at); },
        [&](int64_t at, uint64_t, uint64_t before) { p.offsets[at] = base + before; },
        [&](int64_t total) {
            p.offsets[count] = *p.end = base + total;
            if (p.fault && base + total != p.expected_end) report(p.fault, count);
        });
}

TENON_KERNEL(ids_repeat, RepeatParams, SAMPLE_THREADS) {
    for (int64_t item = first_item(); item < p.out_count; item += item_step()) {
        p.out[item] = p.values[run_of(p.offsets, p.value_count, item)];
    }
}

TENON_KERNEL(ids_count_kept, KeepParams, SAMPLE_THREADS) {
    sum_stretch(value_of(p.count), p.block_sums, [&](int64_t at) { return p.from[0][at] >= 0; });
}

TENON_KERNEL(ids_keep, KeepParams, SAMPLE_THREADS) {
    scan_stretch(
        value_of(p.count), p.block_sums, [&](int64_t at) { return p.from[0][at] >= 0; },
        [&](int64_t at, uint64_t is_kept, uint64_t before) {
            for (int column = 0; column < 3; ++column) {
                if (is_kept && p.from[column]) p.to[column][before] = p.from[column][at];
            }
        },
        [&](uint64_t total) { *p.kept = total; });
}

TENON_KERNEL(stitch_note_counts, StitchParams, SAMPLE_THREADS) {
    for (int64_t index = first_item(); index < p.position_count; index += item_step()) {
        const int64_t position = p.positions[index];
        if (atomicExch(p.is_answered + position, 1ull)) report(p.fault, index);
        else p.all_counts[position] = p.offsets[index + 1] - p.offsets[index];
    }
}

TENON_KERNEL(stitch_scatter, StitchParams, SAMPLE_THREADS) {
    for (int64_t item = first_item(); item < p.value_count; item += item_step()) {
        const int64_t index = run_of(p.offsets, p.position_count, item);
        const int64_t place = p.all_offsets[p.positions[index]] + item - p.offsets[index];
        p.merged[place] = id_at(p.values, item);
    }
}
