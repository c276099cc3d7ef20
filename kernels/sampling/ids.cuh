// Reads the arrays and the counts that the kernels of sampling are given.
#pragma once

#include "common.cuh"
#include "params/sampling.h"

__device__ __forceinline__ int64_t id_at(const IdArray& ids, int64_t index) {
    return ids.is_narrow ? __ldg(static_cast<const int32_t*>(ids.data) + index)
                         : __ldg(static_cast<const int64_t*>(ids.data) + index);
}

__device__ __forceinline__ int64_t value_of(const Tally& tally) {
    return tally.at ? *tally.at : tally.value;
}

struct Range {
    int64_t first;
    int64_t end;

    __device__ int64_t length() const { return end - first; }
};

__device__ __forceinline__ Range range_of(const IdSpan& span) {
    return {value_of(span.first), value_of(span.end)};
}

// A node past the last row has no edges.
__device__ __forceinline__ Range edges_of(const CsrArrays& csr, int64_t node) {
    if (node >= csr.row_count) return {0, 0};
    return {id_at(csr.indptr, node), id_at(csr.indptr, node + 1)};
}

__device__ __forceinline__ void report(unsigned long long* fault, int64_t index) {
    atomicMax(fault, ~static_cast<unsigned long long>(index));
}

// The first index below `count` for which `is_before` is false, or else `count`.
template <class Predicate>
__device__ __forceinline__ int64_t partition_point(int64_t count, Predicate is_before) {
    int64_t low = 0;
    while (low < count) {
        const int64_t middle = low + ((count - low) >> 1);
        if (is_before(middle)) low = middle + 1;
        else count = middle;
    }
    return low;
}

// Which of `count` runs, of which there is one at least, holds an item.
__device__ __forceinline__ int64_t run_of(const int64_t* offsets, int64_t count, int64_t item) {
    return partition_point(count - 1, [&](int64_t at) { return __ldg(offsets + at + 1) <= item; });
}
