// The keywords, types and functions that NVRTC has built in, as far as the kernels use them.
#pragma once

#include <math.h>

#include <bit>
#include <thread.hpp>

#define __device__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time. No variable can fill 64 KB, so a gap follows each.
#define __shared__ static __align__(65536)

#define threadIdx (emulator::thread_index())
#define blockIdx (emulator::block_index())
#define blockDim (emulator::block_size())
#define gridDim (emulator::grid_size())

template <class T>
struct alignas(4 * sizeof(T)) Vector4 {
    T x, y, z, w;
};

using uint4 = Vector4<unsigned>;
using float4 = Vector4<float>;

// Barriers

inline void __syncthreads(int line = __builtin_LINE()) { emulator::block_barrier(line); }
inline void __syncwarp(unsigned mask = ~0u) { emulator::warp_barrier(mask); }

// Shuffles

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
T __shfl_xor_sync(unsigned mask, T value, int flips, int width = 32) {
    const int lane = emulator::lane(), source = lane ^ (flips & 31);
    return emulator::exchange(mask, value)[source > (lane | (width - 1)) ? lane : source];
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

inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return static_cast<unsigned __int128>(a) * b >> 64;
}

inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }

// Memory

template <class T>
T __ldg(const T* pointer) {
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
TENON_ATOMIC(atomicExch, value)
TENON_ATOMIC(atomicMin, min(old, value))
TENON_ATOMIC(atomicMax, max(old, value))

template <class T>
T atomicCAS(T* pointer, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
    return update_atomically(pointer, [=](T old) { return old == expected ? value : old; });
}
