#pragma once

#include "divisor.h"

// Where a kernel leaves an index that is out of range, for the host to report.
struct IndexFault {
    int64_t index;
    int64_t is_set;
};

// Indices from `least` to below `limit`. Those below 0 count from the end.
struct IndexList {
    const void* data;
    IndexFault* fault;
    int64_t least;
    int64_t limit;
    bool is_wide;
};

// Items are [tables, positions, width], and the width counts the kernel's words.
struct EntryParams {
    void* output;
    const void* input;
    // The row of the input, and for sums that of the output too. With no data, it is the position.
    IndexList sources;
    IndexList targets;
    // If not NULL, how many rows each sum has.
    float* counts;
    Divisor positions;
    Divisor width;
    uint32_t count;
};

// Scores are [images, classes, pixels]. A sample is a pixel of an image.
struct LabelParams {
    // Read for the losses, and written for the gradient.
    float* scores;
    IndexList labels;
    const float* class_weights;
    // Each of these two is written for every sample, if it is not NULL.
    float* losses;
    float* weights;
    // The loss's gradient, and what divides it if that is not NULL.
    const float* gradients;
    const float* divisor;
    int64_t ignored;
    int32_t strides[3];
    uint32_t gradient_stride;
    Divisor pixels;
    uint32_t count;
    bool ignores;
};
