#pragma once

// Batch normalisation's work on each channel. All arrays are contiguous.
struct ChannelParams {
    const float* scale;
    const float* bias;
    const float* mean;
    const float* variance;
    // The line that the normalisation amounts to.
    float* factors;
    float* shifts;
    // If not NULL, the running mean and variance, before and after.
    const float* old_mean;
    const float* old_variance;
    float* new_mean;
    float* new_variance;
    uint32_t count;
    float epsilon;
    float momentum;
};

struct ChannelGradientParams {
    const float* factors;
    const float* variance;
    // The sums of the result's gradient, plain and times the input's distance from its mean.
    const float* plain;
    const float* weighted;
    float* of_scale;
    float* of_mean;
    float* of_variance;
    // What reaches the input through its statistics.
    float* slopes;
    float* constants;
    uint32_t count;
    float epsilon;
    // One over the number of values in a channel, or 0 if the statistics are not the input's own.
    float share;
};

// This many elements share a key.
constexpr uint32_t DROPOUT_BLOCK = 8192;

struct DropoutParams {
    float* output;
    const float* input;
    uint8_t* mask;
    uint64_t key;
    uint32_t count;
    uint32_t threshold;
    float scale;
    // Whether the mask is written, rather than read.
    bool draws;
};

// One weight's step, as in src/train/update.rs. With no squares it is that of SGD, whose
// velocities are the means if it has any.
struct UpdateParams {
    float* weights;
    const float* gradients;
    float* means;
    float* squares;
    int64_t count;
    float rate;
    float decay;
    float momentum;
    float fresh[2];
    float beta2;
    float correction;
    float epsilon;
    float shrink;
    bool nesterov;
};
