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

/// The C struct, with its defaults already set and vectors in place of its lists of names.
struct SessionOptions : tenon_session_options {
    SessionOptions() : tenon_session_options(detail::defaults(tenon_session_options_init)) {}

    std::vector<std::string> disabled_passes;
    std::vector<std::string> excluded_operators;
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
    double start_seconds;
    size_t micro_batch;
    size_t replica;
    size_t stage;
};

class CancelToken : public detail::Handle<tenon_cancel_token, tenon_cancel_token_destroy> {
public:
    using Handle::Handle;
    CancelToken() : Handle(detail::result<tenon_cancel_token *>(tenon_cancel_token_create)) {}

    void cancel() const { check(tenon_cancel_token_cancel(handle())); }
    void reset() const { check(tenon_cancel_token_reset(handle())); }
};

struct RunOptions {
    const TensorMap *outputs = nullptr;
    const CancelToken *cancel_token = nullptr;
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

inline tenon_run_options c_options(const RunOptions &options) {
    auto given = defaults(tenon_run_options_init);
    if (options.outputs) given.outputs = options.outputs->handle();
    if (options.cancel_token) given.cancel_token = options.cancel_token->handle();
    return given;
}

}  // namespace detail

class Session : public detail::Handle<tenon_session, tenon_session_destroy> {
public:
    using Handle::Handle;

    explicit Session(const Graph &graph, const SessionOptions &options = {},
                     const Context &context = Context::shared())
        : Handle(create(graph, options, context)) {}

    TensorMap run(const TensorMap &inputs) const {
        return detail::map_from(tenon_session_run, handle(), inputs.handle());
    }

    /// Gives the outputs that `options` does not bind.
    TensorMap run(const TensorMap &inputs, const RunOptions &options) const {
        const auto given = detail::c_options(options);
        return detail::map_from(tenon_session_run_with, handle(), inputs.handle(), &given);
    }

    /// Writes all outputs to your own tensors.
    void run_into(const TensorMap &inputs, const TensorMap &outputs,
                  const CancelToken *cancel_token = nullptr) const {
        const auto given = detail::c_options({&outputs, cancel_token});
        check(tenon_session_run_with(handle(), inputs.handle(), &given, nullptr));
    }

    TensorMap allocate_outputs(const TensorMap &inputs) const {
        return detail::map_from(tenon_session_allocate_outputs, handle(), inputs.handle());
    }

    TensorMap intermediates(const TensorMap &inputs) const {
        return detail::map_from(tenon_session_intermediates, handle(), inputs.handle());
    }

    tenon_run_statistics statistics() const {
        auto counts = detail::defaults(tenon_run_statistics_init);
        check(tenon_session_run_statistics(handle(), &counts));
        return counts;
    }

    MemoryStatistics memory_statistics(tenon_memory_kind kind = TENON_MEMORY_HOST) const {
        MemoryStatistics statistics;
        check(tenon_session_memory_statistics(handle(), kind, &statistics));
        return statistics;
    }

    void reset_memory_peaks() const { check(tenon_session_reset_memory_peaks(handle())); }
    void release_unused_memory() const { check(tenon_session_release_unused_memory(handle())); }

    void save_shape_ranges(const std::string &path) const {
        check(tenon_session_save_shape_ranges(handle(), detail::c_str(path)));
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
            steps[i] = {step.name, step.op_type, step.kernel, step.flops, step.seconds,
                        step.start_seconds, step.micro_batch, step.replica, step.stage};
        }
        return steps;
    }

private:
    static tenon_session *create(const Graph &graph, const SessionOptions &options,
                                 const Context &context) {
        const auto disabled_passes = detail::c_strs(options.disabled_passes);
        const auto excluded_operators = detail::c_strs(options.excluded_operators);
        tenon_session_options given = options;
        given.excluded_operators = excluded_operators.data();
        given.excluded_operator_count = excluded_operators.size();
        given.disabled_passes = disabled_passes.data();
        given.disabled_pass_count = disabled_passes.size();
        return detail::result<tenon_session *>(tenon_session_create, context.handle(),
                                               graph.handle(), &given);
    }
};

}  // namespace tenon

#endif  // TENON_SESSION_HPP
