// The activations of src/gemm/activation.rs.
#pragma once

#include "common.cuh"
#include "params/activation.h"

// A NaN stays one.
__device__ __forceinline__ float clamp(float x, float low, float high) {
    const float raised = x < low ? low : x;
    return raised > high ? high : raised;
}

__device__ __forceinline__ float sigmoid(float x) {
    return 1.0f / (1.0f + expf(-x));
}

// It is a call, so that a kernel has just one copy of these functions.
__device__ __noinline__ inline float activation_function(int32_t kind, float p, float q, float x) {
    switch (kind) {
        case ACTIVATION_IDENTITY: return x;
        case ACTIVATION_CLAMP: return clamp(x, p, q);
        case ACTIVATION_LEAKY_RELU: return x < 0.0f ? x * p : x;
        case ACTIVATION_ELU: return x < 0.0f ? expm1f(x) * p : x;
        case ACTIVATION_SIGMOID: return sigmoid(x);
        case ACTIVATION_SILU: return x * sigmoid(x);
        case ACTIVATION_HARD_SIGMOID: return clamp(x * p + q, 0.0f, 1.0f);
        case ACTIVATION_HARD_SWISH: return x * clamp(x * p + q, 0.0f, 1.0f);
        case ACTIVATION_TANH: return tanhf(x);
        case ACTIVATION_GELU: return x * (0.5f * erff(x * 0.70710678f) + 0.5f);
        // (1 + tanh(y)) / 2 is sigmoid(2y), where y is sqrt(2 / pi) (x + 0.044715 x^3).
        case ACTIVATION_GELU_TANH: return x * sigmoid(1.59576912f * x * (1.0f + 0.044715f * x * x));
        case ACTIVATION_ERF: return erff(x);
        case ACTIVATION_EXP: return expf(x);
        case ACTIVATION_SQRT: return sqrtf(x);
        case ACTIVATION_SQUARE: return x * x;
        case ACTIVATION_RECIPROCAL: return 1.0f / x;
        case ACTIVATION_NEG: return -x;
        default: return fabsf(x);
    }
}

__device__ __forceinline__ float activate(ActivationParams activation, float x) {
    const float y = activation_function(activation.kind, activation.p, activation.q, x);
    return fmaf(y, activation.scale, activation.shift);
}
