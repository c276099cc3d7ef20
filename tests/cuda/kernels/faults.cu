// Kernels with one planted bug each, which the emulator must find. They never run on a GPU.
#include "probe.cuh"

__device__ inline int* words(const Probe& p) {
    return static_cast<int*>(p.out);
}

// It is a bug or not, according to its arguments.
TENON_KERNEL(write_at, Probe, 64) { words(p)[p.count] = 1; }

TENON_KERNEL(misaligned_vector, Probe, 64) {
    *reinterpret_cast<uint4*>(words(p) + 1) = {1, 2, 3, 4};
}

template <int SIZE>
__device__ int pass_on(int value, int64_t distance, bool waits) {
    __shared__ int slots[SIZE];
    slots[threadIdx.x] = value;
    if (waits) __syncthreads();
    return slots[threadIdx.x ^ distance];
}

TENON_KERNEL(past_static_shared, Probe, 64) { words(p)[threadIdx.x] = pass_on<64>(1, 64, true); }
TENON_KERNEL(missing_barrier, Probe, 64) { words(p)[threadIdx.x] = pass_on<64>(1, 32, false); }
TENON_KERNEL(missing_warp_barrier, Probe, 64) { words(p)[threadIdx.x] = pass_on<64>(1, 1, false); }

TENON_KERNEL(overwrite_while_read, Probe, 64) {
    words(p)[threadIdx.x] = pass_on<64>(pass_on<64>(1, 32, true), 32, true);
}

TENON_KERNEL(past_dynamic_shared, Probe, 64) { dynamic_shared<int>()[threadIdx.x] = 1; }

TENON_KERNEL(divergent_barriers, Probe, 64) {
    if (threadIdx.x < 32) {
        __syncthreads();
    } else {
        __syncthreads();
    }
}

TENON_KERNEL(divergent_shuffle, Probe, 64) {
    if (threadIdx.x == 0) words(p)[0] = __shfl_sync(FULL_WARP, 1, 0);
    __syncthreads();
}

TENON_KERNEL(read_unwritten_shared, Probe, 64) {
    words(p)[threadIdx.x] = dynamic_shared<int>()[0];
}
