// What every source includes first: the wrappers, and small helpers over them.
#pragma once

#include "ptx.cuh"

__device__ __forceinline__ float to_float(float value) {
    return value;
}

__device__ __forceinline__ float to_float(BFloat16 value) {
    return __uint_as_float(static_cast<uint32_t>(value.bits) << 16);
}

// With item_step, shares items among all threads of a launch made by `Launch::for_items`.
__device__ __forceinline__ int64_t first_item() {
    return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ int64_t item_step() {
    return static_cast<int64_t>(gridDim.x) * blockDim.x;
}
