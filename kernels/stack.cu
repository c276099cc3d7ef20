// Products of stacks of matrices in exact f32, as attention has them. One matrix is a convolution.
#include "conv/index.cuh"
#include "params/stack.h"

constexpr int DEPTH = 16;
// Each thread has a square of this side, and loads as many values of each panel.
constexpr int SIDE = 4;
// The padding spreads a column of the panel over the banks, and keeps its rows aligned.
using Panel = float[DEPTH][STACK_TILE + SIDE];

__device__ inline float* matrix(const StackOperand& operand, const int32_t (&at)[STACK_AXES]) {
    const int32_t* stack = operand.stack;
    const int32_t offset = at[0] * stack[0] + at[1] * stack[1] + at[2] * stack[2];
    return static_cast<float*>(operand.data) + offset;
}

// The lines of one operand that a tile needs: the left's rows, or the right's columns.
struct Lines {
    const float* data;
    int32_t count, line_stride, depth_stride;

    // Threads run along whichever way is contiguous.
    __device__ void load(Panel& panel, int32_t first, int32_t depth) const {
#pragma unroll
        for (int part = 0; part < SIDE; ++part) {
            const int index = part * STACK_THREADS + threadIdx.x;
            const int line = depth_stride == 1 ? index / DEPTH : index % STACK_TILE;
            const int step = depth_stride == 1 ? index % DEPTH : index / STACK_TILE;
            const bool is_inside = line < count && first + step < depth;
            panel[step][line] =
                is_inside ? data[line * line_stride + (first + step) * depth_stride] : 0.0f;
        }
    }
};

TENON_KERNEL(multiply_stacks, StackParams, STACK_THREADS) {
    __shared__ __align__(16) Panel lefts;
    __shared__ __align__(16) Panel rights;
    uint32_t rest = blockIdx.x;
    const int32_t left_edge = take_digit(rest, p.column_tiles) * STACK_TILE;
    const int32_t top = take_digit(rest, p.row_tiles) * STACK_TILE;
    int32_t at[STACK_AXES];
#pragma unroll
    for (int axis = 0; axis < STACK_AXES; ++axis) {
        at[axis] = take_digit(rest, p.sizes[axis]);
    }
    const Lines left = {matrix(p.left, at) + top * p.left.row, p.rows - top, p.left.row,
                        p.left.column};
    const Lines right = {matrix(p.right, at) + left_edge * p.right.column, p.columns - left_edge,
                         p.right.column, p.right.row};
    const int down = threadIdx.x / (STACK_TILE / SIDE) * SIDE;
    const int across = threadIdx.x % (STACK_TILE / SIDE) * SIDE;

    float sums[SIDE][SIDE] = {};
    for (int32_t first = 0; first < p.depth; first += DEPTH) {
        left.load(lefts, first, p.depth);
        right.load(rights, first, p.depth);
        __syncthreads();
#pragma unroll 4
        for (int step = 0; step < DEPTH; ++step) {
            const float4 a = *reinterpret_cast<const float4*>(&lefts[step][down]);
            const float4 b = *reinterpret_cast<const float4*>(&rights[step][across]);
            const float column[SIDE] = {a.x, a.y, a.z, a.w}, row[SIDE] = {b.x, b.y, b.z, b.w};
#pragma unroll
            for (int i = 0; i < SIDE * SIDE; ++i) {
                float& sum = sums[i / SIDE][i % SIDE];
                sum = fmaf(column[i / SIDE], row[i % SIDE], sum);
            }
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < SIDE * SIDE; ++i) {
        const int32_t row = top + down + i / SIDE, column = left_edge + across + i % SIDE;
        if (row < p.rows && column < p.columns) {
            float value = p.alpha * sums[i / SIDE][i % SIDE];
            if (p.addend.data) {
                const int32_t offset = row * p.addend.row + column * p.addend.column;
                value += p.beta * matrix(p.addend, at)[offset];
            }
            matrix(p.result, at)[row * p.result.row + column * p.result.column] = value;
        }
    }
}
