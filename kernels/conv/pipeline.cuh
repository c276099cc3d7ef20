// A ring of stages in shared memory: one is multiplied while the others are being fetched.
#pragma once

#include "panels.cuh"

template <class Walk>
struct Pipeline {
    using A = typename Walk::A;
    using B = typename Walk::B;
    static constexpr uint32_t SLOT_BYTES = A::BYTES + B::BYTES,
                              LAST_SLOT = (CONV_STAGES - 1) * SLOT_BYTES;

    char* ring;
    Walk walk;
    int32_t unfetched;
    uint32_t reading = 0, writing = 0;

    // Returns once the first stage can be read. The walk borrows the slot that is filled last.
    __device__ Pipeline(const ConvProduct& product, Place place, char* ring)
        : ring(ring), walk(product, place, ring + LAST_SLOT), unfetched(place.stages) {
#pragma unroll 1
        for (; writing < LAST_SLOT; writing += SLOT_BYTES) {
            fetch_a();
            fetch_b();
        }
        wait();
    }

    __device__ const char* a() const { return ring + reading; }
    __device__ const char* b() const { return ring + reading + A::BYTES; }

    // Each stage calls these three in order. The first two are apart so as to spread the copies.
    __device__ void fetch_a() { walk.fetch_a({ring + writing, unfetched > 0}); }

    __device__ void fetch_b() {
        walk.fetch_b({ring + writing + A::BYTES, unfetched > 0});
        unfetched -= 1;
        // An empty group keeps the count that `wait` relies on.
        commit_copies();
    }

    // The thread must have read all that it needs of the stage, which is now to be overwritten.
    __device__ void next_stage() {
        wait();
        writing = reading;
        reading = reading == LAST_SLOT ? 0 : reading + SLOT_BYTES;
    }

    __device__ static void wait() {
        wait_for_copies<CONV_STAGES - 2>();
        __syncthreads();
    }
};

// Four warps share a block's tile, two by two.
template <class A, class B>
struct WarpTile {
    static constexpr uint32_t ROWS = A::WIDTH / 2, COLUMNS = B::WIDTH / 2;

    __device__ static uint32_t first_row() { return threadIdx.x / 64 * ROWS; }
    __device__ static uint32_t first_column() { return threadIdx.x / 32 % 2 * COLUMNS; }
};

// The PTX manual's groupID and threadID_in_group.
__device__ __forceinline__ uint32_t lane_group() {
    return threadIdx.x % 32 / 4;
}

__device__ __forceinline__ uint32_t lane_in_group() {
    return threadIdx.x % 4;
}

// Sums from one row of a tile in shared memory to the next. The extra 8 spread a warp's stores
// over the banks.
template <uint32_t COLUMNS>
constexpr uint32_t SUM_PITCH = COLUMNS + 8;
