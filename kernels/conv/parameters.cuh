// The parameters of the kernels, and what every kernel makes of them.
#pragma once

#include "../activation.cuh"
#include "../dtype.cuh"
#include "../params/conv.h"
#include "index.cuh"

struct alignas(CONV_CHUNK_BYTES) Chunk {
    uint32_t words[4];
};

// A chunk's offset. It wraps, so that a position outside the image can be part of a sum.
__device__ __forceinline__ uint32_t offset_in(const ConvSource& source, uint32_t outer,
                                              uint32_t row, uint32_t column) {
    return outer * source.strides[0] + row * source.strides[1] + column * source.strides[2];
}

__device__ __forceinline__ const Chunk* chunk_at(const ConvSource& source, uint32_t offset) {
    return static_cast<const Chunk*>(source.data) + offset;
}

// The part of a product that a block works on.
struct Place {
    uint32_t row, column, group, slice;
    // The stages of the slice.
    uint32_t first_stage, stages;
};
