// Convolutions. Part of tenon.hpp.

#ifndef TENON_CONV_HPP
#define TENON_CONV_HPP

#include <array>
#include <limits>
#include <optional>
#include <string>

#include "base.hpp"
#include "context.hpp"
#include "tensor.hpp"

namespace tenon {

/// An activation with its parameters, as in `{TENON_ACTIVATION_CLAMP, 0, 6}`.
struct Activation {
    tenon_activation kind = TENON_ACTIVATION_IDENTITY;
    float p = std::numeric_limits<float>::quiet_NaN();
    float q = std::numeric_limits<float>::quiet_NaN();
};

namespace conv {

/// The C struct, with its defaults already set.
struct Problem : tenon_conv_problem {
    Problem() : tenon_conv_problem(detail::defaults(tenon_conv_problem_init)) {}

    std::array<int64_t, 2> output_size() const {
        std::array<int64_t, 2> sizes{};
        check(tenon_conv_problem_output_size(this, sizes.data()));
        return sizes;
    }

    std::array<int64_t, 3> gemm_size(tenon_conv_operator op) const {
        std::array<int64_t, 3> sizes{};
        check(tenon_conv_problem_gemm_size(this, op, sizes.data()));
        return sizes;
    }

    Shape extent(tenon_conv_operator op, tenon_conv_operand operand) const {
        Shape sizes(4);
        check(tenon_conv_problem_extent(this, op, operand, sizes.data()));
        return sizes;
    }

    size_t size(tenon_conv_operator op, tenon_conv_operand operand) const {
        return detail::result<size_t>(tenon_conv_problem_element_count, this, op, operand);
    }
};

/// The C struct, with its defaults already set.
struct Options : tenon_conv_options {
    Options() : tenon_conv_options(detail::defaults(tenon_conv_options_init)) {}
};

/// The part of tenon_conv_arguments that says what becomes of the sums. It borrows its tensors.
struct Epilogue {
    float alpha = 1;
    float beta = 0;
    const Tensor *c = nullptr;
    const Tensor *bias = nullptr;
    const Tensor *scales = nullptr;
    Activation activation;
};

struct PlanInfo {
    std::string kernel;
    uint64_t flops;
    size_t workspace_bytes, packed_workspace_bytes;
    Shape a_shape, b_shape, c_shape;
    size_t split_k_slices;
    tenon_conv_split_k split_k;
    tenon_conv_algorithm algorithm;
    tenon_dtype a_dtype, b_dtype, c_dtype;
};

class PackedWeights : public detail::Handle<tenon_conv_weights, tenon_conv_weights_destroy> {
public:
    using Handle::Handle;

    size_t bytes() const { return detail::result<size_t>(tenon_conv_weights_bytes, handle()); }
};

class Plan : public detail::Handle<tenon_conv_plan, tenon_conv_plan_destroy> {
public:
    using Handle::Handle;

    explicit Plan(const Problem &problem, const Options &options = {},
                  const Context &context = Context::shared())
        : Handle(detail::result<tenon_conv_plan *>(tenon_conv_plan_create, context.handle(),
                                                   &problem, &options)) {}

    PlanInfo describe() const {
        auto info = detail::defaults(tenon_conv_plan_info_init);
        check(tenon_conv_plan_describe(handle(), &info));
        const auto shape = [](const int64_t *sizes) { return Shape(sizes, sizes + 4); };
        return {info.kernel, info.flops, info.workspace_bytes, info.packed_workspace_bytes,
                shape(info.a_shape), shape(info.b_shape), shape(info.c_shape),
                info.split_k_slices, info.split_k, info.algorithm,
                info.a_dtype, info.b_dtype, info.c_dtype};
    }

    PackedWeights pack_weights(const Tensor &weights) const {
        return PackedWeights(detail::result<tenon_conv_weights *>(tenon_conv_plan_pack_weights,
                                                                  handle(), weights.handle()));
    }

    /// `b` is a Tensor or PackedWeights.
    template <class B>
    Tensor run(const Tensor &a, const B &b, const Epilogue &epilogue = {}) const {
        const tenon_conv_arguments given = arguments(a, b, epilogue);
        return detail::tensor_from(tenon_conv_plan_run, handle(), &given);
    }

    template <class B>
    void run_into(const Tensor &a, const B &b, Tensor &d, const Epilogue &epilogue = {},
                  void *workspace = nullptr, size_t workspace_bytes = 0) const {
        const tenon_conv_arguments given = arguments(a, b, epilogue);
        check(tenon_conv_plan_run_into(handle(), &given, workspace, workspace_bytes, d.handle()));
    }

private:
    template <class B>
    static tenon_conv_arguments arguments(const Tensor &a, const B &b, const Epilogue &epilogue) {
        auto given = detail::defaults(tenon_conv_arguments_init);
        given.a = a.handle();
        set_b(given, b);
        given.c = if_given(epilogue.c, "c");
        given.bias = if_given(epilogue.bias, "bias");
        given.scales = if_given(epilogue.scales, "scales");
        given.alpha = epilogue.alpha;
        given.beta = epilogue.beta;
        given.activation = epilogue.activation.kind;
        given.activation_p = epilogue.activation.p;
        given.activation_q = epilogue.activation.q;
        return given;
    }

    static void set_b(tenon_conv_arguments &given, const Tensor &b) { given.b = b.handle(); }

    static void set_b(tenon_conv_arguments &given, const PackedWeights &b) {
        given.packed_weights = b.handle();
    }

    /// C would take a tensor that was moved from for none, and run without it.
    static const tenon_tensor *if_given(const Tensor *tensor, const char *name) {
        if (tensor && !tensor->handle()) {
            throw Error(TENON_INVALID_ARGUMENT, std::string(name) + " has been moved from");
        }
        return tensor ? tensor->handle() : nullptr;
    }
};

/// The reason that a Plan cannot be made, or nothing if it can.
inline std::optional<std::string> why_not(const Problem &problem, const Options &options = {},
                                          const Context &context = Context::shared()) {
    const tenon_status status = tenon_conv_can_implement(context.handle(), &problem, &options);
    if (status == TENON_INVALID_ARGUMENT || status == TENON_UNSUPPORTED ||
        status == TENON_OUT_OF_MEMORY) {
        return tenon_last_error();
    }
    check(status);
    return std::nullopt;
}

inline bool can_implement(const Problem &problem, const Options &options = {},
                          const Context &context = Context::shared()) {
    return !why_not(problem, options, context);
}

inline Tensor reference(const Problem &problem, tenon_conv_operator op, const Tensor &a,
                        const Tensor &b, const Context &context = Context::shared()) {
    return detail::tensor_from(tenon_conv_reference, context.handle(), &problem, op, a.handle(),
                               b.handle());
}

inline Tensor interleave(const Tensor &source, tenon_conv_interleaved kind, size_t width = 32,
                         const Context &context = Context::shared()) {
    return detail::tensor_from(tenon_conv_interleave, context.handle(), source.handle(), kind,
                               width);
}

inline Tensor deinterleave(const Tensor &source, tenon_conv_interleaved kind,
                           const Context &context = Context::shared()) {
    return detail::tensor_from(tenon_conv_deinterleave, context.handle(), source.handle(), kind);
}

inline Tensor reorder_filters(const Tensor &source, const Context &context = Context::shared()) {
    return detail::tensor_from(tenon_conv_reorder_filters, context.handle(), source.handle());
}

}  // namespace conv

}  // namespace tenon

#endif  // TENON_CONV_HPP
