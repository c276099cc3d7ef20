// Functions of floats, element by element, over any layouts that broadcast.
#include "activation.cuh"
#include "conv/index.cuh"
#include "extremes.cuh"
#include "params/map.h"

// The slope of x * sigmoid(u), where `growth` is x times the slope of u.
__device__ inline float gated_slope(float u, float growth) {
    const float gate = sigmoid(u);
    return gate * (growth * (1.0f - gate) + 1.0f);
}

__device__ inline float erf_slope(float x) {
    return 1.12837917f * expf(-x * x);
}

// `saved` is the input or the output, as src/ops/activation_gradient.rs has it.
__device__ inline float times_slope(const ActivationParams& of, float saved, float g) {
    switch (of.kind) {
        case ACTIVATION_CLAMP: return of.p < saved && saved < of.q ? g : 0.0f;
        case ACTIVATION_LEAKY_RELU: return 0.0f < saved ? g : g * of.p;
        case ACTIVATION_ELU: return 0.0f < saved ? g : g * of.p * expf(saved);
        case ACTIVATION_SIGMOID: return g * saved * (1.0f - saved);
        case ACTIVATION_SILU: return g * gated_slope(saved, saved);
        case ACTIVATION_HARD_SIGMOID: return 0.0f < saved && saved < 1.0f ? g * of.p : 0.0f;
        case ACTIVATION_HARD_SWISH: {
            const float line = fmaf(saved, of.p, of.q);
            return 0.0f < line ? (line < 1.0f ? g * fmaf(saved, of.p, line) : g) : 0.0f;
        }
        case ACTIVATION_TANH: return g * (1.0f - saved * saved);
        case ACTIVATION_GELU: {
            const float u = saved * 0.70710678f;
            return g * (0.5f * (u * erf_slope(u) + erff(u)) + 0.5f);
        }
        case ACTIVATION_GELU_TANH: {
            const float linear = 1.59576912f * saved, cubic = 0.044715f * linear * saved * saved;
            return g * gated_slope(linear + cubic, linear + 3.0f * cubic);
        }
        case ACTIVATION_ERF: return g * erf_slope(saved);
        case ACTIVATION_EXP: return g * saved;
        case ACTIVATION_SQRT: return g / (saved + saved);
        case ACTIVATION_SQUARE: return g * (saved + saved);
        case ACTIVATION_RECIPROCAL: return -g * saved * saved;
        case ACTIVATION_ABS: return 0.0f < saved ? g : (saved < 0.0f ? -g : 0.0f);
        case ACTIVATION_NEG: return -g;
        default: return g;
    }
}

// It is a call, so that a kernel has just one copy of these functions.
__device__ __noinline__ float binary(int32_t function, ActivationParams of, float a, float b) {
    switch (function) {
        case MAP_SUB: return a - b;
        case MAP_DIV: return a / b;
        case MAP_MAX: return greater(a, b);
        case MAP_MIN: return lesser(a, b);
        case MAP_PRELU: return a < 0.0f ? a * b : a;
        case MAP_POW: return powf(a, b);
        case MAP_SQUARED_DISTANCE: return (a - b) * (a - b);
        case MAP_SHARE: return 1.0f / fmaxf(a, 1.0f);
        default: return times_slope(of, a, b);
    }
}

__device__ __forceinline__ float evaluate(const MapParams& p, const float (&x)[MAP_INPUTS]) {
    switch (p.function) {
        case MAP_COPY: return x[0];
        case MAP_ADD: return x[0] + x[1];
        case MAP_MUL: return x[0] * x[1];
        case MAP_LINE: return fmaf(x[0], x[1], x[2]) + x[3];
        case MAP_NORM_GRADIENT: return fmaf(x[0], x[1], fmaf(x[2] - x[3], x[4], x[5]));
        case MAP_SLOPE_OF_LINE:
            return binary(MAP_SLOPE, p.differentiated, fmaf(x[0], x[1], x[2]), x[3]);
        default: return binary(p.function, p.differentiated, x[0], x[1]);
    }
}

__device__ __forceinline__ float finish(const ActivationParams& activation, float value) {
    switch (activation.kind) {
        case ACTIVATION_IDENTITY: return value;
        case ACTIVATION_CLAMP: return clamp(value, activation.p, activation.q);
        default: return activate(activation, value);
    }
}

template <int WIDTH>
struct __align__(WIDTH * 4) Floats {
    float lanes[WIDTH];
};

template <int WIDTH>
__device__ __forceinline__ Floats<WIDTH> load(const MapOperand& operand, int32_t offset) {
    Floats<WIDTH> values = {};
    if (operand.data == nullptr) {
        return values;
    }
    const float* first = static_cast<const float*>(operand.data) + offset;
    if (operand.strides[0] != 0) {
        return *reinterpret_cast<const Floats<WIDTH>*>(first);
    }
#pragma unroll
    for (float& lane : values.lanes) {
        lane = *first;
    }
    return values;
}

// An item is WIDTH neighbours along the innermost axis.
template <int WIDTH>
__device__ __forceinline__ void map(const MapParams& p) {
    for (int64_t item = first_item(); item < p.count; item += item_step()) {
        uint32_t rest = item;
        int32_t target = 0, sources[MAP_INPUTS] = {};
#pragma unroll 1
        for (int axis = 0; axis < p.rank; ++axis) {
            const int32_t index = take_digit(rest, p.sizes[axis]);
            target += index * p.output.strides[axis];
#pragma unroll
            for (int input = 0; input < MAP_INPUTS; ++input) {
                sources[input] += index * p.inputs[input].strides[axis];
            }
        }
        Floats<WIDTH> inputs[MAP_INPUTS], results;
#pragma unroll
        for (int input = 0; input < MAP_INPUTS; ++input) {
            inputs[input] = load<WIDTH>(p.inputs[input], sources[input]);
        }
#pragma unroll
        for (int lane = 0; lane < WIDTH; ++lane) {
            float x[MAP_INPUTS];
#pragma unroll
            for (int input = 0; input < MAP_INPUTS; ++input) {
                x[input] = inputs[input].lanes[lane];
            }
            results.lanes[lane] = finish(p.activation, evaluate(p, x));
        }
        *reinterpret_cast<Floats<WIDTH>*>(static_cast<float*>(p.output.data) + target) = results;
    }
}

TENON_KERNEL(map_1, MapParams, 256) { map<1>(p); }
TENON_KERNEL(map_4, MapParams, 256) { map<4>(p); }
