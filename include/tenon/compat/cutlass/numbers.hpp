// CUTLASS's short floats, for host code. Part of cutlass.hpp.

#ifndef TENON_COMPAT_CUTLASS_NUMBERS_HPP
#define TENON_COMPAT_CUTLASS_NUMBERS_HPP

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "../../base.hpp"

namespace tenon::compat::cutlass {

namespace internal {

template <class To, class From>
To same_bits(From value) {
    static_assert(sizeof(To) == sizeof(From));
    To result;
    std::memcpy(&result, &value, sizeof result);
    return result;
}

/// Drops the low bits of a float's, rounding to the nearest with ties to even.
inline uint32_t without_low_bits(uint32_t bits, int count) {
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

inline constexpr uint32_t infinity_bits = 0x7f800000, magnitude_mask = 0x7fffffff;

struct Float16 {
    using Storage = uint16_t;
    /// The difference between the biases of float's exponent and float16's, in place.
    static constexpr uint32_t rebias = (127 - 15) << 23;

    static Storage narrow(uint32_t bits) {
        const uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & magnitude_mask;
        const float size = same_bits<float>(magnitude);
        if (magnitude > infinity_bits) return 0x7fff;
        if (size >= 65520) return static_cast<Storage>(sign | 0x7c00);
        // Floats above a half are 2^-24 apart, as subnormal float16s are, so the sum rounds alike.
        if (size < 0x1p-14f) return static_cast<Storage>(sign | same_bits<uint32_t>(size + 0.5f));
        return static_cast<Storage>(sign | without_low_bits(magnitude - rebias, 13));
    }

    static uint32_t widen(Storage bits) {
        const uint32_t sign = (bits & 0x8000u) << 16, magnitude = bits & 0x7fffu;
        if (magnitude >= 0x7c00) return sign | infinity_bits | magnitude << 13;
        if (magnitude >= 0x400) return sign | ((magnitude << 13) + rebias);
        return sign | same_bits<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
    }
};

/// A float that keeps its exponent, and the upper bits of its fraction in an integer of `Bits`.
template <class Bits, int dropped>
struct CutFloat {
    using Storage = Bits;
    static constexpr int unstored = 32 - 8 * sizeof(Bits);

    static Storage narrow(uint32_t bits) {
        const bool is_nan = (bits & magnitude_mask) > infinity_bits;
        const uint32_t kept = is_nan ? magnitude_mask : without_low_bits(bits, dropped) << dropped;
        return static_cast<Storage>(kept >> unstored);
    }

    static uint32_t widen(Storage bits) { return uint32_t{bits} << unstored >> dropped << dropped; }
};

/// A number that is stored in a format, and computed with as a float.
template <class Format>
struct ShortFloat {
    typename Format::Storage storage;

    ShortFloat() = default;

    template <class T, class = std::enable_if_t<std::is_convertible_v<T, float>>>
    explicit ShortFloat(T value)
        : storage(Format::narrow(same_bits<uint32_t>(static_cast<float>(value)))) {}

    static ShortFloat bitcast(typename Format::Storage bits) {
        ShortFloat number;
        number.storage = bits;
        return number;
    }

    operator float() const { return same_bits<float>(Format::widen(storage)); }
    typename Format::Storage raw() const { return storage; }

    ShortFloat operator-() const { return ShortFloat(-float(*this)); }
    friend ShortFloat operator+(ShortFloat a, ShortFloat b) { return ShortFloat(float(a) + b); }
    friend ShortFloat operator-(ShortFloat a, ShortFloat b) { return ShortFloat(float(a) - b); }
    friend ShortFloat operator*(ShortFloat a, ShortFloat b) { return ShortFloat(float(a) * b); }
    friend ShortFloat operator/(ShortFloat a, ShortFloat b) { return ShortFloat(float(a) / b); }
    ShortFloat &operator+=(ShortFloat other) { return *this = *this + other; }
    ShortFloat &operator-=(ShortFloat other) { return *this = *this - other; }
    ShortFloat &operator*=(ShortFloat other) { return *this = *this * other; }
    ShortFloat &operator/=(ShortFloat other) { return *this = *this / other; }
};

}  // namespace internal

using half_t = internal::ShortFloat<internal::Float16>;
using bfloat16_t = internal::ShortFloat<internal::CutFloat<uint16_t, 16>>;
/// It lies in memory as a float does, and lets a GPU use its tensor cores.
using tfloat32_t = internal::ShortFloat<internal::CutFloat<uint32_t, 13>>;

}  // namespace tenon::compat::cutlass

namespace tenon {
template <> inline constexpr tenon_dtype dtype_of<compat::cutlass::half_t> = TENON_DTYPE_F16;
template <> inline constexpr tenon_dtype dtype_of<compat::cutlass::bfloat16_t> = TENON_DTYPE_BF16;
template <> inline constexpr tenon_dtype dtype_of<compat::cutlass::tfloat32_t> = TENON_DTYPE_F32;
}  // namespace tenon

#endif  // TENON_COMPAT_CUTLASS_NUMBERS_HPP
