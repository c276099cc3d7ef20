// The class that takes the place of CUTLASS's kernel types. Part of cutlass.hpp.

#ifndef TENON_COMPAT_CUTLASS_IMPLICIT_GEMM_HPP
#define TENON_COMPAT_CUTLASS_IMPLICIT_GEMM_HPP

#include <cstdint>
#include <memory>
#include <type_traits>

#include "launch.hpp"
#include "numbers.hpp"
#include "status.hpp"

namespace tenon::compat {

/// Computes D = activation(alpha * conv(A, B) + beta * C) on the device that A is on, as
/// cutlass::conv::device::ImplicitGemmConvolution does. `Input` is the element type of A and B,
/// and `Output` that of C and D. One thread at a time may use an object and its copies.
template <cutlass::conv::Operator Op, class Input, class Output = Input,
          cutlass::conv::IteratorAlgorithm Algorithm = cutlass::conv::IteratorAlgorithm::kAuto,
          cutlass::conv::StrideSupport Strides = cutlass::conv::StrideSupport::kStrided,
          tenon_activation Finish = TENON_ACTIVATION_IDENTITY>
class ImplicitGemm {
    using Status = cutlass::Status;

public:
    using ElementA = Input;
    using ElementB = std::conditional_t<std::is_same_v<Input, uint8_t>, int8_t, Input>;
    using ElementC = Output;
    using ElementAccumulator = std::conditional_t<std::is_integral_v<Input>, int32_t, float>;
    using ElementCompute = float;
    using LayoutA = cutlass::layout::TensorNHWC;
    using LayoutB = LayoutA;
    using LayoutC = LayoutA;

    static constexpr auto kConvolutionalOperator = Op;
    static constexpr auto kIteratorAlgorithm = Algorithm;
    static constexpr auto kStrideSupport = Strides;

    struct EpilogueOutputOp {
        /// With a beta of 0, C is not read.
        struct Params {
            float alpha = 1, beta = 0;

            Params() = default;

            /// It takes numbers of any type, as programs give those of their own epilogue.
            template <class Alpha, class Beta = float,
                      class = std::enable_if_t<std::is_convertible_v<Alpha, float>>>
            Params(Alpha of_sums, Beta of_c = 0)
                : alpha(static_cast<float>(of_sums)), beta(static_cast<float>(of_c)) {}
        };
    };

    struct Arguments {
        using Params = typename EpilogueOutputOp::Params;

        cutlass::conv::Conv2dProblemSize problem_size;
        cutlass::TensorRef<const ElementA> ref_A;
        cutlass::TensorRef<const ElementB> ref_B;
        cutlass::TensorRef<const ElementC> ref_C;
        cutlass::TensorRef<ElementC> ref_D;
        Params output_op;
        cutlass::conv::SplitKMode split_k_mode = cutlass::conv::SplitKMode::kSerial;

        Arguments() = default;
        Arguments(const cutlass::conv::Conv2dProblemSize &size) : problem_size(size) {}

        Arguments(const cutlass::conv::Conv2dProblemSize &size, decltype(ref_A) a,
                  decltype(ref_B) b, decltype(ref_C) c, decltype(ref_D) d, Params factors,
                  cutlass::conv::SplitKMode mode = cutlass::conv::SplitKMode::kSerial)
            : problem_size(size), ref_A(a), ref_B(b), ref_C(c), ref_D(d), output_op(factors),
              split_k_mode(mode) {}
    };

    /// Checks the problem. The pointers may still be null.
    static Status can_implement(const Arguments &arguments) {
        const auto plan = [&] { cutlass::internal::workspace_bytes(request(arguments)); };
        return as_cutlass(cutlass::internal::attempt(plan));
    }

    /// It is 0 without split-K, and for a problem that cannot be run.
    static size_t get_workspace_size(const Arguments &arguments) {
        size_t bytes = 0;
        support::status_of([&] { bytes = cutlass::internal::workspace_bytes(request(arguments)); });
        return bytes;
    }

    /// Plans, and keeps the pointers. It queues nothing, so it has no need of the stream. After a
    /// failure there is nothing to run.
    Status initialize(const Arguments &arguments, void *workspace = nullptr, void * = nullptr) {
        using namespace cutlass::internal;
        launch_.reset();
        const Status status =
            attempt([&] { launch_ = std::make_shared<Launch>(request(arguments), workspace); });
        if (status != Status::kSuccess) return as_cutlass(status);
        const bool is_split = arguments.problem_size.split_k_slices > 1;
        if (workspace || !is_split || launch_->workspace_bytes() == 0) return status;
        launch_.reset();
        return failure(Status::kErrorWorkspaceNull, "the workspace is null, but split-K needs one");
    }

    Status update(const Arguments &arguments, void *workspace = nullptr) {
        return initialize(arguments, workspace);
    }

    /// On a GPU it queues the work in order with a cudaStream_t, and does not wait. On the CPU the
    /// work is done when it returns.
    Status run(void *stream = nullptr) {
        using namespace cutlass::internal;
        if (launch_) return attempt([&] { launch_->run(stream); });
        return failure(Status::kErrorInternal, "there is nothing to run until initialize succeeds");
    }

    Status operator()(void *stream = nullptr) { return run(stream); }

    Status operator()(const Arguments &arguments, void *workspace = nullptr,
                      void *stream = nullptr) {
        const Status status = initialize(arguments, workspace);
        return status == Status::kSuccess ? run(stream) : status;
    }

private:
    static cutlass::internal::Request request(const Arguments &given) {
        const auto operand = [](auto ref) {
            return cutlass::internal::Operand{ref.data(), ref.stride()};
        };
        return {{Op, Algorithm, Strides, Finish, detail::known_dtype<Input>(),
                 detail::known_dtype<Output>(), std::is_same_v<Input, cutlass::tfloat32_t>},
                given.problem_size,
                operand(given.ref_A), operand(given.ref_B), operand(given.ref_C),
                operand(given.ref_D),
                given.output_op.alpha, given.output_op.beta, given.split_k_mode};
    }

    /// To CUTLASS, channels that these two algorithms cannot take make a problem invalid.
    static Status as_cutlass(Status status) {
        const bool limits_channels = Algorithm >= cutlass::conv::IteratorAlgorithm::kFixedChannels;
        const bool is_invalid = limits_channels && status == Status::kErrorNotSupported;
        return is_invalid ? Status::kErrorInvalidProblem : status;
    }

    std::shared_ptr<cutlass::internal::Launch> launch_;
};

}  // namespace tenon::compat

#endif  // TENON_COMPAT_CUTLASS_IMPLICIT_GEMM_HPP
