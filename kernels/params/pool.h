#pragma once

#include "divisor.h"

// Strides count elements: of the image, the row, the column and the channel.
struct PoolImages {
    void* data;
    int32_t strides[4];
};

struct PoolAxis {
    int32_t input;
    int32_t output;
    int32_t taps;
    int32_t stride;
    int32_t dilation;
    int32_t padding;
    // An average counts the taps from the first of these positions to before the second.
    int32_t counted[2];
};

// A thread takes each element of the result.
struct PoolParams {
    PoolImages result;
    PoolImages input;
    // For the input's gradient, the output's.
    PoolImages gradient;
    PoolAxis axes[2];
    // The result's rows, columns and channels.
    Divisor sizes[3];
    uint32_t count;
    bool is_maximum;
};

constexpr int32_t RESIZE_AXES = 5;

// Where an index of the output reads from: two offsets in the input, and the second one's weight.
struct ResizeTap {
    int32_t offsets[2];
    float weight;
};

struct ResizeAxis {
    Divisor size;
    int32_t output_stride;
    // Where its taps start.
    uint32_t first_tap;
};

// The innermost axis comes first. At most two blend, which `blended` names; -1 stands for none.
struct ResizeParams {
    float* output;
    const float* input;
    const ResizeTap* taps;
    ResizeAxis axes[RESIZE_AXES];
    int32_t blended[2];
    int32_t rank;
    uint32_t count;
};
