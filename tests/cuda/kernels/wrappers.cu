// Runs each wrapper of ptx.cuh and each built-in function that has a twin. The tests hold the
// results to numpy's, so a GPU that passes them agrees with the emulator's twins.
#include "probe.cuh"

TENON_KERNEL(widen_halves, Probe, 256) {
    for (int64_t i = first_item(); i < p.count; i += item_step()) {
        const uint16_t bits = static_cast<const uint16_t*>(p.in)[i];
        static_cast<float*>(p.out)[2 * i] = to_float(Half{bits});
        static_cast<float*>(p.out)[2 * i + 1] = to_float(BFloat16{bits});
    }
}

TENON_KERNEL(narrow_floats, Probe, 256) {
    for (int64_t i = first_item(); i < p.count; i += item_step()) {
        const float value = static_cast<const float*>(p.in)[i];
        static_cast<Half*>(p.out)[2 * i] = to_half(value);
        static_cast<BFloat16*>(p.out)[2 * i + 1] = to_bfloat16(value);
    }
}

// Writes a row of `count` threads' results for each operation.
struct Rows {
    uint64_t* next;
    int64_t count;

    __device__ explicit Rows(const Probe& p)
        : next(static_cast<uint64_t*>(p.out) + threadIdx.x), count(p.count) {}

    __device__ void add(uint64_t value) {
        *next = value;
        next += count;
    }
};

TENON_KERNEL(warp_operations, Probe, 64) {
    const uint64_t value = __ldg(static_cast<const uint64_t*>(p.in) + threadIdx.x);
    Rows rows(p);
    rows.add(lane_index());
    rows.add(__shfl_sync(FULL_WARP, value, 11, 8));
    rows.add(__shfl_up_sync(FULL_WARP, value, 3, 16));
    rows.add(__shfl_xor_sync(FULL_WARP, value, 5));
}

// A fused multiply-add would give the last another value.
TENON_KERNEL(arithmetic, Probe, 64) {
    const uint64_t value = static_cast<const uint64_t*>(p.in)[threadIdx.x];
    const auto low = static_cast<uint32_t>(value);
    const auto square = __dmul_rn(low, low);
    Rows rows(p);
    rows.add(__umulhi(low, 0x9e3779b9));
    rows.add(__umul64hi(value, 0x9e3779b97f4a7c15));
    rows.add(min(value, uint64_t{1} << 40));
    rows.add(max(static_cast<int64_t>(value), int64_t{0}));
    rows.add(__float_as_uint(-__uint_as_float(low >> 2)));
    rows.add(static_cast<int64_t>(__dadd_rn(square, -static_cast<double>(uint64_t{low} * low))));
}

// `out` starts as zeros, but for the minimum.
TENON_KERNEL(atomics, Probe, 64) {
    using Word = unsigned long long;
    const Word value = static_cast<const Word*>(p.in)[first_item()];
    auto* out = static_cast<Word*>(p.out);
    atomicMin(out + 0, value);
    atomicMax(out + 1, value);
    for (Word seen = 0, found; (found = atomicCAS(out + 2, seen, seen + value)) != seen;) {
        seen = found;
    }
    // Each value ends up in one of the two.
    atomicAdd(out + 3, atomicExch(out + 4, value));
    atomicAdd(reinterpret_cast<double*>(out + 5), static_cast<double>(value % 256));
    atomicAdd(reinterpret_cast<float*>(out + 6), static_cast<float>(value % 256));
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
