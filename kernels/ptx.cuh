// What plain C++ cannot say. The emulator has a twin of each, and wrappers.cu runs them all.
#pragma once

#include "types.cuh"

#ifdef TENON_EMULATED
#include <twins/ptx.cuh>
#else

// Opens a kernel, whose one argument is `p`. The arguments after `Params` are the launch bounds.
// The variable's name tells the Rust build which struct the kernel takes.
#define TENON_KERNEL(name, Params, ...)                       \
    extern "C" {                                              \
    __device__ char name##__takes__##Params;                  \
    }                                                         \
    extern "C" __global__ void __launch_bounds__(__VA_ARGS__) \
        name(const __grid_constant__ Params p)

// The shared memory whose size the launch gives. It is aligned to 128 bytes.
template <class T>
__device__ __forceinline__ T* dynamic_shared() {
    extern __shared__ __align__(128) uint8_t dynamic_shared_bytes[];
    return reinterpret_cast<T*>(dynamic_shared_bytes);
}

// A pointer into shared memory, as the instructions on that state space take it.
__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ int lane_index() {
    int lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

__device__ __forceinline__ float to_float(Half value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

// Rounds to the nearest, ties to even. Any NaN becomes 0x7fff.
__device__ __forceinline__ Half to_half(float value) {
    Half narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
    return narrow;
}

// Rounds as to_half does.
__device__ __forceinline__ BFloat16 to_bfloat16(float value) {
    BFloat16 narrow;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
    return narrow;
}

#endif
