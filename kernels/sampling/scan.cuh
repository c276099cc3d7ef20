// Running sums in two kernels with one grid, in which each block has a stretch of the items.
//
// The first adds up each stretch, and the second starts from the sums of those before. So no block
// waits for another, and the count of items may be known only on the GPU.
#pragma once

#include "sampling/ids.cuh"

// Sums stop here, far beyond what can be allocated, so that none wraps round.
constexpr uint64_t SUM_LIMIT = uint64_t{1} << 62;

__device__ __forceinline__ uint64_t capped(uint64_t value) {
    return value < SUM_LIMIT ? value : SUM_LIMIT;
}

struct BlockSums {
    // Of the threads before this one.
    uint64_t before;
    uint64_t all;
};

__device__ inline BlockSums sum_over_block(uint64_t value) {
    constexpr int WARPS = SAMPLE_THREADS / WARP_SIZE;
    __shared__ uint64_t warp_sums[WARPS];
    const int lane = lane_index(), warp = threadIdx.x / WARP_SIZE;
    uint64_t running = value;
    for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
        const uint64_t other = __shfl_up_sync(FULL_WARP, running, distance);
        if (lane >= distance) running = capped(running + other);
    }
    if (lane == WARP_SIZE - 1) warp_sums[warp] = running;
    __syncthreads();
    BlockSums sums = {0, 0};
    for (int other = 0; other < WARPS; ++other) {
        if (other == warp) sums.before = sums.all + (running - value);
        sums.all = capped(sums.all + warp_sums[other]);
    }
    __syncthreads();
    return sums;
}

__device__ __forceinline__ Range own_stretch(int64_t count) {
    const int64_t rounds = (count + item_step() - 1) / item_step();
    const int64_t first = min(rounds * SAMPLE_THREADS * blockIdx.x, count);
    return {first, min(first + rounds * SAMPLE_THREADS, count)};
}

// The first kernel's part.
template <class Value>
__device__ inline void sum_stretch(int64_t count, uint64_t* block_sums, Value value) {
    const Range own = own_stretch(count);
    uint64_t sum = 0;
    for (int64_t item = own.first + threadIdx.x; item < own.end; item += SAMPLE_THREADS) {
        sum = capped(sum + capped(value(item)));
    }
    sum = sum_over_block(sum).all;
    if (threadIdx.x == 0) block_sums[blockIdx.x] = sum;
}

// The second's. It calls `visit(item, value, sum before it)`, and one thread calls `finish(total)`.
template <class Value, class Visit, class Finish>
__device__ inline void scan_stretch(int64_t count, const uint64_t* block_sums, Value value,
                                    Visit visit, Finish finish) {
    const Range own = own_stretch(count);
    uint64_t sum = 0;
    for (uint32_t block = threadIdx.x; block < blockIdx.x; block += SAMPLE_THREADS) {
        sum = capped(sum + block_sums[block]);
    }
    sum = sum_over_block(sum).all;
    for (int64_t first = own.first; first < own.end; first += SAMPLE_THREADS) {
        const int64_t item = first + threadIdx.x;
        const uint64_t added = item < own.end ? capped(value(item)) : 0;
        const BlockSums sums = sum_over_block(added);
        if (item < own.end) visit(item, added, capped(sum + capped(sums.before)));
        sum = capped(sum + sums.all);
    }
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) finish(sum);
}
