// The implicit part of implicit GEMM: where each chunk of A and B is, for each operator.
//
// A walk names its two panels, says how many stages deep the product is, and fetches one stage at
// a time. The depth is one flat axis, so a stage may span several taps, and few channels waste
// nothing. Whatever lies in the padding or past an edge is fetched as zeros.
#pragma once

#include "panels.cuh"

// The block's phase of the window.
struct Sweep {
    const ConvAxis &y_axis, &x_axis;
    const ConvPhase &down, &across;

    __device__ explicit Sweep(const ConvWindow& window)
        : y_axis(window.down),
          x_axis(window.across),
          down(y_axis.phases[blockIdx.z]),
          across(x_axis.phases[blockIdx.y]) {}

    __device__ Radix pixels() const { return {down.outputs, across.outputs}; }
    __device__ uint32_t tap_rows() const {
        return down.has_taps & across.has_taps ? down.taps.value : 0;
    }
    __device__ uint32_t y(uint32_t row) const { return down.origin + row * y_axis.stride; }
    __device__ uint32_t x(uint32_t column) const { return across.origin + column * x_axis.stride; }

    // Positions wrap around, so one comparison tests both edges.
    __device__ bool is_inside(uint32_t y, uint32_t x) const {
        return (y < y_axis.input) & (x < x_axis.input);
    }

    __device__ uint32_t tap_offset(const ConvSource& weights, uint32_t row, uint32_t column) const {
        return offset_in(weights, 0, down.first_tap + row * y_axis.tap_step,
                         across.first_tap + column * x_axis.tap_step);
    }
};

// A position that stays outside the image whichever other is added to it.
constexpr uint32_t FAR_AWAY = 1u << 31;

// A chunk of each byte, to copy where the padding is not zero.
struct ByteRuns {
    Chunk chunks[256] = {};

    __device__ constexpr ByteRuns() {
        for (uint32_t word = 0; word < 256 * 4; ++word) {
            chunks[word / 4].words[word % 4] = word / 4 * 0x01010101;
        }
    }
};

__device__ constexpr ByteRuns BYTE_RUNS;

// The digits of a chunk of a patch or a filter.
__device__ __forceinline__ Radix patch_radix(const ConvProduct& product) {
    return {Sweep(product.window).across.taps, product.chunks};
}

// B for fprop: each column is a filter.
template <uint32_t COLUMNS>
struct Filters {
    using Panel = AlongDepth<COLUMNS>;
    uint32_t start;
    // How many filters there are from this thread's first on.
    int32_t count;

    __device__ Filters(const ConvProduct& product, Place place) {
        const uint32_t filter = place.column + Panel::own_line();
        start = place.group * product.b.group_stride + filter * product.b.strides[0];
        count = product.filters - filter;
    }

    // It is at the same place along the depth as A is.
    __device__ void fetch(const ConvProduct& product, Digits tap, Slot slot) {
        const Sweep sweep(product.window);
        const int32_t lines = tap.outer < sweep.tap_rows() ? count : 0;
        const uint32_t offset =
            start + sweep.tap_offset(product.b, tap.outer, tap.middle) + tap.inner;
#pragma unroll
        for (uint32_t copy = 0; copy < Panel::COPIES; ++copy) {
            const uint32_t line = copy * Panel::LINE_STEP;
            slot.fetch<Panel>(copy, chunk_at(product.b, offset + line * product.b.strides[0]),
                              static_cast<int32_t>(line) < lines);
        }
    }
};

// B for dgrad, from weights of 16 bits as they are: each line is a tap of one filter.
template <uint32_t COLUMNS>
struct TransposedFilters {
    using Panel = AcrossDepth<COLUMNS, 2>;
    static constexpr uint32_t PER_CHUNK = CONV_CHUNK_BYTES / 2;
    // Its place along the depth, in chunks of A. A cursor would take too many registers.
    uint32_t depth;
    uint32_t start;
    // How many filters there are, or 0 if this thread's chunk is past their channels.
    uint32_t count;

    __device__ TransposedFilters(const ConvProduct& product, Place place)
        : depth(place.first_stage * STAGE_CHUNKS + Panel::own_line() / PER_CHUNK) {
        const uint32_t chunk = place.column / PER_CHUNK + Panel::own_chunk();
        start = place.group * product.b.group_stride + chunk;
        count = chunk * PER_CHUNK < product.filters ? product.channels : 0;
    }

    __device__ void fetch(const ConvProduct& product, Digits, Slot slot) {
        const Sweep sweep(product.window);
        const Digits tap = patch_radix(product).split(depth);
        const uint32_t filter = tap.inner * PER_CHUNK + Panel::own_line() % PER_CHUNK;
        const int32_t lines = tap.outer < sweep.tap_rows() ? count - filter : 0;
        const uint32_t offset = start + filter * product.b.strides[0] +
                                sweep.tap_offset(product.b, tap.outer, tap.middle);
#pragma unroll
        for (uint32_t copy = 0; copy < Panel::COPIES; ++copy) {
            slot.fetch<Panel>(copy, chunk_at(product.b, offset + copy * product.b.strides[0]),
                              static_cast<int32_t>(copy) < lines);
        }
        depth += STAGE_CHUNKS;
    }
};

// Fprop, or a phase of dgrad: each row of A is the patch of an output pixel.
template <uint32_t ROWS, class Weights, bool HAS_ZERO_POINT = false>
struct PatchWalk {
    using A = AlongDepth<ROWS>;
    using B = typename Weights::Panel;

    // Where a row's first tap reads.
    struct alignas(16) Corner {
        uint32_t offset, y, x;
    };

    const ConvProduct& product;
    Cursor<STAGE_CHUNKS> cursor;
    Weights weights;
    Corner corners[A::COPIES];

    __device__ static uint32_t stages(const ConvProduct& product) {
        const Sweep sweep(product.window);
        const uint32_t chunks = sweep.tap_rows() * sweep.across.taps.value * product.chunks.value;
        return (chunks + STAGE_CHUNKS - 1) / STAGE_CHUNKS;
    }

    // Eight threads share each row, so its corner is worked out once and passed through `scratch`.
    __device__ PatchWalk(const ConvProduct& product, Place place, char* scratch)
        : product(product),
          cursor(patch_radix(product), place.first_stage * STAGE_CHUNKS + A::own_chunk()),
          weights(product, place) {
        Corner* table = reinterpret_cast<Corner*>(scratch);
        if (threadIdx.x < ROWS) {
            const Sweep sweep(product.window);
            const Digits pixel = sweep.pixels().split(place.row + threadIdx.x);
            const uint32_t y = sweep.y(pixel.middle), x = sweep.x(pixel.inner);
            const uint32_t group = place.group * product.a.group_stride;
            table[threadIdx.x] = {group + offset_in(product.a, pixel.outer, y, x),
                                  pixel.outer < product.window.batch ? y : FAR_AWAY, x};
        }
        __syncthreads();
#pragma unroll
        for (uint32_t copy = 0; copy < A::COPIES; ++copy) {
            corners[copy] = table[A::own_line() + copy * A::LINE_STEP];
        }
    }

    __device__ void fetch_a(Slot slot) const {
        const Sweep sweep(product.window);
        const Digits tap = cursor.at;
        const uint32_t dy = tap.outer * sweep.y_axis.dilation;
        const uint32_t dx =
            tap.outer < sweep.tap_rows() ? tap.middle * sweep.x_axis.dilation : FAR_AWAY;
        const uint32_t offset = offset_in(product.a, 0, dy, dx) + tap.inner;
#pragma unroll
        for (uint32_t copy = 0; copy < A::COPIES; ++copy) {
            const Corner corner = corners[copy];
            const bool is_read = sweep.is_inside(corner.y + dy, corner.x + dx);
            const Chunk* source = chunk_at(product.a, corner.offset + offset);
            if constexpr (HAS_ZERO_POINT) {
                const Chunk* padding = BYTE_RUNS.chunks + product.padding % 256;
                slot.fetch<A>(copy, is_read ? source : padding, is_read | (product.padding != 0));
            } else {
                slot.fetch<A>(copy, source, is_read);
            }
        }
    }

    // This ends a stage.
    __device__ void fetch_b(Slot slot) {
        weights.fetch(product, cursor.at, slot);
        cursor.advance(product.is_analytic);
    }
};

// Wgrad: the depth runs over the pixels of dy, which are evenly spaced. A row is a filter, and a
// column is a channel of a tap.
template <uint32_t ROWS, uint32_t COLUMNS, uint32_t ELEMENT_BYTES>
struct PixelWalk {
    using A = AcrossDepth<ROWS, ELEMENT_BYTES>;
    using B = AcrossDepth<COLUMNS, ELEMENT_BYTES>;
    static constexpr uint32_t PER_CHUNK = CONV_CHUNK_BYTES / ELEMENT_BYTES;

    const ConvProduct& product;
    Cursor<B::LINES> cursor;
    uint32_t a_offset, b_start;
    // The pixels of dy that are left from this thread's first on.
    int32_t a_count;
    // Where this thread's tap reads for the first pixel.
    uint32_t y_origin, x_origin;

    __device__ static uint32_t pixels(const ConvProduct& product) {
        const Sweep sweep(product.window);
        return product.window.batch * sweep.down.outputs.value * sweep.across.outputs.value;
    }

    __device__ static uint32_t stages(const ConvProduct& product) {
        return (pixels(product) + A::LINES - 1) / A::LINES;
    }

    __device__ PixelWalk(const ConvProduct& product, Place place, char*)
        : product(product),
          cursor(Sweep(product.window).pixels(), place.first_stage * B::LINES + B::own_line()) {
        const uint32_t pixel = place.first_stage * A::LINES + A::own_line();
        const uint32_t chunk = place.row / PER_CHUNK + A::own_chunk();
        a_offset = place.group * product.a.group_stride + pixel * product.a.strides[2] + chunk;
        a_count = chunk * PER_CHUNK < product.filters ? pixels(product) - pixel : 0;

        const Sweep sweep(product.window);
        const Digits tap = patch_radix(product).split(place.column / PER_CHUNK + B::own_chunk());
        b_start = place.group * product.b.group_stride + tap.inner;
        y_origin = tap.outer < sweep.tap_rows() ? sweep.y(0) + tap.outer * sweep.y_axis.dilation
                                                : FAR_AWAY;
        x_origin = sweep.x(0) + tap.middle * sweep.x_axis.dilation;
    }

    __device__ void fetch_a(Slot slot) {
#pragma unroll
        for (uint32_t copy = 0; copy < A::COPIES; ++copy) {
            slot.fetch<A>(copy, chunk_at(product.a, a_offset + copy * product.a.strides[2]),
                          static_cast<int32_t>(copy) < a_count);
        }
        a_offset += A::LINES * product.a.strides[2];
        a_count -= A::LINES;
    }

    __device__ void fetch_b(Slot slot) {
        const Sweep sweep(product.window);
        Digits pixel = cursor.at;
#pragma unroll
        for (uint32_t copy = 0; copy < B::COPIES; ++copy) {
            const uint32_t y = y_origin + pixel.middle * sweep.y_axis.stride;
            const uint32_t x = x_origin + pixel.inner * sweep.x_axis.stride;
            slot.fetch<B>(copy,
                          chunk_at(product.b, b_start + offset_in(product.b, pixel.outer, y, x)),
                          (pixel.outer < product.window.batch) & sweep.is_inside(y, x));
            pixel = cursor.radix.add(pixel, {0, 0, 1});
        }
        cursor.advance(product.is_analytic);
    }
};
