#pragma once

#include "activation.h"
#include "divisor.h"

// Operands are read in aligned chunks, which their 32-bit offsets count.
constexpr uint32_t CONV_CHUNK_BYTES = 16;
// The threads of a block, the stages of its pipeline, and the bytes of depth in each.
constexpr uint32_t CONV_THREADS = 128;
constexpr uint32_t CONV_STAGES = 3;
constexpr uint32_t CONV_STAGE_BYTES = 128;
constexpr uint32_t CONV_REDUCTION_THREADS = 256;
// A block of depthwise wgrad has this many taps, and this many quads of four channels.
constexpr uint32_t CONV_DEPTHWISE_TAPS = 9;
constexpr uint32_t CONV_DEPTHWISE_QUADS = 8;
// A launch takes this many phases of a strided dgrad along each axis, in blockIdx.z and .y.
constexpr uint32_t CONV_PHASES = 4;

// Images or filters whose channels are contiguous, and padded to whole chunks.
struct ConvSource {
    const void* data;
    // In chunks: along the three outer axes, and from one group's channels to the next's.
    uint32_t strides[3];
    uint32_t group_stride;
};

// The outputs along an axis that the same taps reach. Fprop and wgrad have just one phase.
struct ConvPhase {
    Divisor outputs;
    Divisor taps;
    // False if no tap reaches them. `taps` is then 1.
    bool has_taps;
    uint32_t first_tap;
    // Where the first tap reads for the first output.
    int32_t origin;
};

// Tap t of output o reads the input at `origin + o * stride + t * dilation`, and the filter at
// `first_tap + t * tap_step`. A flipped filter has a negative dilation.
struct ConvAxis {
    uint32_t input;
    uint32_t stride;
    int32_t dilation;
    uint32_t tap_step;
    ConvPhase phases[CONV_PHASES];
};

struct ConvWindow {
    ConvAxis down;
    ConvAxis across;
    uint32_t batch;
};

// C or D. Its strides count bytes, for each digit of a row and of a column of the product.
struct ConvMatrix {
    char* data;
    int64_t row_strides[3];
    int64_t column_strides[3];
    int64_t group_stride;
};

// A value for each channel of D, or null.
struct ConvVector {
    const char* data;
    int64_t stride;
    int32_t dtype;
};

// The rows of a phase along one axis of D: `first + i * step`, for each i below `count`.
struct ConvSpan {
    Divisor count;
    uint32_t first;
    uint32_t step;
};

// Where the sums go, and what becomes of them on the way.
struct ConvOutput {
    ConvMatrix d;
    ConvMatrix c;
    ConvVector bias;
    ConvVector scales;
    // What each integer sum lacks for the input's zero point, or null.
    const int32_t* corrections;
    // Null, or sums that a later kernel will finish: by phase, slice, group, row and quad.
    void* partials;
    ConvSpan down[CONV_PHASES];
    ConvSpan across[CONV_PHASES];
    // The limit of a row's outer digit.
    uint32_t outer_rows;
    // Columns from one outer digit to the next, and from one middle digit to the next. A column
    // with a digit at or past its limit is padding.
    Divisor column_pitches[2];
    uint32_t column_limits[3];
    // The sizes of `partials`. A quad is four columns.
    uint32_t slices;
    uint32_t groups;
    uint32_t most_rows;
    uint32_t quads;
    // Channels of the bias from one group to the next.
    uint32_t group_channels;
    int32_t dtype;
    // Whether each quad is contiguous and aligned in C and D, and all or none of it is padding.
    bool has_whole_quads;
    // If not, whether threads that are neighbours should take rows that are.
    bool prefers_rows;
    float alpha;
    float beta;
    int32_t zero_point;
    ActivationParams activation;
};

struct ConvProduct {
    ConvSource a;
    ConvSource b;
    ConvWindow window;
    // Those of a pixel's channels in one group: of A for fprop and dgrad, and of x for wgrad.
    Divisor chunks;
    // The input and output channels of one group. For dgrad, the input is dy.
    uint32_t channels;
    uint32_t filters;
    // The digits of blockIdx.x, from the fastest. The slice is what remains.
    Divisor column_tiles;
    Divisor row_tiles;
    Divisor groups;
    uint32_t stages_per_slice;
    // Serial split-K has a launch for each slice, which adds to the sums of the one before.
    uint32_t first_slice;
    bool is_analytic;
    // For bytes, four times over: the value of the padding, and what makes A signed by XOR.
    uint32_t padding;
    uint32_t sign_flip;
    ConvOutput output;
};

// A copy of an operand with any strides into the form of a `ConvSource`, with each group's
// channels padded to whole chunks. With several taps, a pixel of the copy is a row of a patch.
struct ConvStaging {
    const char* source;
    void* target;
    // In bytes: along the three outer axes, and between groups and between channels.
    int64_t strides[3];
    int64_t group_stride;
    int64_t channel_stride;
    // The digits of a chunk's index in the copy, from the fastest.
    Divisor chunks;
    Divisor groups;
    Divisor columns;
    Divisor rows;
    Divisor channels;
    uint32_t count;
    // Tap t of column q is the source's column `origin + q * stride + t * dilation`.
    uint32_t taps;
    uint32_t width;
    uint32_t stride;
    int32_t origin;
    int32_t dilation;
    // The bits of an element in the padding.
    uint32_t padding;
};

// What each filter's sums lack, since the kernel multiplies bytes that are `zero` too great.
struct ConvCorrection {
    ConvSource weights;
    int32_t* target;
    Divisor group_filters;
    Divisor tap_columns;
    Divisor chunks;
    // The chunks of a filter.
    uint32_t count;
    int32_t zero;
};

// Adds up the slices of split-K, and finishes the sums.
struct ConvReduction {
    ConvOutput output;
    Divisor quads;
    Divisor rows;
};
