// Operators that follow indices: Gather, sums of segments, and the losses of classes.
#include "conv/index.cuh"
#include "params/indexed.h"

__device__ inline int64_t read(const IndexList& list, uint32_t position) {
    if (list.data == nullptr) {
        return position;
    }
    return list.is_wide ? static_cast<const int64_t*>(list.data)[position]
                        : static_cast<const int32_t*>(list.data)[position];
}

// Gives -1 for an index that is out of range. Of several, any may be the one reported.
__device__ inline int64_t checked(const IndexList& list, int64_t index) {
    if (index < list.least || index >= list.limit) {
        *list.fault = {index, 1};
        return -1;
    }
    return index < 0 ? index + list.limit : index;
}

template <class Word>
__device__ inline void take(const EntryParams& p) {
    const auto* input = static_cast<const Word*>(p.input);
    for (int64_t item = first_item(); item < p.count; item += item_step()) {
        uint32_t table = item;
        const uint32_t word = take_digit(table, p.width), position = take_digit(table, p.positions);
        const int64_t row = checked(p.sources, read(p.sources, position));
        static_cast<Word*>(p.output)[item] =
            row < 0 ? Word{} : input[(table * p.sources.limit + row) * p.width.value + word];
    }
}

TENON_KERNEL(take_entries_1, EntryParams, 256) { take<uint8_t>(p); }
TENON_KERNEL(take_entries_4, EntryParams, 256) { take<uint32_t>(p); }
TENON_KERNEL(take_entries_16, EntryParams, 256) { take<uint4>(p); }

// The output and the counts start as zeros. The order of each sum is not fixed.
TENON_KERNEL(add_entries, EntryParams, 256) {
    const auto* input = static_cast<const float*>(p.input);
    auto* output = static_cast<float*>(p.output);
    for (int64_t item = first_item(); item < p.count; item += item_step()) {
        uint32_t table = item;
        const uint32_t word = take_digit(table, p.width), position = take_digit(table, p.positions);
        const int64_t target = checked(p.targets, read(p.targets, position));
        const int64_t source = checked(p.sources, read(p.sources, position));
        if (target < 0 || source < 0) {
            continue;
        }
        const float value = input[(table * p.sources.limit + source) * p.width.value + word];
        atomicAdd(&output[(table * p.targets.limit + target) * p.width.value + word], value);
        if (p.counts && table == 0 && word == 0) {
            atomicAdd(&p.counts[target], 1.0f);
        }
    }
}

TENON_KERNEL(visit_labels, LabelParams, 256) {
    for (int64_t sample = first_item(); sample < p.count; sample += item_step()) {
        uint32_t image = sample;
        const int64_t pixel = take_digit(image, p.pixels), given = read(p.labels, sample);
        const int64_t label = p.ignores && given == p.ignored ? -1 : checked(p.labels, given);
        const float weight = label < 0 ? 0.0f : (p.class_weights ? p.class_weights[label] : 1.0f);
        const int64_t at =
            int64_t{image} * p.strides[0] + label * p.strides[1] + pixel * p.strides[2];
        if (p.weights) {
            p.weights[sample] = weight;
        }
        if (p.losses) {
            p.losses[sample] = label < 0 ? 0.0f : -weight * p.scores[at];
        }
        if (p.gradients && label >= 0) {
            const float gradient = p.gradients[sample * p.gradient_stride];
            p.scores[at] = -weight * gradient / (p.divisor ? *p.divisor : 1.0f);
        }
    }
}
