// The kernels that run before and after a convolution's product.
#include "conv/epilogue.cuh"

template <class Element>
__device__ void stage(const ConvStaging& staging) {
    constexpr uint32_t BITS = 8 * sizeof(Element), PER_CHUNK = sizeof(Chunk) / sizeof(Element);
    const uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= staging.count) {
        return;
    }
    uint32_t rest = index;
    uint32_t tap = take_digit(rest, staging.chunks) * PER_CHUNK;
    uint32_t channel = take_digit(tap, staging.channels);
    const uint32_t group = take_digit(rest, staging.groups);
    const Digits pixel = Radix{staging.rows, staging.columns}.split(rest);
    const char* row = staging.source + group * staging.group_stride +
                      offset_of({pixel.outer, pixel.middle, 0}, staging.strides);
    const uint32_t first_x = staging.origin + pixel.inner * staging.stride;

    Chunk chunk = {};
#pragma unroll
    for (uint32_t element = 0; element < PER_CHUNK; ++element) {
        const uint32_t x = first_x + tap * staging.dilation;
        uint32_t bits = staging.padding;
        if (tap < staging.taps && x < staging.width) {
            bits = read<Element>(row + x * staging.strides[2] + channel * staging.channel_stride);
        }
        chunk.words[element * BITS / 32] |= bits << element * BITS % 32;
        if (++channel == staging.channels.value) {
            channel = 0;
            tap += 1;
        }
    }
    static_cast<Chunk*>(staging.target)[index] = chunk;
}

TENON_KERNEL(conv_stage_1, ConvStaging, CONV_THREADS) {
    stage<uint8_t>(p);
}

TENON_KERNEL(conv_stage_2, ConvStaging, CONV_THREADS) {
    stage<uint16_t>(p);
}

TENON_KERNEL(conv_stage_4, ConvStaging, CONV_THREADS) {
    stage<uint32_t>(p);
}

// A block is one warp, and takes one filter.
TENON_KERNEL(conv_correct, ConvCorrection, WARP_SIZE) {
    const ConvSource& weights = p.weights;
    uint32_t group = blockIdx.x;
    const uint32_t filter = take_digit(group, p.group_filters);
    const uint32_t start = group * weights.group_stride;
    int32_t sum = 0;
#pragma unroll 1
    for (uint32_t index = threadIdx.x; index < p.count; index += 32) {
        const Digits tap = Radix{p.tap_columns, p.chunks}.split(index);
        const Chunk chunk = *chunk_at(
            weights, start + offset_in(weights, filter, tap.outer, tap.middle) + tap.inner);
#pragma unroll
        for (uint32_t byte = 0; byte < sizeof(Chunk); ++byte) {
            sum += static_cast<int8_t>(chunk.words[byte / 4] >> byte % 4 * 8);
        }
    }
    for (uint32_t distance = 16; distance > 0; distance /= 2) {
        sum += __shfl_xor_sync(FULL_WARP, sum, distance);
    }
    if (threadIdx.x == 0) {
        p.target[blockIdx.x] = -p.zero * sum;
    }
}

// A column of the block takes a quad, and its threads take turns at the slices. The order of the
// additions depends only on the block's shape.
template <class Sum>
__device__ void reduce(const ConvReduction& reduction) {
    __shared__ Quad<Sum> shares[CONV_REDUCTION_THREADS];
    const ConvOutput& output = reduction.output;
    uint32_t group = blockIdx.x * blockDim.x + threadIdx.x;
    const uint32_t quad = take_digit(group, reduction.quads),
                   row = take_digit(group, reduction.rows);
    const bool is_real = group < output.groups && row < row_count(output);

    Quad<Sum> sums = {};
    if (is_real) {
        const Quad<Sum>* first = partial_row<Sum>(output, 0, group, row) + quad;
        const uint64_t slice_stride = uint64_t{output.groups} * output.most_rows * output.quads;
#pragma unroll 4
        for (uint32_t slice = threadIdx.y; slice < output.slices; slice += blockDim.y) {
            sums += first[slice * slice_stride];
        }
    }
    shares[threadIdx.y * blockDim.x + threadIdx.x] = sums;
    __syncthreads();
    if (is_real && threadIdx.y == 0) {
#pragma unroll 1
        for (uint32_t other = 1; other < blockDim.y; ++other) {
            sums += shares[other * blockDim.x + threadIdx.x];
        }
        finish_quad(output, group, row, quad, sums);
    }
}

TENON_KERNEL(conv_reduce_floats, ConvReduction, CONV_REDUCTION_THREADS) {
    reduce<float>(p);
}

TENON_KERNEL(conv_reduce_integers, ConvReduction, CONV_REDUCTION_THREADS) {
    reduce<int32_t>(p);
}
