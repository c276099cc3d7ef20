// The types of element: how each is multiplied, and how it is read and written four at a time.
#pragma once

#include "../tensor_core.cuh"
#include "parameters.cuh"

template <class T>
struct alignas(4 * sizeof(T)) Quad {
    T at[4];

    __device__ void operator+=(Quad other) {
#pragma unroll
        for (uint32_t index = 0; index < 4; ++index) {
            at[index] += other.at[index];
        }
    }
};

template <class Sum>
constexpr bool IS_INTEGER = false;
template <>
constexpr bool IS_INTEGER<int32_t> = true;

// Each policy has `Packed`, which is four elements in memory, and `unpack` and `pack` for it.
// `prepare` turns a word of an operand into what `mma` takes.
struct F32 {
    using Sum = float;
    using Packed = Quad<float>;
    static constexpr uint32_t BYTES = 4;

    __device__ static bool is(int32_t dtype) { return DType(dtype) == DType::F32; }
    __device__ static Quad<float> unpack(Packed packed, const ConvOutput&) { return packed; }
    __device__ static Packed pack(Quad<float> values, const ConvOutput&) { return values; }
};

struct Tf32 : F32 {
    __device__ static uint32_t prepare(uint32_t word, uint32_t) { return round_to_tf32(word); }

    __device__ static void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
        mma_tf32(sums, a, b0, b1);
    }
};

template <DType TYPE>
struct Halves {
    using Sum = float;
    static constexpr uint32_t BYTES = 2;

    struct alignas(8) Packed {
        uint32_t low, high;
    };

    __device__ static bool is(int32_t dtype) { return DType(dtype) == TYPE; }
    __device__ static uint32_t prepare(uint32_t word, uint32_t) { return word; }

    __device__ static void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
        TYPE == DType::F16 ? mma_f16(sums, a, b0, b1) : mma_bf16(sums, a, b0, b1);
    }

    __device__ static float widen(uint16_t bits) {
        return TYPE == DType::F16 ? to_float(Half{bits}) : to_float(BFloat16{bits});
    }

    __device__ static uint32_t narrow(float value) {
        return TYPE == DType::F16 ? to_half(value).bits : to_bfloat16(value).bits;
    }

    __device__ static Quad<float> unpack(Packed packed, const ConvOutput&) {
        return {{widen(packed.low), widen(packed.low >> 16), widen(packed.high),
                 widen(packed.high >> 16)}};
    }

    __device__ static Packed pack(Quad<float> values, const ConvOutput&) {
        return {narrow(values.at[0]) | narrow(values.at[1]) << 16,
                narrow(values.at[2]) | narrow(values.at[3]) << 16};
    }
};

using F16 = Halves<DType::F16>;
using Bf16 = Halves<DType::BF16>;

// Signed or unsigned, which is decided at run time. Those of C and D have a zero point.
struct Bytes {
    using Sum = int32_t;
    using Packed = uint32_t;
    static constexpr uint32_t BYTES = 1;

    __device__ static bool is(int32_t dtype) {
        return DType(dtype) == DType::I8 || DType(dtype) == DType::U8;
    }
    __device__ static uint32_t prepare(uint32_t word, uint32_t sign_flip) {
        return word ^ sign_flip;
    }

    __device__ static void mma(int32_t (&sums)[4], const uint32_t (&a)[4], uint32_t b0,
                               uint32_t b1) {
        mma_i8(sums, a, b0, b1);
    }

    __device__ static int32_t lowest(const ConvOutput& output) {
        return DType(output.dtype) == DType::I8 ? -128 : 0;
    }

    __device__ static float widen(uint32_t bits, const ConvOutput& output) {
        const int32_t value = static_cast<int32_t>((bits - lowest(output)) & 0xff) + lowest(output);
        return static_cast<float>(value - output.zero_point);
    }

    __device__ static uint32_t narrow(float value, const ConvOutput& output) {
        // Adding this rounds to an integer, which lands in the low bits of the mantissa.
        constexpr float ROUNDER = 3 << 22;
        const float low = static_cast<float>(lowest(output) - output.zero_point);
        const float rounded = fminf(fmaxf(value, low), low + 255.0f) + ROUNDER;
        return (__float_as_uint(rounded) + output.zero_point) & 0xff;
    }

    __device__ static Quad<float> unpack(uint32_t packed, const ConvOutput& output) {
        return {{widen(packed, output), widen(packed >> 8, output), widen(packed >> 16, output),
                 widen(packed >> 24, output)}};
    }

    __device__ static uint32_t pack(Quad<float> values, const ConvOutput& output) {
        return narrow(values.at[0], output) | narrow(values.at[1], output) << 8 |
               narrow(values.at[2], output) << 16 | narrow(values.at[3], output) << 24;
    }
};

template <class T>
__device__ __forceinline__ T read(const char* address) {
    return *reinterpret_cast<const T*>(address);
}

template <class T>
__device__ __forceinline__ void write(char* address, T value) {
    *reinterpret_cast<T*>(address) = value;
}

__device__ __forceinline__ float widen_half(uint16_t bits, int32_t dtype) {
    return F16::is(dtype) ? F16::widen(bits) : Bf16::widen(bits);
}

// An element of C, of any type but i32.
__device__ __forceinline__ float read_element(const char* address, const ConvOutput& output) {
    if (Bytes::is(output.dtype)) {
        return Bytes::widen(read<uint8_t>(address), output);
    }
    return F32::is(output.dtype) ? read<float>(address)
                                 : widen_half(read<uint16_t>(address), output.dtype);
}

__device__ __forceinline__ void write_element(char* address, float value,
                                              const ConvOutput& output) {
    if (Bytes::is(output.dtype)) {
        write<uint8_t>(address, Bytes::narrow(value, output));
    } else if (F32::is(output.dtype)) {
        write(address, value);
    } else {
        write<uint16_t>(address, F16::is(output.dtype) ? F16::narrow(value) : Bf16::narrow(value));
    }
}
