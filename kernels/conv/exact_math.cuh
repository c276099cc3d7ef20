// The main loop for exact f32, which tensor cores do not have.
#pragma once

#include "numbers.cuh"
#include "panels.cuh"
#include "pipeline.cuh"

// A thread's COUNT rows or columns of an operand, four deep. LANES threads take turns along them.
template <class Panel, uint32_t COUNT, uint32_t LANES>
struct Strip {
    float values[COUNT][4];

    // Turns are as long as a chunk is wide, so that every load is a whole chunk.
    __device__ static uint32_t position(uint32_t lane, uint32_t index) {
        return Panel::IS_ALONG_DEPTH ? index * LANES + lane
                                     : (index / 4 * LANES + lane) * 4 + index % 4;
    }

    __device__ void load(const char* panel, uint32_t first, uint32_t lane, uint32_t step) {
#pragma unroll
        for (uint32_t index = 0; index < COUNT; ++index) {
            const uint32_t at = first + position(lane, index);
            const uint32_t offset = Panel::IS_ALONG_DEPTH
                                        ? Panel::offset(at, step)
                                        : Panel::offset(step * 4 + index % 4, at / 4);
            const Chunk chunk = *reinterpret_cast<const Chunk*>(panel + offset);
#pragma unroll
            for (uint32_t word = 0; word < 4; ++word) {
                float& value = Panel::IS_ALONG_DEPTH ? values[index][word]
                                                     : values[index / 4 * 4 + word][index % 4];
                value = __uint_as_float(chunk.words[word]);
            }
        }
    }
};

template <class A, class B, class Numbers>
struct ExactMath {
    using Warp = WarpTile<A, B>;
    static constexpr uint32_t DOWN = Warp::ROWS / 8, ACROSS = Warp::COLUMNS / 4;
    using Rows = Strip<A, DOWN, 8>;
    using Columns = Strip<B, ACROSS, 4>;

    float sums[DOWN][ACROSS] = {};

    template <class Stages>
    __device__ void run(Stages& pipeline, uint32_t stages, uint32_t) {
#pragma unroll 1
        for (uint32_t stage = 0; stage < stages; ++stage) {
            pipeline.fetch_a();
            pipeline.fetch_b();
#pragma unroll 1
            for (uint32_t step = 0; step < STAGE_CHUNKS; ++step) {
                Rows a;
                Columns b;
                a.load(pipeline.a(), Warp::first_row(), lane_group(), step);
                b.load(pipeline.b(), Warp::first_column(), lane_in_group(), step);
                multiply(a, b);
            }
            pipeline.next_stage();
        }
    }

    __device__ void multiply(const Rows& a, const Columns& b) {
#pragma unroll
        for (uint32_t depth = 0; depth < 4; ++depth) {
#pragma unroll
            for (uint32_t index = 0; index < DOWN * ACROSS; ++index) {
                const uint32_t row = index / ACROSS, column = index % ACROSS;
                float& sum = sums[row][column];
                sum = fmaf(a.values[row][depth], b.values[column][depth], sum);
            }
        }
    }

    __device__ void store(float* tile) const {
        constexpr uint32_t PITCH = SUM_PITCH<B::WIDTH>;
        float* corner = tile + Warp::first_row() * PITCH + Warp::first_column();
#pragma unroll
        for (uint32_t index = 0; index < DOWN * ACROSS; ++index) {
            const uint32_t row = index / ACROSS, column = index % ACROSS;
            corner[Rows::position(lane_group(), row) * PITCH +
                   Columns::position(lane_in_group(), column)] = sums[row][column];
        }
    }
};
