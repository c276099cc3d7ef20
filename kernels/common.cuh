// What every source includes first: the wrappers, and small helpers over them.
#pragma once

#include "ptx.cuh"

__device__ __forceinline__ float to_float(float value) {
    return value;
}

__device__ __forceinline__ float to_float(BFloat16 value) {
    return __uint_as_float(static_cast<uint32_t>(value.bits) << 16);
}

template <class T>
__device__ __forceinline__ T from_float(float value);

template <>
__device__ __forceinline__ float from_float<float>(float value) {
    return value;
}

template <>
__device__ __forceinline__ Half from_float<Half>(float value) {
    return to_half(value);
}

template <>
__device__ __forceinline__ BFloat16 from_float<BFloat16>(float value) {
    return to_bfloat16(value);
}

// With item_step, shares items among all threads of a launch made by `Launch::for_items`.
__device__ __forceinline__ int64_t first_item() {
    return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ int64_t item_step() {
    return static_cast<int64_t>(gridDim.x) * blockDim.x;
}
