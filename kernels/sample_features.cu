// Gathers rows from a table whose parts may be on this GPU, on its peers and in pinned memory.
#include "sampling/ids.cuh"

// Checks the ids, and works out where each one's row is.
TENON_KERNEL(features_locate, LocateRowsParams, SAMPLE_THREADS) {
    for (int64_t index = first_item(); index < p.count; index += item_step()) {
        const int64_t id = id_at(p.ids, index);
        int64_t row = static_cast<uint64_t>(id) < p.id_limit ? id : -1;
        if (row >= 0 && p.id_map.data) row = id_at(p.id_map, id);
        if (static_cast<uint64_t>(row) >= p.row_count) {
            report(p.fault, index);
            *p.alarm = 1;
            continue;
        }
        const auto is_before = [&](int64_t part) { return p.parts[part + 1].first_row <= row; };
        const FeaturePart& part = p.parts[partition_point(p.part_count - 1, is_before)];
        p.addresses[index] = part.data + (row - part.first_row) * part.stride_bytes;
    }
}

// Threads take the result's words in order, so all are busy whatever the length of a row. Each
// loads from several rows before it stores, and steps from row to row without dividing.
template <class Word>
__device__ inline void copy_rows(const CopyRowsParams& p) {
    if (*p.fault) return;
    const int64_t step = item_step(), count = p.row_count * p.row_words;
    const int64_t step_rows = step / p.row_words, step_words = step - step_rows * p.row_words;
    int64_t row = first_item() / p.row_words, word = first_item() - row * p.row_words;
    for (int64_t item = first_item(); item < count; item += FEATURE_WORDS_IN_FLIGHT * step) {
        const Word* sources[FEATURE_WORDS_IN_FLIGHT];
        Word words[FEATURE_WORDS_IN_FLIGHT];
#pragma unroll
        for (int turn = 0; turn < FEATURE_WORDS_IN_FLIGHT; ++turn) {
            // Past the end it reads the last row, so that no load has a branch before it.
            const uint8_t* start = p.addresses[min(row, p.row_count - 1)];
            sources[turn] = reinterpret_cast<const Word*>(start) + word;
            row += step_rows, word += step_words;
            if (word >= p.row_words) ++row, word -= p.row_words;
        }
#pragma unroll
        for (int turn = 0; turn < FEATURE_WORDS_IN_FLIGHT; ++turn) {
            words[turn] = __ldg(sources[turn]);
        }
#pragma unroll
        for (int turn = 0; turn < FEATURE_WORDS_IN_FLIGHT; ++turn) {
            const int64_t place = item + turn * step;
            if (place < count) static_cast<Word*>(p.out)[place] = words[turn];
        }
    }
}

TENON_KERNEL(features_copy_1, CopyRowsParams, SAMPLE_THREADS) { copy_rows<uint8_t>(p); }
TENON_KERNEL(features_copy_2, CopyRowsParams, SAMPLE_THREADS) { copy_rows<uint16_t>(p); }
TENON_KERNEL(features_copy_4, CopyRowsParams, SAMPLE_THREADS) { copy_rows<uint32_t>(p); }
TENON_KERNEL(features_copy_8, CopyRowsParams, SAMPLE_THREADS) { copy_rows<uint64_t>(p); }
TENON_KERNEL(features_copy_16, CopyRowsParams, SAMPLE_THREADS) { copy_rows<uint4>(p); }
