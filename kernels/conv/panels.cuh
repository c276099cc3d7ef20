// How one stage of an operand lies in shared memory, and which thread copies which chunk of it.
//
// A panel has WIDTH rows of A or columns of B, and is 128 bytes deep. Shared memory serves eight
// chunks at once if they differ modulo eight, so each line's chunks are permuted by XOR with its
// number. That makes both a run along a line and a column of eight lines free of conflicts.
#pragma once

#include "../tensor_core.cuh"
#include "parameters.cuh"

constexpr uint32_t STAGE_CHUNKS = CONV_STAGE_BYTES / CONV_CHUNK_BYTES;

// For an operand that is contiguous along the depth. It has a line for each row or column.
template <uint32_t WIDTH_>
struct AlongDepth {
    static constexpr bool IS_ALONG_DEPTH = true;
    static constexpr uint32_t WIDTH = WIDTH_, BYTES = WIDTH * CONV_STAGE_BYTES;
    // A thread copies the same chunk of every 16th line.
    static constexpr uint32_t LINE_STEP = CONV_THREADS / STAGE_CHUNKS, COPIES = WIDTH / LINE_STEP;

    __device__ static uint32_t own_line() { return threadIdx.x / STAGE_CHUNKS; }
    __device__ static uint32_t own_chunk() { return threadIdx.x % STAGE_CHUNKS; }

    __device__ static uint32_t offset(uint32_t line, uint32_t chunk) {
        return line * CONV_STAGE_BYTES + (chunk ^ line % 8) * CONV_CHUNK_BYTES;
    }

    __device__ static char* target(char* panel, uint32_t copy) {
        return panel + offset(own_line(), own_chunk()) + copy * LINE_STEP * CONV_STAGE_BYTES;
    }
};

// For an operand that is contiguous across the depth. It has a line for each element of the depth.
template <uint32_t WIDTH_, uint32_t ELEMENT_BYTES>
struct AcrossDepth {
    static constexpr bool IS_ALONG_DEPTH = false;
    static constexpr uint32_t WIDTH = WIDTH_, BYTES = WIDTH * CONV_STAGE_BYTES;
    static constexpr uint32_t LINES = CONV_STAGE_BYTES / ELEMENT_BYTES,
                              LINE_BYTES = WIDTH * ELEMENT_BYTES;
    static constexpr uint32_t LINE_CHUNKS = LINE_BYTES / CONV_CHUNK_BYTES;
    // A thread copies the same chunk of consecutive lines.
    static constexpr uint32_t COPIES = LINES * LINE_CHUNKS / CONV_THREADS;

    __device__ static uint32_t own_line() { return threadIdx.x / LINE_CHUNKS * COPIES; }
    __device__ static uint32_t own_chunk() { return threadIdx.x % LINE_CHUNKS; }

    // ldmatrix reads a chunk from each of eight lines. For tf32, a warp reads two from each of
    // four.
    __device__ static uint32_t offset(uint32_t line, uint32_t chunk) {
        const uint32_t swizzle = ELEMENT_BYTES == 2 ? line % 8 : line % 4 * 2;
        return line * LINE_BYTES + (chunk ^ swizzle) * CONV_CHUNK_BYTES;
    }

    // The bits of a thread's first line and of `copy` are apart, so their swizzles combine by XOR.
    __device__ static char* target(char* panel, uint32_t copy) {
        const uint32_t swizzle = offset(copy, 0) % LINE_BYTES;
        return panel + (offset(own_line(), own_chunk()) ^ swizzle) + copy * LINE_BYTES;
    }
};

// A panel to be fetched. Past the end of a slice it is not wanted, and nothing is written.
struct Slot {
    char* panel;
    bool is_wanted;

    template <class Panel>
    __device__ void fetch(uint32_t copy, const Chunk* source, bool is_read) const {
        copy_async(Panel::target(panel, copy), source, is_read, is_wanted);
    }
};
