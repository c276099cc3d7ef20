#pragma once

#include "divisor.h"

constexpr int32_t REDUCE_THREADS = 256;

constexpr int32_t REDUCE_SUM = 0;
constexpr int32_t REDUCE_SQUARES = 1;
constexpr int32_t REDUCE_MAX = 2;
constexpr int32_t REDUCE_MIN = 3;

// Turns [outer, rows, columns] into [outer, slices, columns]. The slice is the block's y.
struct ReduceParams {
    float* output;
    const float* input;
    // If not NULL, one value for each column, which is first taken off the input.
    const float* centres;
    // If not NULL, what each term is then multiplied by, in the input's layout.
    const float* factors;
    uint32_t outer;
    uint32_t rows;
    uint32_t columns;
    uint32_t slice_rows;
    // A block's threads go across 2^column_bits columns, then down 2^row_bits rows, and then on to
    // further tiles of columns.
    uint32_t column_bits;
    uint32_t row_bits;
    Divisor column_tiles;
    int32_t kind;
    float divisor;
    bool takes_root;
};

constexpr int32_t ROWS_SOFTMAX = 0;
constexpr int32_t ROWS_LOG_SOFTMAX = 1;
constexpr int32_t ROWS_LAYER_NORM = 2;
constexpr int32_t ROWS_RMS_NORM = 3;
constexpr int32_t ROWS_SOFTMAX_GRADIENT = 4;
constexpr int32_t ROWS_LOG_SOFTMAX_GRADIENT = 5;

// A warp takes each contiguous row. The output may be an input.
struct RowsParams {
    float* output;
    const float* input;
    // The output's gradient, or else any scale.
    const float* second;
    const float* bias;
    uint32_t rows;
    uint32_t length;
    // The distances between the rows of those two, which may be 0.
    uint32_t second_stride;
    uint32_t bias_stride;
    int32_t function;
    float epsilon;
};
