// One forward of one operator: what to compute, and on which memory.
#pragma once

#include <aidge/data/Tensor.hpp>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "recipe.hpp"
#include "storage.hpp"

namespace tenon_aidge {

using TensorPointer = std::shared_ptr<Aidge::Tensor>;

class Call {
public:
    Recipe recipe;
    /// In the order of the recipe's.
    std::vector<Array> constants;
    tenon::TensorMap inputs;
    tenon::TensorMap outputs;

    /// Names a tensor that a step computes.
    std::string define(const TensorPointer &tensor) {
        const std::string name = "value " + std::to_string(names_.size());
        return names_.emplace(tensor, name).first->second;
    }

    /// Names a tensor that a step reads. Tenon may pack or fold a constant.
    std::string use(const TensorPointer &tensor, bool is_constant) {
        if (const auto known = names_.find(tensor); known != names_.end()) return known->second;
        Array array = read(*tensor, !is_constant);
        const std::string name = define(tensor);
        if (is_constant) {
            recipe.constants.push_back(name);
            constants.push_back(std::move(array));
            return name;
        }
        const std::string given = array.has_channels_last ? name + " as NHWC" : name;
        recipe.inputs.push_back({given, dtype_of(*tensor), tensor->nbDims()});
        inputs.set(given, array.elements);
        if (array.has_channels_last) transpose(given, name, {0, 3, 1, 2});
        is_channels_last_ |= array.has_channels_last;
        return name;
    }

    /// Adds a step whose one output is no tensor of Aidge's, and names that.
    std::string compute(const char *op_type, Names from, Attributes attributes = {}) {
        const std::string name = "step " + std::to_string(recipe.steps.size());
        recipe.steps.push_back({op_type, std::move(from), {name}, std::move(attributes)});
        return name;
    }

    /// Says that a step gives images with their channels last, as convolutions do.
    void expect_channels_last() { is_channels_last_ = true; }

    /// Says that an output slows its step down, and that few graphs read it.
    void expect_unread(const TensorPointer &tensor) { unread_ = tensor; }

    /// Has a tensor that was defined receive its elements.
    void deliver(const TensorPointer &tensor) {
        const auto known = names_.find(tensor);
        if (known == names_.end()) throw std::runtime_error("none of its parts gives its output");
        const std::string &name = known->second;
        if (tensor == unread_ && postpone(*tensor, name)) return;
        const Array array = overwrite(*tensor, is_channels_last_ && tensor->nbDims() == 4);
        const std::string taken = array.has_channels_last ? name + " as NHWC" : name;
        if (array.has_channels_last) transpose(name, taken, {0, 2, 3, 1});
        recipe.outputs.push_back(taken);
        outputs.set(taken, array.elements);
    }

private:
    /// Leaves a value to be computed when it is read, from the inputs as they are now.
    bool postpone(const Aidge::Tensor &tensor, const std::string &name) const {
        Storage *storage = Storage::of(tensor);
        if (!storage || !constants.empty()) return false;
        const auto kept = std::make_shared<tenon::TensorMap>();
        for (const Input &input : recipe.inputs) {
            kept->set(input.name, inputs.get(input.name).copy(*CurrentContext::get()));
        }
        const Recipe later = {recipe.inputs, {}, recipe.steps, {name}};
        return storage->postpone([=, dtype = dtype_of(tensor), shape = shape_of(tensor)](void *to) {
            const tenon::Session session(later.graph(), {}, *CurrentContext::get());
            session.run_into(*kept, {{name, wrap(to, dtype, shape)}});
        });
    }

    /// To Tenon this is a view, so its kernels read and write the memory where it is.
    void transpose(const std::string &from, const std::string &to, Ints order) {
        recipe.steps.push_back({"Transpose", {from}, {to}, {{"perm", std::move(order)}}});
    }

    std::map<TensorPointer, std::string> names_;
    TensorPointer unread_;
    bool is_channels_last_ = false;
};

}  // namespace tenon_aidge
