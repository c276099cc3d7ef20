// Batch normalisation's arithmetic on channels, dropout, and the optimisers.
#include "common.cuh"
#include "params/training.h"

TENON_KERNEL(channel_lines, ChannelParams, 256) {
    for (int64_t i = first_item(); i < p.count; i += item_step()) {
        const float factor = p.scale[i] / sqrtf(p.variance[i] + p.epsilon);
        p.factors[i] = factor;
        p.shifts[i] = p.bias[i] - p.mean[i] * factor;
        if (p.new_mean) {
            const float fresh = 1.0f - p.momentum;
            p.new_mean[i] = p.old_mean[i] * p.momentum + p.mean[i] * fresh;
            p.new_variance[i] = p.old_variance[i] * p.momentum + p.variance[i] * fresh;
        }
    }
}

TENON_KERNEL(channel_gradients, ChannelGradientParams, 256) {
    for (int64_t i = first_item(); i < p.count; i += item_step()) {
        const float variance = p.variance[i] + p.epsilon;
        const float of_mean = -p.factors[i] * p.plain[i];
        const float of_variance = -0.5f * p.factors[i] * p.weighted[i] / variance;
        p.of_scale[i] = p.weighted[i] / sqrtf(variance);
        p.of_mean[i] = of_mean;
        p.of_variance[i] = of_variance;
        p.slopes[i] = 2.0f * of_variance * p.share;
        p.constants[i] = of_mean * p.share;
    }
}

// These three make the numbers of src/sampling/random.rs and src/ops/dropout.rs.
__device__ inline uint64_t split_mix(uint64_t state, uint64_t steps) {
    uint64_t value = state + 0x9e3779b97f4a7c15 * steps;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

__device__ inline uint64_t block_key(uint64_t key, uint32_t block) {
    // The high half of a product with 2^64 - 1.
    const uint64_t drawn = split_mix(split_mix(key, block + 1), 1);
    return drawn - (drawn != 0);
}

__device__ inline uint32_t hash(uint64_t key, uint32_t counter) {
    uint32_t value = counter + static_cast<uint32_t>(key);
    value = (value ^ (value >> 16)) * 0x7feb352d ^ static_cast<uint32_t>(key >> 32);
    value = (value ^ (value >> 15)) * 0x846ca68b;
    return value ^ (value >> 16);
}

TENON_KERNEL(drop_elements, DropoutParams, 256) {
    for (int64_t i = first_item(); i < p.count; i += item_step()) {
        if (p.draws) {
            p.mask[i] = hash(block_key(p.key, i / DROPOUT_BLOCK), i % DROPOUT_BLOCK) >= p.threshold;
        }
        p.output[i] = p.input[i] * (p.mask[i] ? p.scale : 0.0f);
    }
}

TENON_KERNEL(update_weights, UpdateParams, 256) {
    for (int64_t i = first_item(); i < p.count; i += item_step()) {
        float weight = p.weights[i], direction = fmaf(weight, p.decay, p.gradients[i]);
        if (p.squares) {
            const float mean = fmaf(direction - p.means[i], p.fresh[0], p.means[i]);
            const float square = fmaf(direction * p.fresh[1], direction, p.squares[i] * p.beta2);
            p.means[i] = mean;
            p.squares[i] = square;
            direction = mean / fmaf(sqrtf(square), p.correction, p.epsilon);
            weight *= p.shrink;
        } else if (p.means) {
            const float velocity = p.means[i] * p.momentum + direction;
            p.means[i] = velocity;
            direction = p.nesterov ? fmaf(velocity, p.momentum, direction) : velocity;
        }
        p.weights[i] = fmaf(direction, -p.rate, weight);
    }
}
