// Sessions. Part of tenon.hpp.

#ifndef TENON_SESSION_HPP
#define TENON_SESSION_HPP

#include <optional>
#include <string>
#include <vector>

#include "base.hpp"
#include "context.hpp"
#include "graph.hpp"
#include "tensor.hpp"

namespace tenon {

/// The C struct, with its defaults already set.
struct SessionOptions : tenon_session_options {
    SessionOptions() : tenon_session_options(detail::defaults(tenon_session_options_init)) {}
};

struct ValueInfo {
    std::string name;
    tenon_dtype dtype;
    /// Absent if not even the rank is known.
    std::optional<Shape> shape;
};

struct StepInfo {
    std::string name;
    std::string op_type;
    std::string kernel;
    uint64_t flops;
    double seconds;
};

namespace detail {

template <class T, class Count, class At>
std::vector<ValueInfo> values(const T *handle, Count count, At at) {
    std::vector<ValueInfo> all(detail::result<size_t>(count, handle));
    for (size_t i = 0; i < all.size(); i++) {
        auto info = detail::defaults(tenon_value_info_init);
        check(at(handle, i, &info));
        all[i] = {info.name, info.dtype, std::nullopt};
        if (info.has_shape) all[i].shape.emplace(info.shape, info.shape + info.rank);
    }
    return all;
}

}  // namespace detail

class Session : public detail::Handle<tenon_session, tenon_session_destroy> {
public:
    using Handle::Handle;

    explicit Session(const Graph &graph, const SessionOptions &options = {},
                     const Context &context = Context::shared())
        : Handle(detail::result<tenon_session *>(tenon_session_create, context.handle(),
                                                 graph.handle(), &options)) {}

    TensorMap run(const TensorMap &inputs) const {
        return TensorMap(
            detail::result<tenon_tensor_map *>(tenon_session_run, handle(), inputs.handle()));
    }

    std::vector<ValueInfo> inputs() const {
        return detail::values(handle(), tenon_session_input_count, tenon_session_input_at);
    }

    std::vector<ValueInfo> outputs() const {
        return detail::values(handle(), tenon_session_output_count, tenon_session_output_at);
    }

    tenon_memory_plan memory_plan() const {
        auto plan = detail::defaults(tenon_memory_plan_init);
        check(tenon_session_memory_plan(handle(), &plan));
        return plan;
    }

    std::vector<StepInfo> profile(const TensorMap &inputs) const {
        const detail::Handle<tenon_profile, tenon_profile_destroy> times(
            detail::result<tenon_profile *>(tenon_session_profile, handle(), inputs.handle()));
        std::vector<StepInfo> steps(
            detail::result<size_t>(tenon_profile_step_count, times.handle()));
        for (size_t i = 0; i < steps.size(); i++) {
            auto step = detail::defaults(tenon_step_info_init);
            check(tenon_profile_step_at(times.handle(), i, &step));
            steps[i] = {step.name, step.op_type, step.kernel, step.flops, step.seconds};
        }
        return steps;
    }
};

}  // namespace tenon

#endif  // TENON_SESSION_HPP
