#pragma once

#include "activation.h"
#include "divisor.h"

constexpr int32_t MAP_AXES = 6;
constexpr int32_t MAP_INPUTS = 6;

// Functions of the inputs a to f. One that is left out reads as zero.
constexpr int32_t MAP_COPY = 0;
constexpr int32_t MAP_ADD = 1;
constexpr int32_t MAP_MUL = 2;
// a * b + c + d
constexpr int32_t MAP_LINE = 3;
constexpr int32_t MAP_SUB = 4;
constexpr int32_t MAP_DIV = 5;
constexpr int32_t MAP_MAX = 6;
constexpr int32_t MAP_MIN = 7;
constexpr int32_t MAP_PRELU = 8;
constexpr int32_t MAP_POW = 9;
constexpr int32_t MAP_SQUARED_DISTANCE = 10;
// 1 / max(a, 1)
constexpr int32_t MAP_SHARE = 11;
// b times the slope of the activation whose input or output is a.
constexpr int32_t MAP_SLOPE = 12;
// d times that slope at a * b + c.
constexpr int32_t MAP_SLOPE_OF_LINE = 13;
// a * b + (c - d) * e + f
constexpr int32_t MAP_NORM_GRADIENT = 14;

// Strides count elements, and the innermost axis comes first.
struct MapOperand {
    void* data;
    int32_t strides[MAP_AXES];
};

struct MapParams {
    MapOperand output;
    MapOperand inputs[MAP_INPUTS];
    Divisor sizes[MAP_AXES];
    uint32_t count;
    int32_t rank;
    int32_t function;
    ActivationParams differentiated;
    ActivationParams activation;
};
