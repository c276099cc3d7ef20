// The keywords, types and functions that NVRTC has built in, as far as the kernels use them.
#pragma once

#include <math.h>

#include <bit>
#include <limits>
#include <thread.hpp>

#define __device__
#define __host__
#define __constant__ const
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time. No variable can fill 64 KB, so a gap follows each.
#define __shared__ static __align__(65536)

#define threadIdx (emulator::thread_index())
#define blockIdx (emulator::block_index())
#define blockDim (emulator::block_size())
#define gridDim (emulator::grid_size())

#define TENON_VECTORS(name, T)                                       \
    struct alignas(2 * sizeof(T)) name##2 {                          \
        T x, y;                                                      \
    };                                                               \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 {     \
        T x, y, z, w;                                                \
    };                                                               \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }       \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

TENON_VECTORS(char, signed char)
TENON_VECTORS(uchar, unsigned char)
TENON_VECTORS(short, short)
TENON_VECTORS(ushort, unsigned short)
TENON_VECTORS(int, int)
TENON_VECTORS(uint, unsigned)
TENON_VECTORS(longlong, long long)
TENON_VECTORS(ulonglong, unsigned long long)
TENON_VECTORS(float, float)
TENON_VECTORS(double, double)

// Barriers

inline void __syncthreads(int line = __builtin_LINE()) { emulator::block_barrier(false, line); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
    return emulator::block_barrier(vote, line).in_favour;
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
    return __syncthreads_count(vote, line) != 0;
}
inline int __syncthreads_and(int vote, int line = __builtin_LINE()) {
    return __syncthreads_count(!vote, line) == 0;
}
inline void __syncwarp(unsigned mask = ~0u) { emulator::warp_barrier(mask); }
inline void __threadfence() { emulator::yield(); }
inline void __threadfence_block() { emulator::yield(); }
inline void __threadfence_system() { emulator::yield(); }
[[noreturn]] inline void __trap() { emulator::fault("it trapped"); }

// Shuffles and votes

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return emulator::exchange(mask, value)[(emulator::lane() & -width) + (source & (width - 1))];
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    const int lane = emulator::lane(), source = lane - static_cast<int>(delta & 31);
    return emulator::exchange(mask, value)[source < (lane & -width) ? lane : source];
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    const int lane = emulator::lane(), source = lane + static_cast<int>(delta & 31);
    return emulator::exchange(mask, value)[source > (lane | (width - 1)) ? lane : source];
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flips, int width = 32) {
    const int lane = emulator::lane(), source = lane ^ (flips & 31);
    return emulator::exchange(mask, value)[source > (lane | (width - 1)) ? lane : source];
}

// Folds the values of the lanes that take part.
template <class Result, class T, class Step>
TENON_UNCHECKED Result fold_lanes(unsigned mask, T value, Result result, Step step) {
    const T* values = emulator::exchange(mask, value);
    for (unsigned left = emulator::exchange_members(); left != 0; left &= left - 1) {
        const int lane = std::countr_zero(left);
        result = step(result, values[lane], lane);
    }
    return result;
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
    const auto add = [](unsigned bits, unsigned bit, int lane) { return bits | bit << lane; };
    return fold_lanes(mask, unsigned{vote != 0}, 0u, add);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
    return fold_lanes(mask, value, 0u, [value](unsigned bits, T other, int lane) {
        return bits | unsigned{other == value} << lane;
    });
}

template <class T>
T __reduce_add_sync(unsigned mask, T value) {
    return fold_lanes(mask, value, T{0}, [](T sum, T other, int) { return sum + other; });
}

// Arithmetic

template <class A, class B>
std::common_type_t<A, B> min(A a, B b) {
    using T = std::common_type_t<A, B>;
    if constexpr (std::is_floating_point_v<T>) return fmin(T(a), T(b));
    else return T(a) < T(b) ? T(a) : T(b);
}

template <class A, class B>
std::common_type_t<A, B> max(A a, B b) {
    using T = std::common_type_t<A, B>;
    if constexpr (std::is_floating_point_v<T>) return fmax(T(a), T(b));
    else return T(a) < T(b) ? T(b) : T(a);
}

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __popcll(unsigned long long bits) { return std::popcount(bits); }
inline int __clz(unsigned bits) { return std::countl_zero(bits); }
inline int __clzll(unsigned long long bits) { return std::countl_zero(bits); }
inline int __ffs(unsigned bits) { return bits == 0 ? 0 : std::countr_zero(bits) + 1; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return static_cast<unsigned __int128>(a) * b >> 64;
}

inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline long long __double_as_longlong(double value) { return std::bit_cast<long long>(value); }
inline double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }

inline int __float2int_rn(float value) {
    using Limits = std::numeric_limits<int>;
    if (isnan(value)) return 0;
    return static_cast<int>(fmin(fmax(rint(double{value}), Limits::min()), Limits::max()));
}

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __fdividef(float a, float b) { return a / b; }
#define __fmaf_rn fmaf
#define __expf expf
#define __logf logf
#define rsqrtf(value) (1.0f / sqrtf(value))

// Memory

template <class T>
T __ldg(const T* pointer) {
    return *pointer;
}

template <class T>
T __ldcg(const T* pointer) {
    return *pointer;
}

// Other threads get a turn first, so that loops of atomics meet contention.
template <class T, class Update>
TENON_UNCHECKED T update_atomically(T* pointer, Update update) {
    emulator::yield();
    emulator::check_alignment(pointer, sizeof(T));
    emulator::check_access(pointer, sizeof(T), emulator::Access::atomic);
    const T old = *pointer;
    *pointer = update(old);
    return old;
}

#define TENON_ATOMIC(name, result)                                             \
    template <class T>                                                         \
    T name(T* pointer, std::type_identity_t<T> value) {                        \
        return update_atomically(pointer, [=]([[maybe_unused]] T old) -> T { return result; }); \
    }

TENON_ATOMIC(atomicAdd, old + value)
TENON_ATOMIC(atomicSub, old - value)
TENON_ATOMIC(atomicExch, value)
TENON_ATOMIC(atomicMin, min(old, value))
TENON_ATOMIC(atomicMax, max(old, value))
TENON_ATOMIC(atomicAnd, old & value)
TENON_ATOMIC(atomicOr, old | value)
TENON_ATOMIC(atomicXor, old ^ value)
TENON_ATOMIC(atomicInc, old >= value ? 0 : old + 1)

template <class T>
T atomicCAS(T* pointer, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
    return update_atomically(pointer, [=](T old) { return old == expected ? value : old; });
}
