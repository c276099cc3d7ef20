// Optimisers, which turn a scheduler's gradients into changes to its weights. Part of tenon.hpp.

#ifndef TENON_OPTIMIZER_HPP
#define TENON_OPTIMIZER_HPP

#include "base.hpp"
#include "scheduler.hpp"
#include "tensor.hpp"

namespace tenon {

/// The C struct, with its defaults already set.
struct SgdOptions : tenon_sgd_options {
    SgdOptions() : tenon_sgd_options(detail::defaults(tenon_sgd_options_init)) {}
};

/// The C struct, with its defaults already set.
struct AdamOptions : tenon_adam_options {
    AdamOptions() : tenon_adam_options(detail::defaults(tenon_adam_options_init)) {}
};

class Optimizer : public detail::Handle<tenon_optimizer, tenon_optimizer_destroy> {
public:
    using Handle::Handle;

    static Optimizer sgd(const SgdOptions &options = {}) {
        return Optimizer(detail::result<tenon_optimizer *>(tenon_optimizer_create_sgd, &options));
    }

    static Optimizer adam(const AdamOptions &options = {}) {
        return Optimizer(detail::result<tenon_optimizer *>(tenon_optimizer_create_adam, &options));
    }

    double learning_rate() const {
        return detail::result<double>(tenon_optimizer_learning_rate, handle());
    }

    void set_learning_rate(double learning_rate) {
        check(tenon_optimizer_set_learning_rate(handle(), learning_rate));
    }

    void step(Scheduler &scheduler, const TensorMap &gradients) {
        check(tenon_optimizer_step(handle(), scheduler.handle(), gradients.handle()));
    }

    TensorMap state() const { return detail::map_from(tenon_optimizer_state, handle()); }

    void load_state(const Scheduler &scheduler, const TensorMap &state) {
        check(tenon_optimizer_load_state(handle(), scheduler.handle(), state.handle()));
    }
};

}  // namespace tenon

#endif  // TENON_OPTIMIZER_HPP
