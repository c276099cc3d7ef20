// Schedulers. Part of tenon.hpp.

#ifndef TENON_SCHEDULER_HPP
#define TENON_SCHEDULER_HPP

#include <string>
#include <vector>

#include "base.hpp"
#include "context.hpp"
#include "graph.hpp"
#include "session.hpp"
#include "tensor.hpp"

namespace tenon {

/// The C struct, with its defaults already set, and with lists of strings that hide its arrays.
struct SchedulerOptions : tenon_scheduler_options {
    SchedulerOptions() : tenon_scheduler_options(detail::defaults(tenon_scheduler_options_init)) {}

    std::vector<std::string> losses;
    std::vector<std::string> variables;
};

/// The C struct, with its defaults already set.
struct ForwardOptions : tenon_forward_options {
    ForwardOptions() : tenon_forward_options(detail::defaults(tenon_forward_options_init)) {}
};

/// The strings in the C structs that it lists are valid for as long as it is.
class Scheduler : public detail::Handle<tenon_scheduler, tenon_scheduler_destroy> {
public:
    using Handle::Handle;

    explicit Scheduler(const Graph &graph, const SchedulerOptions &options = {},
                       const Context &context = Context::shared())
        : Handle(create(graph, options, context)) {}

    Context context() const {
        return Context(detail::result<tenon_context *>(tenon_scheduler_context, handle()));
    }

    std::vector<ValueInfo> inputs() const {
        return detail::values(handle(), tenon_scheduler_input_count, tenon_scheduler_input_at);
    }

    std::vector<ValueInfo> outputs() const {
        return detail::values(handle(), tenon_scheduler_output_count, tenon_scheduler_output_at);
    }

    void generate() { check(tenon_scheduler_generate(handle())); }

    void reset() { check(tenon_scheduler_reset(handle())); }

    size_t step_count() const {
        return detail::result<size_t>(tenon_scheduler_step_count, handle());
    }

    std::vector<tenon_entry_info> entries(size_t step = 0) const {
        return list(tenon_entry_info_init, tenon_scheduler_entry_count, tenon_scheduler_entry_at,
                    step);
    }

    tenon_memory_plan plan(const TensorMap &inputs = {}, const ForwardOptions &options = {}) {
        auto memory = detail::defaults(tenon_memory_plan_init);
        check(tenon_scheduler_plan(handle(), inputs.handle(), &options, &memory));
        return memory;
    }

    tenon_memory_plan memory_plan() const {
        auto memory = detail::defaults(tenon_memory_plan_init);
        check(tenon_scheduler_memory_plan(handle(), &memory));
        return memory;
    }

    std::vector<tenon_planned_step_info> planned_steps() const {
        return list(tenon_planned_step_info_init, tenon_scheduler_planned_step_count,
                    tenon_scheduler_planned_step_at);
    }

    std::vector<tenon_allocation_info> allocations() const {
        return list(tenon_allocation_info_init, tenon_scheduler_allocation_count,
                    tenon_scheduler_allocation_at);
    }

    std::vector<tenon_timing_info> timings() const {
        return list(tenon_timing_info_init, tenon_scheduler_timing_count,
                    tenon_scheduler_timing_at);
    }

    void set_arena(const Tensor *arena) {
        check(tenon_scheduler_set_arena(handle(), detail::handle_or_null(arena)));
    }

    TensorMap forward(const TensorMap &inputs, const ForwardOptions &options = {}) {
        return detail::map_from(tenon_scheduler_forward, handle(), inputs.handle(), &options);
    }

    TensorMap backward(const TensorMap &loss_gradients = {}) {
        return detail::map_from(tenon_scheduler_backward, handle(), loss_gradients.handle());
    }

    void backward_into(const TensorMap &loss_gradients, const TensorMap &gradients) {
        check(tenon_scheduler_backward_into(handle(), loss_gradients.handle(), gradients.handle()));
    }

    TensorMap weights() const { return detail::map_from(tenon_scheduler_weights, handle()); }

    void load_weights(const TensorMap &tensors) {
        check(tenon_scheduler_load_weights(handle(), tensors.handle()));
    }

    void save_diagram(tenon_diagram diagram, const std::string &path) const {
        check(tenon_scheduler_save_diagram(handle(), diagram, detail::c_str(path)));
    }

private:
    static tenon_scheduler *create(const Graph &graph, const SchedulerOptions &options,
                                   const Context &context) {
        const auto losses = detail::c_strs(options.losses);
        const auto variables = detail::c_strs(options.variables);
        tenon_scheduler_options given = options;
        given.losses = losses.data();
        given.loss_count = losses.size();
        given.variables = variables.data();
        given.variable_count = variables.size();
        return detail::result<tenon_scheduler *>(tenon_scheduler_create, context.handle(),
                                                 graph.handle(), &given);
    }

    template <class T, class Count, class At, class... Step>
    std::vector<T> list(void (*init)(T *, size_t), Count count, At at, Step... step) const {
        const auto size = detail::result<size_t>(count, handle(), step...);
        std::vector<T> all(size, detail::defaults(init));
        for (size_t i = 0; i < size; i++) check(at(handle(), step..., i, &all[i]));
        return all;
    }
};

}  // namespace tenon

#endif  // TENON_SCHEDULER_HPP
