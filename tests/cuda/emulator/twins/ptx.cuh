// The host's twins of the wrappers in kernels/ptx.cuh.
#pragma once

#include "builtins.cuh"

// The driver finds `kernel_NAME`, and the size of its argument beside it.
#define TENON_KERNEL(name, Params, ...)                                                    \
    static void body_of_##name(const Params& p);                                           \
    extern "C" [[gnu::visibility("default")]] const size_t size_of_##name = sizeof(Params); \
    extern "C" [[gnu::visibility("default")]] void kernel_##name(const void* params) {     \
        body_of_##name(*static_cast<const Params*>(params));                               \
    }                                                                                      \
    static void body_of_##name([[maybe_unused]] const Params& p)

template <class T>
T* dynamic_shared() {
    return static_cast<T*>(emulator::dynamic_shared_memory());
}

using emulator::shared_address;

inline int lane_index() { return emulator::lane(); }

TENON_UNCHECKED inline float to_float(Half value) {
    const uint32_t exponent = value.bits >> 10 & 31, fraction = value.bits & 1023;
    if (exponent == 31 && fraction != 0) return __uint_as_float(0x7fffffff);
    const uint32_t wide_exponent = exponent == 31 ? 255 : exponent + 112;
    const float magnitude = exponent == 0 ? static_cast<float>(fraction) * 0x1p-24f
                                          : __uint_as_float(wide_exponent << 23 | fraction << 13);
    return value.bits >> 15 ? -magnitude : magnitude;
}

TENON_UNCHECKED inline Half to_half(float value) {
    if (isnan(value)) return {0x7fff};
    return {__builtin_bit_cast(uint16_t, static_cast<_Float16>(value))};
}

TENON_UNCHECKED inline BFloat16 to_bfloat16(float value) {
    if (isnan(value)) return {0x7fff};
    const uint32_t bits = __float_as_uint(value);
    return {static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}
