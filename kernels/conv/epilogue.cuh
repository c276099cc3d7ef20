// D = activation(alpha * scale * sum + bias + beta * C), for sums that are complete.
//
// The usual D has whole quads, which go in one access each. Any other goes an element at a time.
#pragma once

#include "numbers.cuh"

__device__ __forceinline__ int64_t offset_of(Digits digits, const int64_t (&strides)[3]) {
    return digits.outer * strides[0] + digits.middle * strides[1] + digits.inner * strides[2];
}

// The rows of the block's phase.
__device__ __forceinline__ uint32_t row_count(const ConvOutput& output) {
    return output.outer_rows * output.down[blockIdx.z].count.value *
           output.across[blockIdx.y].count.value;
}

// Where a row of the block's phase starts in D and in C.
struct alignas(16) Row {
    int64_t d, c;

    __device__ static Row at(const ConvOutput& output, uint32_t row) {
        const ConvSpan &down = output.down[blockIdx.z], &across = output.across[blockIdx.y];
        Digits pixel = Radix{down.count, across.count}.split(row);
        pixel.middle = down.first + pixel.middle * down.step;
        pixel.inner = across.first + pixel.inner * across.step;
        return {offset_of(pixel, output.d.row_strides), offset_of(pixel, output.c.row_strides)};
    }
};

// Where the first quad of a row of the block's phase waits for the other slices.
template <class Sum>
__device__ Quad<Sum>* partial_row(const ConvOutput& output, uint32_t slice, uint32_t group,
                                  uint32_t row) {
    const uint64_t phase = blockIdx.z * gridDim.y + blockIdx.y;
    const uint64_t matrix = (phase * output.slices + slice) * output.groups + group;
    return static_cast<Quad<Sum>*>(output.partials) +
           (matrix * output.most_rows + row) * output.quads;
}

template <uint32_t COUNT>
__device__ void read_vector(const ConvVector& vector, uint32_t channel, float (&values)[COUNT]) {
    const char* first = vector.data + channel * vector.stride;
    if (DType(vector.dtype) == DType::F32) {
#pragma unroll
        for (uint32_t index = 0; index < COUNT; ++index) {
            values[index] = read<float>(first + index * vector.stride);
        }
    } else {
#pragma unroll
        for (uint32_t index = 0; index < COUNT; ++index) {
            values[index] = widen_half(read<uint16_t>(first + index * vector.stride), vector.dtype);
        }
    }
}

// What a thread needs to know of one column, or of a whole quad.
template <class Sum, uint32_t COUNT>
struct Columns {
    // False for padding.
    bool are_real;
    char* d;
    const char* c;
    float scales[COUNT], biases[COUNT] = {};
    uint32_t corrections[COUNT] = {};

    __device__ Columns(const ConvOutput& output, uint32_t group, uint32_t column) {
        Digits at;
        at.outer = quotient(column, output.column_pitches[0]);
        column -= at.outer * output.column_pitches[0].value;
        at.inner = take_digit(column, output.column_pitches[1]);
        at.middle = column;
        const uint32_t (&limits)[3] = output.column_limits;
        are_real = (at.outer < limits[0]) & (at.middle < limits[1]) & (at.inner < limits[2]);
        d = output.d.data + group * output.d.group_stride + offset_of(at, output.d.column_strides);
        c = output.c.data + group * output.c.group_stride + offset_of(at, output.c.column_strides);
        read_constants(output, group * output.group_channels + at.inner);
    }

    __device__ void read_constants(const ConvOutput& output, uint32_t channel) {
        if (are_real && output.bias.data) {
            read_vector(output.bias, channel, biases);
        }
        const bool has_scales = IS_INTEGER<Sum> && are_real && output.scales.data;
        if (has_scales) {
            read_vector(output.scales, channel, scales);
        }
#pragma unroll
        for (uint32_t index = 0; index < COUNT; ++index) {
            scales[index] = has_scales ? scales[index] * output.alpha : output.alpha;
            if (IS_INTEGER<Sum> && are_real && output.corrections) {
                corrections[index] = output.corrections[channel + index];
            }
        }
    }

    __device__ Sum corrected(uint32_t index, Sum sum) const {
        if constexpr (IS_INTEGER<Sum>) {
            return static_cast<int32_t>(sum + corrections[index]);
        } else {
            return sum;
        }
    }

    __device__ float scaled(uint32_t index, Sum sum) const {
        return fmaf(static_cast<float>(corrected(index, sum)), scales[index], biases[index]);
    }
};

template <uint32_t COUNT>
__device__ void activate_all(ActivationParams activation, Quad<float> (&values)[COUNT]) {
    if (activation.kind == ACTIVATION_CLAMP) {
#pragma unroll
        for (uint32_t index = 0; index < COUNT * 4; ++index) {
            float& value = values[index / 4].at[index % 4];
            value = clamp(value, activation.p, activation.q);
        }
    } else if (activation.kind != ACTIVATION_IDENTITY) {
#pragma unroll
        for (uint32_t index = 0; index < COUNT * 4; ++index) {
            float& value = values[index / 4].at[index % 4];
            value = activate(activation, value);
        }
    }
}

// Finishes a quad in each of the first `count` rows. C is read for them all before any is written,
// so that the reads overlap.
template <class Stored, class Sum, uint32_t COUNT>
__device__ void finish_quads(const ConvOutput& output, const Columns<Sum, 4>& columns,
                             const Row (&rows)[COUNT], const Quad<Sum> (&sums)[COUNT],
                             uint32_t count) {
    using Packed = typename Stored::Packed;
    Quad<float> values[COUNT];
#pragma unroll
    for (uint32_t index = 0; index < COUNT * 4; ++index) {
        values[index / 4].at[index % 4] = columns.scaled(index % 4, sums[index / 4].at[index % 4]);
    }
    if (output.c.data) {
        Packed addends[COUNT];
#pragma unroll
        for (uint32_t row = 0; row < COUNT; ++row) {
            addends[row] = row < count ? read<Packed>(columns.c + rows[row].c) : Packed{};
        }
#pragma unroll
        for (uint32_t row = 0; row < COUNT; ++row) {
            const Quad<float> addend = Stored::unpack(addends[row], output);
#pragma unroll
            for (uint32_t index = 0; index < 4; ++index) {
                values[row].at[index] = fmaf(output.beta, addend.at[index], values[row].at[index]);
            }
        }
    }
    activate_all(output.activation, values);
#pragma unroll
    for (uint32_t row = 0; row < COUNT; ++row) {
        if (row < count) {
            write(columns.d + rows[row].d, Stored::pack(values[row], output));
        }
    }
}

// An i32 result is computed in f64, since f32 cannot hold every sum.
__device__ __forceinline__ void finish_wide(const ConvOutput& output,
                                            const Columns<int32_t, 1>& column, Row row,
                                            int32_t sum) {
    double value = static_cast<double>(column.corrected(0, sum)) * column.scales[0];
    value += column.biases[0];
    if (output.c.data) {
        value += static_cast<double>(output.beta) * read<int32_t>(column.c + row.c);
    }
    if (output.activation.kind == ACTIVATION_CLAMP) {
        value = fmin(fmax(value, double{output.activation.p}), double{output.activation.q});
    }
    write(column.d + row.d,
          static_cast<int32_t>(rint(fmin(fmax(value, -2147483648.0), 2147483647.0))));
}

template <class Sum>
__device__ void finish_element(const ConvOutput& output, const Columns<Sum, 1>& column, Row row,
                               Sum sum) {
    if constexpr (IS_INTEGER<Sum>) {
        if (DType(output.dtype) == DType::I32) {
            return finish_wide(output, column, row, sum);
        }
    }
    float value = column.scaled(0, sum);
    if (output.c.data) {
        value = fmaf(output.beta, read_element(column.c + row.c, output), value);
    }
    if (output.activation.kind != ACTIVATION_IDENTITY) {
        value = activate(output.activation, value);
    }
    write_element(column.d + row.d, value, output);
}

// Finishes one quad, whatever the type and strides of D.
template <class Sum>
__device__ void finish_quad(const ConvOutput& output, uint32_t group, uint32_t row, uint32_t quad,
                            Quad<Sum> sums) {
    const Row rows[1] = {Row::at(output, row)};
    if (!output.has_whole_quads) {
#pragma unroll 1
        for (uint32_t index = 0; index < 4; ++index) {
            const Columns<Sum, 1> column(output, group, quad * 4 + index);
            if (column.are_real) {
                finish_element(output, column, rows[0], sums.at[0]);
            }
            sums = {{sums.at[1], sums.at[2], sums.at[3]}};
        }
        return;
    }
    const Columns<Sum, 4> columns(output, group, quad * 4);
    if (!columns.are_real) {
        return;
    }
    const Quad<Sum> all[1] = {sums};
    if (F32::is(output.dtype)) {
        finish_quads<F32>(output, columns, rows, all, 1);
    } else if constexpr (IS_INTEGER<Sum>) {
        finish_quads<Bytes>(output, columns, rows, all, 1);
    } else if (F16::is(output.dtype)) {
        finish_quads<F16>(output, columns, rows, all, 1);
    } else {
        finish_quads<Bf16>(output, columns, rows, all, 1);
    }
}
