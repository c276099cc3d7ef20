// Reductions, and the functions that scale a row by its own statistics. Sums have a fixed order.
#include "conv/index.cuh"
#include "extremes.cuh"
#include "params/reduce.h"

__device__ __forceinline__ float combine(int32_t kind, float a, float b) {
    return kind == REDUCE_MAX ? greater(a, b) : (kind == REDUCE_MIN ? lesser(a, b) : a + b);
}

// Combines every `step`th row of a column, from `row` to the end of the block's slice.
__device__ inline float fold(const ReduceParams& p, float total, uint32_t outer, uint32_t column,
                             uint32_t row) {
    const uint32_t first = blockIdx.y * p.slice_rows, step = 1u << p.row_bits;
    const uint32_t end = p.rows - first < p.slice_rows ? p.rows : first + p.slice_rows;
    const float centre = p.centres ? p.centres[column] : 0.0f;
#pragma unroll 4
    for (row += first; row < end; row += step) {
        const uint32_t at = (outer * p.rows + row) * p.columns + column;
        float term = p.input[at] - centre;
        term *= p.kind == REDUCE_SQUARES ? term : (p.factors ? p.factors[at] : 1.0f);
        total = combine(p.kind, total, term);
    }
    return total;
}

TENON_KERNEL(reduce_columns, ReduceParams, REDUCE_THREADS) {
    __shared__ float totals[REDUCE_THREADS];
    const uint32_t thread = threadIdx.x, width = 1u << p.column_bits, height = 1u << p.row_bits;
    const uint32_t row = (thread >> p.column_bits) & (height - 1);
    uint32_t outer = first_item() >> (p.column_bits + p.row_bits);
    const uint32_t column = take_digit(outer, p.column_tiles) * width + (thread & (width - 1));
    const bool is_inside = outer < p.outer && column < p.columns;

    float total = p.kind == REDUCE_MAX ? -infinity() : (p.kind == REDUCE_MIN ? infinity() : 0.0f);
    if (is_inside) {
        total = fold(p, total, outer, column, row);
    }
    for (uint32_t half = height / 2; half > 0; half /= 2) {
        if (half <= row && row < 2 * half) {
            totals[thread] = total;
        }
        __syncthreads();
        if (row < half) {
            total = combine(p.kind, total, totals[thread + half * width]);
        }
    }
    if (is_inside && row == 0) {
        total /= p.divisor;
        const uint32_t at = (outer * gridDim.y + blockIdx.y) * p.columns + column;
        p.output[at] = p.takes_root ? sqrtf(total) : total;
    }
}

// One lane's view of a row.
struct Row {
    uint32_t lane, length;

    // Gives every lane the combination of `term(i)` over the row.
    template <class Term>
    __device__ float reduce(int32_t kind, Term term) const {
        float total = kind == REDUCE_MAX ? -infinity() : 0.0f;
#pragma unroll 2
        for (uint32_t i = lane; i < length; i += WARP_SIZE) {
            total = combine(kind, total, term(i));
        }
#pragma unroll
        for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2) {
            total = combine(kind, total, __shfl_xor_sync(FULL_WARP, total, distance));
        }
        return total;
    }

    template <class Value>
    __device__ void write(float* output, Value value) const {
#pragma unroll 2
        for (uint32_t i = lane; i < length; i += WARP_SIZE) {
            output[i] = value(i);
        }
    }
};

TENON_KERNEL(normalize_rows, RowsParams, REDUCE_THREADS) {
    const int64_t index = first_item() / WARP_SIZE;
    if (index >= p.rows) {
        return;
    }
    const Row row = {threadIdx.x % WARP_SIZE, p.length};
    const float* x = p.input + index * p.length;
    const float* second = p.second ? p.second + index * p.second_stride : nullptr;
    const float* bias = p.bias ? p.bias + index * p.bias_stride : nullptr;
    float* y = p.output + index * p.length;

    if (p.function == ROWS_SOFTMAX || p.function == ROWS_LOG_SOFTMAX) {
        const float most = row.reduce(REDUCE_MAX, [=](uint32_t i) { return x[i]; });
        const float sum = row.reduce(REDUCE_SUM, [=](uint32_t i) { return expf(x[i] - most); });
        const float factor = 1.0f / sum, logarithm = logf(sum);
        const bool is_log = p.function == ROWS_LOG_SOFTMAX;
        row.write(y, [=](uint32_t i) {
            return is_log ? x[i] - most - logarithm : expf(x[i] - most) * factor;
        });
    } else if (p.function == ROWS_LAYER_NORM || p.function == ROWS_RMS_NORM) {
        float mean = 0.0f;
        if (p.function == ROWS_LAYER_NORM) {
            mean = row.reduce(REDUCE_SUM, [=](uint32_t i) { return x[i]; }) / p.length;
        }
        const auto square = [=](uint32_t i) { return (x[i] - mean) * (x[i] - mean); };
        const float factor = 1.0f / sqrtf(row.reduce(REDUCE_SUM, square) / p.length + p.epsilon);
        row.write(y, [=](uint32_t i) {
            return (x[i] - mean) * factor * (second ? second[i] : 1.0f) + (bias ? bias[i] : 0.0f);
        });
    } else {
        const bool is_log = p.function == ROWS_LOG_SOFTMAX_GRADIENT;
        const auto term = [=](uint32_t i) { return is_log ? second[i] : x[i] * second[i]; };
        const float sum = row.reduce(REDUCE_SUM, term);
        row.write(y, [=](uint32_t i) {
            return is_log ? second[i] - expf(x[i]) * sum : x[i] * (second[i] - sum);
        });
    }
}
