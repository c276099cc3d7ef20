// Copies and casts between any two layouts of one shape.
#include "common.cuh"
#include "dtype.cuh"
#include "params/copy.h"

struct Offsets {
    int64_t target;
    int64_t source;
};

__device__ inline Offsets locate(const CopyParams& p, int64_t item) {
    Offsets at = {0, 0};
#pragma unroll 1
    for (int axis = 0; axis < p.rank; ++axis) {
        const int64_t outer = axis + 1 < p.rank ? item / p.axes[axis].size : 0;
        const int64_t index = item - outer * p.axes[axis].size;
        at.target += index * p.axes[axis].target_stride;
        at.source += index * p.axes[axis].source_stride;
        item = outer;
    }
    return at;
}

template <class Word>
__device__ inline void copy_words(const CopyParams& p) {
    for (int64_t item = first_item(); item < p.count; item += item_step()) {
        const Offsets at = locate(p, item);
        store_as<Word>(p.target, at.target, load_as<Word>(p.source, at.source));
    }
}

TENON_KERNEL(copy_1, CopyParams, 256) { copy_words<uint8_t>(p); }
TENON_KERNEL(copy_2, CopyParams, 256) { copy_words<uint16_t>(p); }
TENON_KERNEL(copy_4, CopyParams, 256) { copy_words<uint32_t>(p); }
TENON_KERNEL(copy_8, CopyParams, 256) { copy_words<uint64_t>(p); }
TENON_KERNEL(copy_16, CopyParams, 256) { copy_words<uint4>(p); }

TENON_KERNEL(copy_cast, CopyParams, 256) {
    const auto from = static_cast<DType>(p.source_dtype);
    const auto to = static_cast<DType>(p.target_dtype);
    for (int64_t item = first_item(); item < p.count; item += item_step()) {
        const Offsets at = locate(p, item);
        if (is_float(from) || is_float(to)) {
            store_real(p.target, at.target, to, load_real(p.source, at.source, from));
        } else {
            store_integer(p.target, at.target, to, load_integer(p.source, at.source, from));
        }
    }
}
