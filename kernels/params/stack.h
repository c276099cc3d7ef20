#pragma once

#include "divisor.h"

constexpr int32_t STACK_AXES = 3;
constexpr int32_t STACK_TILE = 64;
constexpr int32_t STACK_THREADS = 256;

// Strides count elements: along the stack's axes, innermost first, and then of rows and columns.
struct StackOperand {
    void* data;
    int32_t stack[STACK_AXES];
    int32_t row;
    int32_t column;
};

// result = alpha * left * right + beta * addend, for each matrix of a stack. A block takes a tile.
struct StackParams {
    StackOperand result;
    StackOperand left;
    StackOperand right;
    StackOperand addend;
    Divisor sizes[STACK_AXES];
    Divisor column_tiles;
    Divisor row_tiles;
    int32_t rows;
    int32_t columns;
    int32_t depth;
    float alpha;
    float beta;
};
