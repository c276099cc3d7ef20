// Depthwise convolution, which has no matrix product: a thread takes four channels.
//
// Its operands have their channels last, as one group. So have the weights, which are by tap.
#include "conv/epilogue.cuh"
#include "conv/walks.cuh"

// Gives zeros unless `is_read`. Bytes are made signed by `flip`, and then lose `zero`.
template <class Numbers>
__device__ Quad<typename Numbers::Sum> read_quad(const ConvProduct& product, const Chunk* pixel,
                                                 uint32_t quad, bool is_read, uint32_t flip = 0,
                                                 uint32_t zero = 0) {
    using Packed = typename Numbers::Packed;
    const Packed* address = reinterpret_cast<const Packed*>(pixel) + quad;
    if constexpr (IS_INTEGER<typename Numbers::Sum>) {
        const uint32_t word = (is_read ? *address : zero) ^ flip;
        const auto widen = [&](uint32_t shift) {
            return static_cast<int8_t>(word >> shift) - static_cast<int8_t>(zero ^ flip);
        };
        return {{widen(0), widen(8), widen(16), widen(24)}};
    } else {
        return Numbers::unpack(is_read ? *address : Packed{}, product.output);
    }
}

template <class Sum>
__device__ void multiply_add(Quad<Sum>& sums, Quad<Sum> a, Quad<Sum> b) {
#pragma unroll
    for (uint32_t index = 0; index < 4; ++index) {
        sums.at[index] += a.at[index] * b.at[index];
    }
}

// Fprop, or a phase of dgrad. A thread has one pixel, and `column_tiles` counts its quads.
template <class Numbers>
__device__ void forward(const ConvProduct& product) {
    uint32_t row = blockIdx.x * CONV_THREADS + threadIdx.x;
    const uint32_t quad = take_digit(row, product.column_tiles);
    if (row >= row_count(product.output)) {
        return;
    }
    const Sweep sweep(product.window);
    const Digits pixel = sweep.pixels().split(row);
    Quad<typename Numbers::Sum> sums = {};
#pragma unroll 1
    for (uint32_t down = 0; down < sweep.tap_rows(); ++down) {
        const uint32_t y = sweep.y(pixel.middle) + down * sweep.y_axis.dilation;
        // The loads of three taps overlap, which is all that most filters have in a row.
#pragma unroll 1
        for (uint32_t first = 0; first < sweep.across.taps.value; first += 3) {
#pragma unroll
            for (uint32_t across = first; across != first + 3; ++across) {
                const uint32_t x = sweep.x(pixel.inner) + across * sweep.x_axis.dilation;
                const bool is_read = (across < sweep.across.taps.value) & sweep.is_inside(y, x);
                const Chunk* input = chunk_at(product.a, offset_in(product.a, pixel.outer, y, x));
                const Chunk* weights =
                    chunk_at(product.b, sweep.tap_offset(product.b, down, across));
                multiply_add(sums,
                             read_quad<Numbers>(product, input, quad, is_read, product.sign_flip,
                                                product.padding),
                             read_quad<Numbers>(product, weights, quad, is_read));
            }
        }
    }
    finish_quad(product.output, 0, row, quad, sums);
}

// The threads of a block of wgrad take turns at a stage's pixels.
constexpr uint32_t TILE_QUADS = CONV_DEPTHWISE_QUADS, TILE_TAPS = CONV_DEPTHWISE_TAPS;
constexpr uint32_t STAGE_PIXELS = CONV_THREADS / TILE_QUADS;

// Adds what one pixel gives to each tap from `tap` on.
template <class Numbers>
__device__ void add_pixel(const ConvProduct& product, Digits pixel, Digits tap, uint32_t quad,
                          Quad<float> (&sums)[TILE_TAPS]) {
    const Sweep sweep(product.window);
    const Chunk* dy =
        chunk_at(product.a, offset_in(product.a, pixel.outer, pixel.middle, pixel.inner));
    const Quad<float> gradient = read_quad<Numbers>(product, dy, quad, true);
#pragma unroll
    for (uint32_t index = 0; index < TILE_TAPS; ++index) {
        const uint32_t y = sweep.y(pixel.middle) + tap.middle * sweep.y_axis.dilation;
        const uint32_t x = sweep.x(pixel.inner) + tap.inner * sweep.x_axis.dilation;
        const Chunk* input = chunk_at(product.b, offset_in(product.b, pixel.outer, y, x));
        multiply_add(sums[index], gradient,
                     read_quad<Numbers>(product, input, quad, sweep.is_inside(y, x)));
        tap = Radix{sweep.down.taps, sweep.across.taps}.add(tap, {0, 0, 1});
    }
}

// A row of the result is a tap. The sums always go through the reduction kernel.
template <class Numbers>
__device__ void wgrad(const ConvProduct& product) {
    __shared__ Quad<float> shares[STAGE_PIXELS][TILE_TAPS][TILE_QUADS];
    const ConvOutput& output = product.output;
    const Sweep sweep(product.window);
    const uint32_t lane = threadIdx.x / TILE_QUADS, column = threadIdx.x % TILE_QUADS;
    uint32_t slice = blockIdx.x;
    const uint32_t quad = take_digit(slice, product.column_tiles) * TILE_QUADS + column;
    const uint32_t first_tap = take_digit(slice, product.row_tiles) * TILE_TAPS;
    const Digits tap = Radix{sweep.down.taps, sweep.across.taps}.split(first_tap);

    const uint32_t first_stage = (product.first_slice + slice) * product.stages_per_slice;
    const uint32_t stages = quad < output.quads ? product.stages_per_slice : 0;
    Cursor<STAGE_PIXELS> cursor(sweep.pixels(), first_stage * STAGE_PIXELS + lane);
    Quad<float> sums[TILE_TAPS] = {};
#pragma unroll 1
    for (uint32_t stage = 0; stage < stages && cursor.at.outer < product.window.batch; ++stage) {
        add_pixel<Numbers>(product, cursor.at, tap, quad, sums);
        cursor.advance(false);
    }
#pragma unroll
    for (uint32_t index = 0; index < TILE_TAPS; ++index) {
        shares[lane][index][column] = sums[index];
    }
    __syncthreads();

    // Each lane now adds up one tap.
    if (lane < TILE_TAPS && first_tap + lane < row_count(output) && quad < output.quads) {
        Quad<float>& target = partial_row<float>(output, slice, 0, first_tap + lane)[quad];
        Quad<float> total = product.first_slice > 0 ? target : Quad<float>{};
#pragma unroll 4
        for (uint32_t other = 0; other < STAGE_PIXELS; ++other) {
            total += shares[other][lane][column];
        }
        target = total;
    }
}

TENON_KERNEL(conv_depthwise_forward_f32, ConvProduct, CONV_THREADS) {
    forward<F32>(p);
}

TENON_KERNEL(conv_depthwise_forward_f16, ConvProduct, CONV_THREADS) {
    forward<F16>(p);
}

TENON_KERNEL(conv_depthwise_forward_bf16, ConvProduct, CONV_THREADS) {
    forward<Bf16>(p);
}

TENON_KERNEL(conv_depthwise_forward_bytes, ConvProduct, CONV_THREADS) {
    forward<Bytes>(p);
}

TENON_KERNEL(conv_depthwise_wgrad_f32, ConvProduct, CONV_THREADS, 4) {
    wgrad<F32>(p);
}

TENON_KERNEL(conv_depthwise_wgrad_f16, ConvProduct, CONV_THREADS, 4) {
    wgrad<F16>(p);
}

TENON_KERNEL(conv_depthwise_wgrad_bf16, ConvProduct, CONV_THREADS, 4) {
    wgrad<Bf16>(p);
}
