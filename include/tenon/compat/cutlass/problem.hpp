// A convolution's enums and sizes. Part of cutlass.hpp.

#ifndef TENON_COMPAT_CUTLASS_PROBLEM_HPP
#define TENON_COMPAT_CUTLASS_PROBLEM_HPP

#include <climits>
#include <cstdint>

#include "coords.hpp"

namespace tenon::compat::cutlass::conv {

enum class Operator { kFprop, kDgrad, kWgrad };
enum class Mode { kCrossCorrelation, kConvolution };
enum class StrideSupport { kStrided, kUnity };
enum class SplitKMode { kNone, kSerial, kParallel };

enum class IteratorAlgorithm {
    /// Not one of CUTLASS's: whichever is expected to be the fastest, but never Winograd.
    kAuto = -1,
    kAnalytic,
    kOptimized,
    kFixedChannels,
    kFewChannels,
};

/// Setting a field never changes another, and nothing is checked until the problem is used.
struct Conv2dProblemSize {
    int N = 0, H = 0, W = 0, C = 0, P = 0, Q = 0, K = 0, R = 0, S = 0;
    int pad_h = 0, pad_w = 0, stride_h = 1, stride_w = 1, dilation_h = 1, dilation_w = 1;
    Mode mode = Mode::kConvolution;
    int split_k_slices = 1, groups = 1;

    Conv2dProblemSize() = default;

    /// The padding is half the filter's size.
    Conv2dProblemSize(int n, int h, int w, int c, int p, int q, int k, int r, int s, Mode flip)
        : Conv2dProblemSize({n, h, w, c}, {k, r, s, c}, {n, p, q, k}, flip) {}

    /// Here K, R and S come before P and Q.
    Conv2dProblemSize(int n, int h, int w, int c, int k, int r, int s, int p, int q, int pad_rows,
                      int pad_columns, int stride_rows, int stride_columns, int dilation_rows,
                      int dilation_columns, Mode flip, int slices = 1, int group_count = 1)
        : N(n), H(h), W(w), C(c), P(p), Q(q), K(k), R(r), S(s),
          pad_h(pad_rows), pad_w(pad_columns), stride_h(stride_rows), stride_w(stride_columns),
          dilation_h(dilation_rows), dilation_w(dilation_columns),
          mode(flip), split_k_slices(slices), groups(group_count) {}

    /// pad_h and pad_w are elements 0 and 2 of `pads`. The filter's channels are not read.
    Conv2dProblemSize(Tensor4DCoord input, Tensor4DCoord filter, Tensor4DCoord pads,
                      MatrixCoord strides, MatrixCoord dilations, Tensor4DCoord output,
                      Mode flip = Mode::kCrossCorrelation, int slices = 1, int group_count = 1)
        : Conv2dProblemSize(input.n(), input.h(), input.w(), input.c(), filter.n(), filter.h(),
                            filter.w(), output.h(), output.w(), pads[0], pads[2], strides.row(),
                            strides.column(), dilations.row(), dilations.column(), flip, slices,
                            group_count) {}

    /// P is (H + 2 pad_h - R dilation_h) / stride_h + 1, which with dilation can be less than
    /// PyTorch's, and Q is alike.
    Conv2dProblemSize(Tensor4DCoord input, Tensor4DCoord filter, Tensor4DCoord pads,
                      MatrixCoord strides, MatrixCoord dilations,
                      Mode flip = Mode::kCrossCorrelation, int slices = 1, int group_count = 1)
        : Conv2dProblemSize(input, filter, pads, strides, dilations, Tensor4DCoord(), flip, slices,
                            group_count) {
        P = steps(H + 2 * int64_t{pad_h} - int64_t{R} * dilation_h, stride_h);
        Q = steps(W + 2 * int64_t{pad_w} - int64_t{S} * dilation_w, stride_w);
    }

    /// The padding is half the filter's size.
    Conv2dProblemSize(Tensor4DCoord input, Tensor4DCoord filter, Tensor4DCoord output,
                      Mode flip = Mode::kCrossCorrelation, int slices = 1, int group_count = 1)
        : Conv2dProblemSize(input, filter, {filter.h() / 2, 0, filter.w() / 2, 0}, {1, 1}, {1, 1},
                            output, flip, slices, group_count) {}

    /// A copy with another mode.
    Conv2dProblemSize reset_mode(Mode flip) const {
        Conv2dProblemSize changed = *this;
        changed.mode = flip;
        return changed;
    }

    /// A copy with another number of slices.
    Conv2dProblemSize reset_split_k_slices(int slices) const {
        Conv2dProblemSize changed = *this;
        changed.split_k_slices = slices;
        return changed;
    }

    Tensor4DCoord activation_extent() const { return {N, H, W, C}; }
    Tensor4DCoord filter_extent() const { return {K, R, S, groups > 0 ? C / groups : 0}; }
    Tensor4DCoord output_extent() const { return {N, P, Q, K}; }

    int64_t activation_size() const { return activation_extent().product(); }
    int64_t filter_size() const { return filter_extent().product(); }
    int64_t output_size() const { return output_extent().product(); }

    Tensor4DCoord padding() const { return {pad_h, pad_h, pad_w, pad_w}; }
    MatrixCoord stride() const { return {stride_h, stride_w}; }
    MatrixCoord dilation() const { return {dilation_h, dilation_w}; }

    /// As in CUTLASS, the mode, the slices and the groups do not count.
    bool operator==(const Conv2dProblemSize &other) const {
        return activation_extent() == other.activation_extent() && R == other.R && S == other.S &&
               output_extent() == other.output_extent() && padding() == other.padding() &&
               stride() == other.stride() && dilation() == other.dilation();
    }
    bool operator!=(const Conv2dProblemSize &other) const { return !(*this == other); }

private:
    /// Where there is no answer it gives 0, which every run refuses.
    static int steps(int64_t room, int step) {
        const int64_t count = step == 0 ? 0 : room / step + 1;
        return count < INT_MIN || count > INT_MAX ? 0 : static_cast<int>(count);
    }
};

/// The M, N and K of an operator's matrix product. As in CUTLASS, only fprop's depend on groups.
inline gemm::GemmCoord implicit_gemm_problem_size(Operator op, const Conv2dProblemSize &p) {
    using internal::product;
    const int64_t outputs = product({p.N, p.P, p.Q}), taps = product({p.R, p.S});
    if (op == Operator::kFprop) return {outputs, p.K, product({taps, p.filter_extent().c()})};
    if (op == Operator::kDgrad) return {product({p.N, p.H, p.W}), p.C, product({taps, p.K})};
    return {p.K, product({taps, p.C}), outputs};
}

inline Tensor4DCoord implicit_gemm_tensor_a_extent(Operator op, const Conv2dProblemSize &p) {
    return op == Operator::kFprop ? p.activation_extent() : p.output_extent();
}

inline Tensor4DCoord implicit_gemm_tensor_b_extent(Operator op, const Conv2dProblemSize &p) {
    return op == Operator::kWgrad ? p.activation_extent() : p.filter_extent();
}

inline Tensor4DCoord implicit_gemm_tensor_c_extent(Operator op, const Conv2dProblemSize &p) {
    if (op == Operator::kFprop) return p.output_extent();
    return op == Operator::kDgrad ? p.activation_extent() : p.filter_extent();
}

inline int64_t implicit_gemm_tensor_a_size(Operator op, const Conv2dProblemSize &p) {
    return implicit_gemm_tensor_a_extent(op, p).product();
}

inline int64_t implicit_gemm_tensor_b_size(Operator op, const Conv2dProblemSize &p) {
    return implicit_gemm_tensor_b_extent(op, p).product();
}

inline int64_t implicit_gemm_tensor_c_size(Operator op, const Conv2dProblemSize &p) {
    return implicit_gemm_tensor_c_extent(op, p).product();
}

}  // namespace tenon::compat::cutlass::conv

#endif  // TENON_COMPAT_CUTLASS_PROBLEM_HPP
