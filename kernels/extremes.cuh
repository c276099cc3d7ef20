// The greater and the lesser of two floats. As on the CPU, a NaN wins.
#pragma once

#include "common.cuh"

__device__ __forceinline__ float infinity() {
    return __uint_as_float(0x7f800000);
}

__device__ __forceinline__ float greater(float a, float b) {
    return a > b || a != a ? a : b;
}

__device__ __forceinline__ float lesser(float a, float b) {
    return a < b || a != a ? a : b;
}
