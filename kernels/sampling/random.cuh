// The generator of src/sampling/random.rs, bit for bit.
#pragma once

#include "common.cuh"

constexpr uint64_t GAMMA = 0x9e3779b97f4a7c15;

__device__ __forceinline__ uint64_t mix(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

struct Random {
    uint64_t state;

    // The stream of a key's child.
    __device__ Random(uint64_t key, uint64_t child) : state(mix(key + GAMMA * (child + 1))) {}

    // What `below` would give after `skipped` other numbers.
    __device__ uint64_t peek(uint64_t skipped, uint64_t count) const {
        return __umul64hi(mix(state + GAMMA * (skipped + 1)), count);
    }

    __device__ uint64_t below(uint64_t count) {
        state += GAMMA;
        return __umul64hi(mix(state), count);
    }
};
