#pragma once

constexpr int32_t ACTIVATION_IDENTITY = 0;
constexpr int32_t ACTIVATION_CLAMP = 1;
constexpr int32_t ACTIVATION_LEAKY_RELU = 2;
constexpr int32_t ACTIVATION_ELU = 3;
constexpr int32_t ACTIVATION_SIGMOID = 4;
constexpr int32_t ACTIVATION_SILU = 5;
constexpr int32_t ACTIVATION_HARD_SIGMOID = 6;
constexpr int32_t ACTIVATION_HARD_SWISH = 7;
constexpr int32_t ACTIVATION_TANH = 8;
constexpr int32_t ACTIVATION_GELU = 9;
constexpr int32_t ACTIVATION_GELU_TANH = 10;
constexpr int32_t ACTIVATION_ERF = 11;
constexpr int32_t ACTIVATION_EXP = 12;
constexpr int32_t ACTIVATION_SQRT = 13;
constexpr int32_t ACTIVATION_SQUARE = 14;
constexpr int32_t ACTIVATION_RECIPROCAL = 15;
constexpr int32_t ACTIVATION_NEG = 16;
constexpr int32_t ACTIVATION_ABS = 17;

struct ActivationParams {
    int32_t kind;
    // The bounds of a clamp, a slope and an offset, or the scale of ELU.
    float p;
    float q;
    // What then multiplies the result, and is added to it. Only a hard swish may have any.
    float scale;
    float shift;
};
