// Carries errors out of the parallel scheduler's threads, where an exception ends the process.
#pragma once

#include <pybind11/pybind11.h>

#include <aidge/graph/GraphView.hpp>
#include <aidge/graph/Node.hpp>
#include <aidge/operator/GenericOperator.hpp>
#include <aidge/operator/MetaOperator.hpp>
#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "storage.hpp"

namespace tenon_aidge {

/// The first that `is_wanted` among a view's operators and their parts, or null.
template <class Predicate>
const Aidge::Operator *find_operator(const Aidge::GraphView &view, const Predicate &is_wanted) {
    for (const auto &node : view.getNodes()) {
        const Aidge::Operator *op = node->getOperator().get();
        if (is_wanted(*op)) return op;
        const auto *whole = dynamic_cast<const Aidge::MetaOperator_Op *>(op);
        if (whole && (op = find_operator(*whole->getMicroGraph(), is_wanted))) return op;
    }
    return nullptr;
}

/// What Aidge imports for a node that it has no operator for. `set_backend` lets it pass.
inline bool is_placeholder(const Aidge::Operator &op) {
    const Aidge::OperatorImpl *impl = op.getImpl().get();
    return dynamic_cast<const Aidge::GenericOperator_Op *>(&op) &&
           (!impl || typeid(*impl) == typeid(Aidge::OperatorImpl));
}

inline void refuse_placeholders(const Aidge::GraphView &view) {
    const Aidge::Operator *placeholder = find_operator(view, is_placeholder);
    const auto is_ours = [](const Aidge::Operator &op) { return op.backend() == backend_name; };
    if (!placeholder || !find_operator(view, is_ours)) return;
    throw std::runtime_error("the tenon backend cannot run " + placeholder->type() +
                             ": it is a GenericOperator with no implementation");
}

class Failures {
public:
    static void begin_parallel_run(const Aidge::GraphView &view) {
        refuse_placeholders(view);
        const std::lock_guard<std::mutex> lock(guard_);
        parallel_runs_++;
    }

    /// Throws the first of the view's failures. The others may only follow from it.
    static void end_parallel_run(const Aidge::GraphView &view) {
        const std::lock_guard<std::mutex> lock(guard_);
        parallel_runs_--;
        const auto is_of_others = [&](const Failure &one) {
            return !find_operator(view, [&](const Aidge::Operator &op) { return &op == one.op; });
        };
        const auto own = std::stable_partition(kept_.begin(), kept_.end(), is_of_others);
        if (own == kept_.end()) return;
        const std::runtime_error first(own->message);
        kept_.erase(own, kept_.end());
        throw first;
    }

    /// Throws, unless it can leave that to `end_parallel_run`.
    static void report(const Aidge::Operator &op, const std::string &message) {
        const std::lock_guard<std::mutex> lock(guard_);
        const bool was_called_from_python = PyGILState_GetThisThreadState() != nullptr;
        if (was_called_from_python || parallel_runs_ == 0) throw std::runtime_error(message);
        kept_.push_back({&op, message});
    }

private:
    struct Failure {
        const Aidge::Operator *op;
        std::string message;
    };

    static inline std::mutex guard_;
    static inline std::size_t parallel_runs_ = 0;
    static inline std::vector<Failure> kept_;
};

}  // namespace tenon_aidge
