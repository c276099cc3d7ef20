// CUTLASS's problems as Tenon's plans, whatever their element types. Part of cutlass.hpp.

#ifndef TENON_COMPAT_CUTLASS_LAUNCH_HPP
#define TENON_COMPAT_CUTLASS_LAUNCH_HPP

#include <optional>
#include <string>
#include <vector>

#include "../../conv.hpp"
#include "../notice.hpp"
#include "place.hpp"
#include "problem.hpp"
#include "refs.hpp"

namespace tenon::compat::cutlass::internal {

/// What CUTLASS fixes when it compiles a kernel.
struct Kernel {
    conv::Operator op;
    conv::IteratorAlgorithm algorithm;
    conv::StrideSupport stride_support;
    tenon_activation activation;
    tenon_dtype input_dtype, output_dtype;
    bool allow_tf32;
};

struct Operand {
    const void *data;
    layout::TensorNHWC::Stride strides;
};

/// A kernel with its arguments.
struct Request {
    Kernel kernel;
    conv::Conv2dProblemSize size;
    Operand a, b, c, d;
    float alpha, beta;
    conv::SplitKMode split_k_mode;

    /// Only where CUTLASS's would be used, since other programs may pass any pointer. The rest of
    /// the time Tenon finds its own.
    bool uses_workspace() const {
        return size.split_k_slices > 1 || split_k_mode == conv::SplitKMode::kParallel;
    }
};

inline tenon::conv::Problem problem_of(const conv::Conv2dProblemSize &size) {
    // Tenon would take a size of -1 as a request to work it out.
    if (size.P < 0 || size.Q < 0) {
        support::refuse("P and Q are " + std::to_string(size.P) + " and " + std::to_string(size.Q) +
                        "; expected at least 1");
    }
    tenon::conv::Problem problem;
    problem.batch = size.N;
    problem.height = size.H;
    problem.width = size.W;
    problem.channels = size.C;
    problem.filters = size.K;
    problem.filter_height = size.R;
    problem.filter_width = size.S;
    problem.pad_top = problem.pad_bottom = size.pad_h;
    problem.pad_left = problem.pad_right = size.pad_w;
    problem.stride_height = size.stride_h;
    problem.stride_width = size.stride_w;
    problem.dilation_height = size.dilation_h;
    problem.dilation_width = size.dilation_w;
    problem.groups = size.groups;
    problem.output_height = size.P;
    problem.output_width = size.Q;
    problem.mode = static_cast<tenon_conv_mode>(size.mode);
    return problem;
}

inline tenon::conv::Options options_of(const Request &request) {
    const Kernel &kernel = request.kernel;
    const int slices = request.size.split_k_slices, mode = static_cast<int>(request.split_k_mode);
    if (slices < 1) {
        support::refuse("split_k_slices is " + std::to_string(slices) + "; expected at least 1");
    }
    if (mode < 0) support::refuse("split_k_mode is " + std::to_string(mode) + ", which is no mode");
    // Tenon's enums are in CUTLASS's order, but two of them start with an automatic choice.
    tenon::conv::Options options;
    options.op = static_cast<tenon_conv_operator>(kernel.op);
    options.algorithm = TENON_CONV_ALGORITHM_ANALYTIC + static_cast<int>(kernel.algorithm);
    options.stride_support = static_cast<tenon_conv_stride_support>(kernel.stride_support);
    options.split_k = TENON_CONV_SPLIT_K_NONE + mode;
    options.split_k_slices = static_cast<size_t>(slices);
    options.dtype = kernel.input_dtype;
    options.output_dtype = kernel.output_dtype;
    options.allow_tf32 = kernel.allow_tf32;
    // Programs written for CUTLASS expect exact sums of small integers.
    options.allow_winograd = 0;
    options.changing_weights = 1;
    return options;
}

inline tenon::conv::Plan plan_of(const Request &request, Place place) {
    const tenon::conv::Problem problem = problem_of(request.size);
    return tenon::conv::Plan(problem, options_of(request), place.context());
}

/// Where it may come to run. A program can ask about a problem before it has the tensors.
inline std::vector<Place> likely_places(const Request &request) {
    if (request.a.data) return {place_of(request.a.data)};
    if (device_count(TENON_DEVICE_CUDA) == 0) return {Place{}};
    return {Place{}, Place{TENON_DEVICE_CUDA, cuda_current_device()}};
}

/// Enough for any of those places. It throws if one of them cannot run the problem.
inline size_t workspace_bytes(const Request &request) {
    size_t most = 0;
    for (const Place &place : likely_places(request)) {
        const size_t bytes = plan_of(request, place).describe().workspace_bytes;
        if (bytes > most) most = bytes;
    }
    return request.uses_workspace() ? most : 0;
}

/// A plan with its tensors, ready to run any number of times.
class Launch {
public:
    Launch(const Request &request, void *workspace)
        : place_(request.a.data ? place_of(request.a.data) : Place{}),
          plan_(plan_of(request, place_)),
          info_(plan_.describe()),
          a_(wrap("A", request.a, info_.a_shape, info_.a_dtype)),
          b_(wrap("B", request.b, info_.b_shape, info_.b_dtype)),
          d_(wrap("D", request.d, info_.c_shape, info_.c_dtype)) {
        if (request.beta != 0) c_ = wrap("C", request.c, info_.c_shape, info_.c_dtype);
        epilogue_.alpha = request.alpha;
        epilogue_.beta = request.beta;
        epilogue_.activation.kind = request.kernel.activation;
        if (workspace && request.uses_workspace() && info_.workspace_bytes > 0) {
            expect_here("the workspace", workspace);
            workspace_ = workspace;
        }
    }

    size_t workspace_bytes() const { return info_.workspace_bytes; }

    /// The work goes to a stream of Tenon's, between two waits that put it in order with `stream`.
    /// That one is not kept, since programs destroy it while the operation lives on.
    void run(void *stream) {
        // Any operand may be the first that a kernel touches, so each of them waits.
        for (const Tensor *tensor : {&a_, &b_, &d_}) tensor->wait_for_stream(stream);
        if (c_) c_->wait_for_stream(stream);
        epilogue_.c = c_ ? &*c_ : nullptr;
        plan_.run_into(a_, b_, d_, epilogue_, workspace_, workspace_ ? workspace_bytes() : 0);
        d_.hand_to_stream(stream);
    }

private:
    void expect_here(const std::string &name, const void *address) const {
        if (!address) support::refuse(name + " is a null pointer");
        const Place found = place_of(address);
        if (found != place_) {
            support::refuse(name + " is on " + found.name() + ", but A is on " + place_.name());
        }
    }

    Tensor wrap(const char *name, const Operand &operand, const Shape &shape,
                tenon_dtype dtype) const {
        expect_here(name, operand.data);
        const int64_t strides[] = {operand.strides[2], operand.strides[1], operand.strides[0], 1};
        auto info = detail::defaults(tenon_tensor_info_init);
        info.data = const_cast<void *>(operand.data);
        info.shape = shape.data();
        info.strides = strides;
        info.rank = shape.size();
        info.dtype = dtype;
        info.device_type = place_.type;
        info.device_index = place_.index;
        return Tensor::wrap(info);
    }

    Place place_;
    tenon::conv::Plan plan_;
    tenon::conv::PlanInfo info_;
    Tensor a_, b_, d_;
    std::optional<Tensor> c_;
    tenon::conv::Epilogue epilogue_;
    void *workspace_ = nullptr;
};

}  // namespace tenon::compat::cutlass::internal

#endif  // TENON_COMPAT_CUTLASS_LAUNCH_HPP
