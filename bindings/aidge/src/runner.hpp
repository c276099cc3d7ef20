// Keeps a session, with its plans and packed weights, for as long as it is right.
#pragma once

#include <cstring>
#include <memory>
#include <optional>
#include <tenon.hpp>
#include <vector>

#include "call.hpp"

namespace tenon_aidge {

/// Tells whether a constant still has the elements that a session was made with.
class Witness {
public:
    /// A stamp is proof enough. A copy is kept where there is none, and for weights that have been
    /// written before, as those are that an operator computes again in each forward.
    Witness(const Array &array, bool keeps_copy)
        : dtype_(array.elements.dtype()), shape_(array.elements.shape()), stamp_(array.stamp) {
        if (keeps_copy || stamp_ == no_stamp) copy_ = array.elements.copy(*CurrentContext::get());
    }

    bool vouches_for(const Array &array) const {
        if (array.elements.dtype() != dtype_ || array.elements.shape() != shape_) return false;
        if (stamp_ != no_stamp && array.stamp == stamp_) return true;
        return copy_ && has_same_bytes(array.elements);
    }

private:
    bool has_same_bytes(const tenon::Tensor &elements) const {
        void *first = nullptr;
        std::size_t count = 0;
        const bool is_contiguous =
            tenon_tensor_data(elements.handle(), dtype_, &first, &count) == TENON_OK;
        if (!is_contiguous) return has_same_bytes(elements.copy(*CurrentContext::get()));
        return std::memcmp(first, copy_->describe().data, count * tenon_dtype_bytes(dtype_)) == 0;
    }

    tenon_dtype dtype_;
    tenon::Shape shape_;
    Stamp stamp_;
    std::optional<tenon::Tensor> copy_;
};

class Runner {
public:
    void run(const Call &call) {
        const auto context = CurrentContext::get();
        const bool is_same_graph = session_ && context == context_ && call.recipe == recipe_;
        if (!is_same_graph || !has_same_constants(call)) {
            were_constants_changed_ |= is_same_graph;
            prepare(call, context);
        }
        session_->run_into(call.inputs, call.outputs);
    }

private:
    bool has_same_constants(const Call &call) const {
        for (std::size_t index = 0; index < witnesses_.size(); index++) {
            if (!witnesses_[index].vouches_for(call.constants[index])) return false;
        }
        return true;
    }

    /// If it fails there is no session, so the next run tries again.
    void prepare(const Call &call, const std::shared_ptr<const tenon::Context> &context) {
        session_.reset();
        witnesses_.clear();
        recipe_ = call.recipe;
        context_ = context;
        tenon::Graph graph = recipe_.graph();
        for (std::size_t index = 0; index < call.constants.size(); index++) {
            graph.add_constant(recipe_.constants[index], call.constants[index].elements);
            witnesses_.emplace_back(call.constants[index], were_constants_changed_);
        }
        session_.emplace(graph, tenon::SessionOptions(), *context);
    }

    std::shared_ptr<const tenon::Context> context_;
    Recipe recipe_;
    std::vector<Witness> witnesses_;
    std::optional<tenon::Session> session_;
    bool were_constants_changed_ = false;
};

}  // namespace tenon_aidge
