// The main loop on tensor cores.
#pragma once

#include "numbers.cuh"
#include "panels.cuh"
#include "pipeline.cuh"

// Each mma is two chunks deep, whatever its type.
constexpr uint32_t STEPS = STAGE_CHUNKS / 2;

// A warp's share of one step of an operand. Each fragment has 16 rows or columns, as four words: in
// mma's order for A, and for B those of the first 8 columns and then those of the rest.
template <class Panel, class Numbers, bool IS_A>
struct Fragments {
    static constexpr uint32_t COUNT = Panel::WIDTH / 32;
    uint32_t words[COUNT][4];

    // Which 8 rows or columns a word belongs to, and which chunk of the step.
    __device__ static uint32_t side_of(uint32_t word) { return IS_A ? word % 2 : word / 2; }
    __device__ static uint32_t chunk_of(uint32_t word) { return IS_A ? word / 2 : word % 2; }

    // Moving along a line is an XOR, since it changes bits that are clear but for the swizzle.
    __device__ void load(const char* panel, uint32_t first, uint32_t step) {
        const uint32_t matrix = threadIdx.x % 32 / 8, line = threadIdx.x % 8;
#pragma unroll
        for (uint32_t index = 0; index < COUNT; ++index) {
            if constexpr (Panel::IS_ALONG_DEPTH) {
                const uint32_t own =
                    Panel::offset(first + side_of(matrix) * 8 + line, chunk_of(matrix));
                const uint32_t moved = own ^ Panel::offset(0, step * 2);
                load_matrices(words[index], panel + moved + Panel::offset(index * 16, 0));
            } else if constexpr (Numbers::BYTES == 2) {
                const uint32_t own =
                    Panel::offset(chunk_of(matrix) * 8 + line, first / 8 + side_of(matrix));
                const uint32_t moved = own ^ Panel::offset(0, index * 2);
                load_matrices_transposed(words[index], panel + moved + Panel::offset(step * 16, 0));
            } else {
                load_words(words[index], panel + Panel::offset(step * 8, 0), first, index);
            }
        }
    }

    // ldmatrix transposes only halves.
    __device__ static void load_words(uint32_t (&words)[4], const char* lines, uint32_t first,
                                      uint32_t index) {
        const uint32_t own = Panel::offset(lane_in_group(), (first + lane_group()) / 4);
#pragma unroll
        for (uint32_t word = 0; word < 4; ++word) {
            const uint32_t moved = own ^ Panel::offset(0, index * 4 + side_of(word) * 2);
            const char* chunk = lines + moved + Panel::offset(chunk_of(word) * 4, 0);
            words[word] = reinterpret_cast<const uint32_t*>(chunk)[lane_group() % 4];
        }
    }

    __device__ void prepare(uint32_t sign_flip) {
#pragma unroll
        for (uint32_t index = 0; index < COUNT * 4; ++index) {
            uint32_t& word = words[index / 4][index % 4];
            word = Numbers::prepare(word, sign_flip);
        }
    }
};

template <class A, class B, class Numbers>
struct TensorMath {
    using Warp = WarpTile<A, B>;
    using Sum = typename Numbers::Sum;
    static constexpr uint32_t DOWN = Warp::ROWS / 16, ACROSS = Warp::COLUMNS / 8;

    struct Step {
        Fragments<A, Numbers, true> a;
        Fragments<B, Numbers, false> b;

        template <class Stages>
        __device__ void load(const Stages& pipeline, uint32_t step) {
            a.load(pipeline.a(), Warp::first_row(), step);
            b.load(pipeline.b(), Warp::first_column(), step);
        }
    };

    Sum sums[DOWN][ACROSS][4] = {};

    // Each step's fragments are loaded during the step before, across stages too.
    template <class Stages>
    __device__ void run(Stages& pipeline, uint32_t stages, uint32_t sign_flip) {
        Step steps[2];
        steps[0].load(pipeline, 0);
#pragma unroll 1
        for (uint32_t stage = 0; stage < stages; ++stage) {
#pragma unroll
            for (uint32_t step = 0; step < STEPS; ++step) {
                if (step == STEPS - 1) {
                    pipeline.next_stage();
                }
                steps[(step + 1) % 2].load(pipeline, (step + 1) % STEPS);
                multiply(steps[step % 2], sign_flip);
                if (step == 0) {
                    pipeline.fetch_a();
                } else if (step == 1) {
                    pipeline.fetch_b();
                }
            }
        }
    }

    __device__ void multiply(Step& step, uint32_t sign_flip) {
        step.a.prepare(sign_flip);
        step.b.prepare(0);
#pragma unroll
        for (uint32_t column = 0; column < ACROSS; ++column) {
            const uint32_t* b = step.b.words[column / 2] + column % 2 * 2;
#pragma unroll
            for (uint32_t row = 0; row < DOWN; ++row) {
                Numbers::mma(sums[row][column], step.a.words[row], b[0], b[1]);
            }
        }
    }

    __device__ void store(Sum* tile) const {
        struct alignas(8) Pair {
            Sum first, second;
        };
        constexpr uint32_t PITCH = SUM_PITCH<B::WIDTH>;
        Sum* own = tile + (Warp::first_row() + lane_group()) * PITCH + Warp::first_column() +
                   lane_in_group() * 2;
#pragma unroll
        for (uint32_t row = 0; row < DOWN * 2; ++row) {
#pragma unroll
            for (uint32_t column = 0; column < ACROSS; ++column) {
                const Sum* pair = sums[row / 2][column] + row % 2 * 2;
                *reinterpret_cast<Pair*>(own + row * 8 * PITCH + column * 8) = {pair[0], pair[1]};
            }
        }
    }
};
