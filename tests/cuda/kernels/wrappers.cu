// Runs each wrapper of ptx.cuh and each family of built-in functions. The tests hold the results to
// numpy's, so a GPU that passes them agrees with the emulator's twins.
#include "probe.cuh"

TENON_KERNEL(widen_halves, Probe, 256) {
    for (int64_t i = first_item(); i < p.count; i += item_step()) {
        const uint16_t bits = static_cast<const uint16_t*>(p.in)[i];
        static_cast<float2*>(p.out)[i] = {to_float(Half{bits}), to_float(BFloat16{bits})};
    }
}

TENON_KERNEL(narrow_floats, Probe, 256) {
    for (int64_t i = first_item(); i < p.count; i += item_step()) {
        const float value = static_cast<const float*>(p.in)[i];
        static_cast<ushort2*>(p.out)[i] = {to_half(value).bits, to_bfloat16(value).bits};
    }
}

// Writes a row of `count` threads' results for each operation.
struct Rows {
    uint32_t* next;
    int64_t count;

    __device__ explicit Rows(const Probe& p)
        : next(static_cast<uint32_t*>(p.out) + threadIdx.x), count(p.count) {}

    __device__ void add(uint32_t value) {
        *next = value;
        next += count;
    }
};

TENON_KERNEL(warp_operations, Probe, 64) {
    const uint32_t value = static_cast<const uint32_t*>(p.in)[threadIdx.x];
    Rows rows(p);
    rows.add(lane_index());
    rows.add(__shfl_sync(FULL_WARP, value, 11, 8));
    rows.add(__shfl_up_sync(FULL_WARP, value, 3, 16));
    rows.add(__shfl_down_sync(FULL_WARP, value, 3, 16));
    rows.add(__shfl_xor_sync(FULL_WARP, value, 5));
    rows.add(__ballot_sync(FULL_WARP, value & 1));
    rows.add(__any_sync(FULL_WARP, threadIdx.x == 40));
    rows.add(__all_sync(FULL_WARP, threadIdx.x != 40));
    rows.add(__match_any_sync(FULL_WARP, value & 3));
    rows.add(__reduce_add_sync(lane_index() < 16 ? 0xffff : 0xffff0000, value));
    rows.add(__syncthreads_count(value & 1));
}

TENON_KERNEL(bit_operations, Probe, 64) {
    const uint32_t value = static_cast<const uint32_t*>(p.in)[threadIdx.x];
    Rows rows(p);
    rows.add(__popc(value));
    rows.add(__clz(value));
    rows.add(__ffs(value));
    rows.add(__umulhi(value, 0x9e3779b9));
    rows.add(__float2int_rn(static_cast<float>(static_cast<int>(value)) * 2.5f));
}

// `out` starts as zeros, but for the minimum.
TENON_KERNEL(atomics, Probe, 64) {
    const uint32_t value = static_cast<const uint32_t*>(p.in)[first_item()];
    auto* out = static_cast<uint32_t*>(p.out);
    atomicAdd(out + 0, value);
    atomicMin(out + 1, value);
    atomicMax(out + 2, value);
    atomicXor(out + 3, value);
    for (uint32_t seen = 0, found; (found = atomicCAS(out + 4, seen, seen + value)) != seen;) {
        seen = found;
    }
}

// Reverses `count` words through dynamic shared memory, and then writes the offset of the last.
TENON_KERNEL(reverse_in_shared, Probe, 128) {
    uint32_t *words = dynamic_shared<uint32_t>(), *out = static_cast<uint32_t*>(p.out);
    for (int64_t i = first_item(); i < p.count; i += item_step()) {
        words[i] = static_cast<const uint32_t*>(p.in)[i];
    }
    __syncthreads();
    for (int64_t i = first_item(); i < p.count; i += item_step()) out[i] = words[p.count - 1 - i];
    if (threadIdx.x == 0)
        out[p.count] = shared_address(words + p.count - 1) - shared_address(words);
}

// Blocks take tickets, and in that order each folds its ticket into out[2].
TENON_KERNEL(take_turns, Probe, 1) {
    auto* out = static_cast<uint32_t*>(p.out);
    const uint32_t ticket = atomicAdd(out, 1u);
    while (load_acquire(out + 1) != ticket) nap();
    out[2] = out[2] * 31 + ticket;
    store_release(out + 1, ticket + 1);
}
