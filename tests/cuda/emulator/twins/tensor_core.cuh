// The host's twins of the wrappers in kernels/tensor_core.cuh.
//
// The layouts are the formulas of the PTX manual's "Matrix Fragments for mma" sections, element by
// element. The kernels rely on a shorter rule in terms of words, so each checks the other.
#pragma once

#include "ptx.cuh"

inline void copy_async(void* target, const void* source, bool is_read, bool is_wanted) {
    if (is_wanted) emulator::copy_async(target, source, 16, is_read ? 16 : 0);
}

using emulator::commit_copies;

template <int PENDING>
void wait_for_copies() {
    emulator::wait_for_copies(PENDING);
}

// Gives each lane's row. A GPU would take longer over a matrix with two rows in the same banks, and
// here that is a fault, since the kernels are meant to have none.
TENON_UNCHECKED inline const uint16_t* const* matrix_rows(const void* row) {
    emulator::check_alignment(row, 16);
    emulator::check_access(emulator::shared_pointer(shared_address(row)), 16,
                           emulator::Access::read);
    const auto rows = emulator::exchange(FULL_WARP, static_cast<const uint16_t*>(row));
    const auto banks = [](const void* start) {
        return reinterpret_cast<uintptr_t>(start) / 16 % 8;
    };
    for (int other = emulator::lane() / 8 * 8; other < emulator::lane(); ++other) {
        if (banks(rows[other]) == banks(row)) emulator::fault("ldmatrix has a bank conflict");
    }
    return rows;
}

TENON_UNCHECKED inline void load_matrices(uint32_t (&words)[4], const void* row) {
    const auto rows = matrix_rows(row);
    const int lane = emulator::lane();
    for (int matrix = 0; matrix < 4; ++matrix) {
        const uint16_t* halves = rows[matrix * 8 + lane / 4] + lane % 4 * 2;
        words[matrix] = halves[0] | uint32_t{halves[1]} << 16;
    }
}

TENON_UNCHECKED inline void load_matrices_transposed(uint32_t (&words)[4], const void* row) {
    const auto rows = matrix_rows(row);
    const int lane = emulator::lane();
    for (int matrix = 0; matrix < 4; ++matrix) {
        const auto pair = rows + matrix * 8 + lane % 4 * 2;
        words[matrix] = pair[0][lane / 4] | uint32_t{pair[1][lane / 4]} << 16;
    }
}

inline uint32_t round_to_tf32(uint32_t bits) {
    return (isfinite(__uint_as_float(bits)) ? bits + 0x1000 : bits) & 0xffffe000;
}

namespace fragments {

struct Position {
    int row, column;
};

// Each layout places element `i` of a lane, where `g` is its groupID and `t` its threadID_in_group.
struct M16N8K8 {
    static constexpr int DEPTH = 8;

    static constexpr Position a(int g, int t, int i) {
        return {i == 0 || i == 2 ? g : g + 8, i == 0 || i == 1 ? t : t + 4};
    }

    static constexpr Position b(int g, int t, int i) { return {i == 0 ? t : t + 4, g}; }
};

struct M16N8K16 {
    static constexpr int DEPTH = 16;

    static constexpr Position a(int g, int t, int i) {
        return {i < 2 || (4 <= i && i < 6) ? g : g + 8, t * 2 + (i & 1) + (i < 4 ? 0 : 8)};
    }

    static constexpr Position b(int g, int t, int i) {
        return {t * 2 + (i & 1) + (i < 2 ? 0 : 8), g};
    }
};

struct M16N8K32 {
    static constexpr int DEPTH = 32;

    static constexpr Position a(int g, int t, int i) {
        return {i < 4 || (8 <= i && i < 12) ? g : g + 8, t * 4 + (i & 3) + (i < 8 ? 0 : 16)};
    }

    static constexpr Position b(int g, int t, int i) {
        return {t * 4 + (i & 3) + (i < 4 ? 0 : 16), g};
    }
};

constexpr Position sum(int g, int t, int i) {
    return {i < 2 ? g : g + 8, t * 2 + (i & 1)};
}

// Where each element of A and B is, once every lane's elements of A and then of B are in one array.
template <class Layout>
struct Indices {
    static constexpr int OF_A = Layout::DEPTH / 2, PER_LANE = OF_A + Layout::DEPTH / 4;
    short a[16][Layout::DEPTH] = {}, b[8][Layout::DEPTH] = {};

    constexpr Indices() {
        for (short index = 0; index < 32 * PER_LANE; ++index) {
            const int lane = index / PER_LANE, i = index % PER_LANE;
            if (i < OF_A) {
                const Position at = Layout::a(lane >> 2, lane % 4, i);
                a[at.row][at.column] = index;
            } else {
                const Position at = Layout::b(lane >> 2, lane % 4, i - OF_A);
                b[at.column][at.row] = index;
            }
        }
    }
};

// `widen` takes an element from the low bits of a word. Sums round as IEEE's do, where a GPU's are
// cut short, so the two agree only on sums that are exact.
template <class Layout, auto widen, class Sum>
TENON_UNCHECKED __noinline__ void mma(Sum (&sums)[4], const uint32_t (&a)[4], uint32_t b0,
                                      uint32_t b1) {
    static constexpr Indices<Layout> indices;
    constexpr int PER_WORD = Layout::DEPTH / 8;
    const uint32_t words[6] = {a[0], a[1], a[2], a[3], b0, b1};
    struct {
        Sum at[indices.PER_LANE];
    } own;
    for (int i = 0; i < indices.PER_LANE; ++i) {
        own.at[i] = widen(words[i / PER_WORD] >> i % PER_WORD * (32 / PER_WORD));
    }
    const auto all = reinterpret_cast<const Sum*>(emulator::exchange(FULL_WARP, own));
    for (int i = 0; i < 4; ++i) {
        const Position at = sum(emulator::lane() >> 2, emulator::lane() % 4, i);
        const short *row = indices.a[at.row], *column = indices.b[at.column];
        Sum total = sums[i];
        for (int k = 0; k < Layout::DEPTH; ++k) total += all[row[k]] * all[column[k]];
        sums[i] = total;
    }
}

TENON_UNCHECKED inline float from_f16(uint32_t bits) {
    return to_float(Half{static_cast<uint16_t>(bits)});
}

TENON_UNCHECKED inline float from_bf16(uint32_t bits) {
    return __builtin_bit_cast(float, bits << 16);
}

TENON_UNCHECKED inline float from_tf32(uint32_t bits) {
    return __builtin_bit_cast(float, bits & 0xffffe000);
}

TENON_UNCHECKED inline int32_t from_i8(uint32_t bits) {
    return static_cast<int8_t>(bits);
}

}  // namespace fragments

inline void mma_f16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    fragments::mma<fragments::M16N8K16, fragments::from_f16>(sums, a, b0, b1);
}

inline void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    fragments::mma<fragments::M16N8K16, fragments::from_bf16>(sums, a, b0, b1);
}

inline void mma_tf32(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    fragments::mma<fragments::M16N8K8, fragments::from_tf32>(sums, a, b0, b1);
}

inline void mma_i8(int32_t (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    fragments::mma<fragments::M16N8K32, fragments::from_i8>(sums, a, b0, b1);
}
