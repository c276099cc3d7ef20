// The instructions of sm_80 that a matrix product needs: cp.async, ldmatrix and mma.sync.
// The emulator has a twin of this header, and the probe kernel compares the two.
#pragma once

#include "ptx.cuh"

#ifdef TENON_EMULATED
#include <twins/tensor_core.cuh>
#else

// Starts to copy 16 aligned bytes to shared memory, if `is_wanted`. Unless `is_read`, they are
// zeros, and `source` may be any address. With no branch here, copies can be scheduled among other
// work.
__device__ __forceinline__ void copy_async(void* target, const void* source, bool is_read,
                                           bool is_wanted) {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %3, 0;"
        " @p cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2; }"
        :
        : "r"(shared_address(target)), "l"(source), "r"(is_read ? 16 : 0),
          "r"(static_cast<uint32_t>(is_wanted)));
}

// Makes a group of the copies that this thread has started since its last group.
__device__ __forceinline__ void commit_copies() {
    asm volatile("cp.async.commit_group;");
}

// Waits for all of this thread's groups but the latest `PENDING`.
template <int PENDING>
__device__ __forceinline__ void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Loads four matrices of 8 x 8 halves from shared memory. Lane 8m + r points at row r of matrix m.
// Lane 4g + t gets word t of row g of each.
__device__ __forceinline__ void load_matrices(uint32_t (&words)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
}

// The same, but lane 4g + t gets half g of rows 2t and 2t + 1.
__device__ __forceinline__ void load_matrices_transposed(uint32_t (&words)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
}

// Rounds a float's bits to tf32, to nearest with ties away from zero.
__device__ __forceinline__ uint32_t round_to_tf32(uint32_t bits) {
    uint32_t rounded;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
    return rounded;
}

// Each of these adds to 16 x 8 sums the product of 16 rows of A and 8 columns of B, 32 bytes deep.
// Lane 4g + t holds word t of:
//   a[0], a[1]  the first 16 bytes of rows g and g + 8     b0  the first 16 bytes of column g
//   a[2], a[3]  their last 16 bytes                        b1  its last 16 bytes
// and its sums are columns 2t and 2t + 1 of row g, and then of row g + 8.
#define TENON_MMA(name, Sum, kind, variant)                                                  \
    __device__ __forceinline__ void name(Sum(&sums)[4], const uint32_t (&a)[4], uint32_t b0, \
                                         uint32_t b1) {                                      \
        asm volatile("mma.sync.aligned." variant                                             \
                     " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                \
                     : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3])            \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));        \
    }

TENON_MMA(mma_f16, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
TENON_MMA(mma_bf16, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
TENON_MMA(mma_tf32, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
TENON_MMA(mma_i8, int32_t, "+r", "m16n8k32.row.col.s32.s8.s8.s32")

#undef TENON_MMA

#endif
