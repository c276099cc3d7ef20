// A CUTLASS problem with small integers in its tensors, and its answer from plain loops.

#ifndef TENON_TESTS_CUTLASS_CASE_HPP
#define TENON_TESTS_CUTLASS_CASE_HPP

#include <tenon/compat/cutlass.hpp>
#include <vector>

#include "compat.hpp"

using cutlass::Status;
using cutlass::conv::Conv2dProblemSize;
using cutlass::conv::IteratorAlgorithm;
using cutlass::conv::Mode;
using cutlass::conv::Operator;
using cutlass::conv::SplitKMode;
using cutlass::conv::StrideSupport;
using tenon::compat::ImplicitGemm;

#define SUCCEEDS(call) CHECK((call) == Status::kSuccess)

static inline int small_at(int64_t index, int tensor) {
    return static_cast<int>((index * index / 3 + index * tensor) % 5) - 2;
}

// The sums of an operator whose A and B are tensors 1 and 2.
static inline std::vector<int> plain_sums(Operator op, const Conv2dProblemSize &size) {
    const auto [N, H, W, C, P, Q, K, R, S, pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w,
                mode, slices, groups] = size;
    const int each = C / groups, counts[] = {N * P * Q * K, N * H * W * C, K * R * S * each};
    std::vector<int> sums(static_cast<size_t>(counts[static_cast<int>(op)]));
    for (int y = 0; y < N * P * Q * K; y++) {
        const int k = y % K, q = y / K % Q, p = y / (K * Q) % P, n = y / (K * Q * P);
        for (int tap = 0; tap < R * S * each; tap++) {
            int r = tap / (S * each), s = tap / each % S;
            if (mode == Mode::kConvolution) r = R - 1 - r, s = S - 1 - s;
            const int h = p * stride_h - pad_h + r * dilation_h;
            const int v = q * stride_w - pad_w + s * dilation_w;
            if (h < 0 || h >= H || v < 0 || v >= W) continue;
            const int x = ((n * H + h) * W + v) * C + k / (K / groups) * each + tap % each;
            const int w = k * R * S * each + tap;
            if (op == Operator::kFprop) sums.data()[y] += small_at(x, 1) * small_at(w, 2);
            if (op == Operator::kDgrad) sums.data()[x] += small_at(y, 1) * small_at(w, 2);
            if (op == Operator::kWgrad) sums.data()[w] += small_at(y, 1) * small_at(x, 2);
        }
    }
    return sums;
}

template <class T>
std::vector<T> smalls(int64_t count, int tensor) {
    std::vector<T> values(static_cast<size_t>(count));
    for (int64_t i = 0; i < count; i++) values.data()[i] = T(small_at(i, tensor));
    return values;
}

// Its D is to be 2 * sums - 3 * C.
template <class Conv>
struct Case {
    static constexpr Operator op = Conv::kConvolutionalOperator;

    explicit Case(const Conv2dProblemSize &p, SplitKMode mode = SplitKMode::kSerial)
        : a(smalls<typename Conv::ElementA>(implicit_gemm_tensor_a_size(op, p), 1)),
          b(smalls<typename Conv::ElementB>(implicit_gemm_tensor_b_size(op, p), 2)),
          c(smalls<typename Conv::ElementC>(implicit_gemm_tensor_c_size(op, p), 3)),
          d(c),
          arguments{p,
                    {a.data(), Conv::LayoutA::packed(implicit_gemm_tensor_a_extent(op, p))},
                    {b.data(), Conv::LayoutB::packed(implicit_gemm_tensor_b_extent(op, p))},
                    {c.data(), Conv::LayoutC::packed(implicit_gemm_tensor_c_extent(op, p))},
                    {d.data(), Conv::LayoutC::packed(implicit_gemm_tensor_c_extent(op, p))},
                    {2, -3},
                    mode} {}

    bool is_right() const {
        const std::vector<int> sums = plain_sums(op, arguments.problem_size);
        bool is_equal = sums.size() == d.size();
        for (size_t i = 0; is_equal && i < d.size(); i++) {
            is_equal = double(d[i]) == 2 * sums[i] - 3 * small_at(static_cast<int64_t>(i), 3);
        }
        return is_equal;
    }

    std::vector<typename Conv::ElementA> a;
    std::vector<typename Conv::ElementB> b;
    std::vector<typename Conv::ElementC> c, d;
    typename Conv::Arguments arguments;
};

// No two of its sizes are alike, so that none can stand in for another.
static inline Conv2dProblemSize awkward(Mode mode = Mode::kCrossCorrelation, int slices = 1) {
    return {{2, 7, 9, 8}, {6, 3, 2, 8}, {1, 0, 2, 0}, {2, 1}, {1, 3}, mode, slices};
}

#endif
