// Convolution as an implicit matrix product. A block computes one slice of one tile of the result.
//
// A walk (walks.cuh) fetches A and B into a pipeline, and a main loop (tensor_math.cuh or
// exact_math.cuh) multiplies them. The sums then pass through shared memory, so that a warp stores
// runs of a row.
#pragma once

#include "epilogue.cuh"
#include "exact_math.cuh"
#include "tensor_math.cuh"
#include "walks.cuh"

// A tile's sums and where its rows go, in the memory that the pipeline has finished with.
template <class Sum, uint32_t ROWS, uint32_t COLUMNS>
struct Tile {
    static constexpr uint32_t PITCH = SUM_PITCH<COLUMNS>;
    // A thread takes the same quad of every `ROW_STEP`th row, `BATCH` at a time.
    static constexpr uint32_t QUADS = COLUMNS / 4, ROW_STEP = CONV_THREADS / QUADS, BATCH = 4;

    Sum sums[ROWS * PITCH];
    Row rows[ROWS];

    __device__ static uint32_t own_row() { return threadIdx.x / QUADS; }
    __device__ static uint32_t own_column() { return threadIdx.x % QUADS * 4; }

    __device__ Quad<Sum> own_quad(uint32_t row) const {
        return *reinterpret_cast<const Quad<Sum>*>(sums + row * PITCH + own_column());
    }

    template <class Stored>
    __device__ void finish(const ConvOutput& output, const Columns<Sum, 4>& columns,
                           uint32_t height) const {
#pragma unroll 1
        for (uint32_t first = own_row(); first < height; first += BATCH * ROW_STEP) {
            Row starts[BATCH];
            Quad<Sum> quads[BATCH];
#pragma unroll
            for (uint32_t index = 0; index < BATCH; ++index) {
                starts[index] = rows[first + index * ROW_STEP];
                quads[index] = own_quad(first + index * ROW_STEP);
            }
            const uint32_t count = (height - first + ROW_STEP - 1) / ROW_STEP;
            finish_quads<Stored>(output, columns, starts, quads, count);
        }
    }

    // A warp takes either 32 rows of a column, or 32 columns of a row.
    __device__ void finish_elements(const ConvOutput& output, Place place, uint32_t height) const {
        const uint32_t lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = CONV_THREADS / 32;
        const uint32_t width = min(output.quads * 4 - place.column, COLUMNS);
        const bool by_rows = output.prefers_rows;
#pragma unroll 1
        for (uint32_t index = by_rows ? warp : lane; index < width; index += by_rows ? warps : 32) {
            const Columns<Sum, 1> column(output, place.group, place.column + index);
            const uint32_t end = column.are_real ? height : 0;
#pragma unroll 1
            for (uint32_t row = by_rows ? lane : warp; row < end; row += by_rows ? 32 : warps) {
                finish_element(output, column, rows[row], sums[row * PITCH + index]);
            }
        }
    }

    __device__ void save_partials(const ConvProduct& product, Place place, uint32_t height) const {
        const ConvOutput& output = product.output;
        const uint32_t quad = (place.column + own_column()) / 4;
        if (quad >= output.quads) {
            return;
        }
        Quad<Sum>* target =
            partial_row<Sum>(output, place.slice, place.group, place.row + own_row()) + quad;
#pragma unroll 2
        for (uint32_t row = own_row(); row < height; row += ROW_STEP) {
            Quad<Sum> total = own_quad(row);
            if (product.first_slice > 0) {
                total += *target;
            }
            *target = total;
            target += uint64_t{ROW_STEP} * output.quads;
        }
    }
};

template <class Walk>
__device__ Place own_place(const ConvProduct& product) {
    Place place;
    uint32_t block = blockIdx.x;
    place.column = take_digit(block, product.column_tiles) * Walk::B::WIDTH;
    place.row = take_digit(block, product.row_tiles) * Walk::A::WIDTH;
    place.group = take_digit(block, product.groups);
    place.slice = block;
    place.first_stage = (product.first_slice + block) * product.stages_per_slice;
    const uint32_t stages = Walk::stages(product);
    place.stages = min(stages - min(stages, place.first_stage), product.stages_per_slice);
    return place;
}

template <class Numbers, template <class, class, class> class Math, class Walk>
__device__ void convolve(const ConvProduct& product) {
    using Sum = typename Numbers::Sum;
    constexpr uint32_t ROWS = Walk::A::WIDTH, COLUMNS = Walk::B::WIDTH;
    using Sums = Tile<Sum, ROWS, COLUMNS>;
    static_assert(sizeof(Sums) <= CONV_STAGES * Pipeline<Walk>::SLOT_BYTES);

    const ConvOutput& output = product.output;
    const Place place = own_place<Walk>(product);
    // Phases differ in size, and the grid is for the largest.
    if (place.row >= row_count(output)) {
        return;
    }
    char* shared = dynamic_shared<char>();
    Pipeline<Walk> pipeline(product, place, shared);
    Math<typename Walk::A, typename Walk::B, Numbers> math;
    math.run(pipeline, place.stages, product.sign_flip);

    const bool has_quads = output.has_whole_quads && Numbers::is(output.dtype) && !output.partials;
    // The bias is on its way while the sums are being stored. Padding asks for none.
    const Columns<Sum, 4> columns(output, place.group,
                                  has_quads ? place.column + Sums::own_column() : output.quads * 4);
    Sums& tile = *reinterpret_cast<Sums*>(shared);
    // The last step has read ahead into the ring.
    __syncthreads();
    math.store(tile.sums);
    if (threadIdx.x < ROWS) {
        tile.rows[threadIdx.x] = Row::at(output, place.row + threadIdx.x);
    }
    __syncthreads();

    const uint32_t height = min(row_count(output) - place.row, ROWS);
    if (has_quads) {
        tile.template finish<Numbers>(output, columns, columns.are_real ? height : 0);
    } else if (output.partials) {
        tile.save_partials(product, place, height);
    } else {
        tile.finish_elements(output, place, height);
    }
}

template <class Numbers, uint32_t ROWS, uint32_t COLUMNS>
using Fprop = PatchWalk<ROWS, Filters<COLUMNS>, IS_INTEGER<typename Numbers::Sum>>;

template <class Numbers, uint32_t ROWS, uint32_t COLUMNS>
using Dgrad = PatchWalk<ROWS, TransposedFilters<COLUMNS>>;

template <class Numbers, uint32_t ROWS, uint32_t COLUMNS>
using Wgrad = PixelWalk<ROWS, COLUMNS, Numbers::BYTES>;

// As many blocks as the shared memory of an H100's multiprocessor holds, which limits registers.
template <uint32_t WIDTHS>
constexpr uint32_t RESIDENT_BLOCKS = 227 * 1024 / (CONV_STAGES * WIDTHS * CONV_STAGE_BYTES + 1024);

// Defines a kernel such as conv_fprop_f16_128x64. src/conv/cuda/tiles.rs lists them.
#define CONV_KERNEL(name, Walk, Numbers, Math, ROWS, COLUMNS)                 \
    TENON_KERNEL(conv_##name##_##ROWS##x##COLUMNS, ConvProduct, CONV_THREADS, \
                 RESIDENT_BLOCKS<ROWS + COLUMNS>) {                           \
        convolve<Numbers, Math, Walk<Numbers, ROWS, COLUMNS>>(p);             \
    }
