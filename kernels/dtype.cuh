// Elements whose type is known only at run time.
#pragma once

#include "common.cuh"

// Numbered as Rust's `DType` is.
enum class DType : int32_t {
    F32 = 1,
    U8 = 2,
    I8 = 3,
    U16 = 4,
    I16 = 5,
    I32 = 6,
    I64 = 7,
    Bool = 9,
    F16 = 10,
    F64 = 11,
    U32 = 12,
    U64 = 13,
    BF16 = 16,
};

__device__ inline bool is_float(DType dtype) {
    return dtype == DType::F32 || dtype == DType::F64 || dtype == DType::F16 ||
           dtype == DType::BF16;
}

template <class T>
__device__ __forceinline__ T load_as(const void* data, int64_t index) {
    return static_cast<const T*>(data)[index];
}

template <class T, class Value>
__device__ __forceinline__ void store_as(void* data, int64_t index, Value value) {
    static_cast<T*>(data)[index] = static_cast<T>(value);
}

// `dtype` is an integer type or Bool. A U64 keeps its bits.
__device__ inline int64_t load_integer(const void* data, int64_t index, DType dtype) {
    switch (dtype) {
        case DType::Bool: return load_as<uint8_t>(data, index) != 0;
        case DType::U8: return load_as<uint8_t>(data, index);
        case DType::I8: return load_as<int8_t>(data, index);
        case DType::U16: return load_as<uint16_t>(data, index);
        case DType::I16: return load_as<int16_t>(data, index);
        case DType::U32: return load_as<uint32_t>(data, index);
        case DType::I32: return load_as<int32_t>(data, index);
        default: return load_as<int64_t>(data, index);
    }
}

// `dtype` is an integer type, in which the value wraps, or Bool.
__device__ inline void store_integer(void* data, int64_t index, DType dtype, int64_t value) {
    switch (dtype) {
        case DType::Bool: return store_as<uint8_t>(data, index, value != 0);
        case DType::U8:
        case DType::I8: return store_as<uint8_t>(data, index, value);
        case DType::U16:
        case DType::I16: return store_as<uint16_t>(data, index, value);
        case DType::U32:
        case DType::I32: return store_as<uint32_t>(data, index, value);
        default: return store_as<int64_t>(data, index, value);
    }
}

__device__ inline double load_real(const void* data, int64_t index, DType dtype) {
    switch (dtype) {
        case DType::F16: return to_float(load_as<Half>(data, index));
        case DType::BF16: return to_float(load_as<BFloat16>(data, index));
        case DType::F32: return load_as<float>(data, index);
        case DType::F64: return load_as<double>(data, index);
        case DType::U64: return static_cast<double>(load_as<uint64_t>(data, index));
        default: return static_cast<double>(load_integer(data, index, dtype));
    }
}

// Cuts towards zero and keeps the low 64 bits, as the CPU's cast through 128 bits does.
__device__ inline int64_t wrapped_integer(double value) {
    const double magnitude = fabs(value);
    if (!(magnitude < 0x1p127)) return value > 0 ? -1 : 0;
    const auto low = static_cast<uint64_t>(magnitude - trunc(magnitude * 0x1p-64) * 0x1p64);
    return static_cast<int64_t>(value < 0 ? 0 - low : low);
}

__device__ inline void store_real(void* data, int64_t index, DType dtype, double value) {
    const auto single = static_cast<float>(value);
    switch (dtype) {
        case DType::F16: return store_as<Half>(data, index, to_half(single));
        case DType::BF16: return store_as<BFloat16>(data, index, to_bfloat16(single));
        case DType::F32: return store_as<float>(data, index, single);
        case DType::F64: return store_as<double>(data, index, value);
        case DType::Bool: return store_as<uint8_t>(data, index, value != 0);
        default: return store_integer(data, index, dtype, wrapped_integer(value));
    }
}
