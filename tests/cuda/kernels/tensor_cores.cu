// Runs each wrapper of tensor_core.cuh in one warp, on words that the test lays out.
#include "probe.cuh"
#include "tensor_core.cuh"

// Each lane has ten words: four of A, two of B, and four sums. `count` picks the type.
TENON_KERNEL(multiply_fragments, Probe, WARP_SIZE) {
    const uint32_t* in = static_cast<const uint32_t*>(p.in) + threadIdx.x * 10;
    const uint32_t a[4] = {in[0], in[1], in[2], in[3]};
    float reals[4];
    int32_t integers[4];
    for (int i = 0; i < 4; ++i) {
        reals[i] = __uint_as_float(in[6 + i]);
        integers[i] = static_cast<int32_t>(in[6 + i]);
    }
    if (p.count == 0) mma_f16(reals, a, in[4], in[5]);
    if (p.count == 1) mma_bf16(reals, a, in[4], in[5]);
    if (p.count == 2) mma_tf32(reals, a, in[4], in[5]);
    if (p.count == 3) mma_i8(integers, a, in[4], in[5]);
    for (int i = 0; i < 4; ++i) {
        static_cast<uint32_t*>(p.out)[threadIdx.x * 4 + i] =
            p.count == 3 ? integers[i] : __float_as_uint(reals[i]);
    }
}

// Lane i points at chunk `i * count % 32`. It writes its plain words, and then its transposed ones.
TENON_KERNEL(load_fragments, Probe, WARP_SIZE) {
    __shared__ uint4 chunks[WARP_SIZE];
    chunks[threadIdx.x] = static_cast<const uint4*>(p.in)[threadIdx.x];
    __syncthreads();
    uint32_t words[2][4];
    load_matrices(words[0], chunks + threadIdx.x * p.count % WARP_SIZE);
    load_matrices_transposed(words[1], chunks + threadIdx.x * p.count % WARP_SIZE);
    for (int i = 0; i < 8; ++i) {
        static_cast<uint32_t*>(p.out)[threadIdx.x * 8 + i] = words[i / 4][i % 4];
    }
}

// Two groups of copies over what `out` held. Bit 0 of a lane says whether it reads, and bit 1
// whether it copies at all. A lane that does not read has no valid address.
TENON_KERNEL(copy_chunks, Probe, WARP_SIZE) {
    __shared__ uint4 chunks[2][WARP_SIZE];
    uint4* out = static_cast<uint4*>(p.out) + threadIdx.x;
    const uint4* in = static_cast<const uint4*>(p.in) + threadIdx.x;
    const bool is_read = threadIdx.x & 1, is_wanted = threadIdx.x & 2;
    for (int group = 0; group < 2; ++group) chunks[group][threadIdx.x] = out[group * WARP_SIZE];
    __syncthreads();
    for (int group = 0; group < 2; ++group) {
        const uint4* source = in + (is_read ? group * WARP_SIZE : 0xffffff00);
        copy_async(&chunks[group][threadIdx.x], source, is_read, is_wanted);
        commit_copies();
    }
    wait_for_copies<1>();
    out[0] = chunks[0][threadIdx.x];
    wait_for_copies<0>();
    out[WARP_SIZE] = chunks[1][threadIdx.x];
}

TENON_KERNEL(round_floats, Probe, WARP_SIZE) {
    for (int64_t i = first_item(); i < p.count; i += item_step()) {
        static_cast<uint32_t*>(p.out)[i] = round_to_tf32(static_cast<const uint32_t*>(p.in)[i]);
    }
}
