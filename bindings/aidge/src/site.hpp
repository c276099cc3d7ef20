// What a translation reads of an Aidge operator, and how it adds Tenon's.
#pragma once

#include <aidge/operator/OperatorTensor.hpp>
#include <array>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "call.hpp"

namespace tenon_aidge {

inline void require(bool holds, const char *reason) {
    if (!holds) throw std::runtime_error(reason);
}

class Site {
public:
    Site(const Aidge::OperatorTensor &op, Call &call) : op(op), call(call) {
        if (const auto attributes = op.attributes()) attributes_ = attributes->getAttrs();
    }

    const Aidge::OperatorTensor &op;
    Call &call;

    template <class T>
    const T &attribute(const std::string &name) const {
        const T *value = future_std::any_cast<T>(&attributes_.at(name));
        if (!value) throw std::runtime_error("its attribute " + name + " has an unexpected type");
        return *value;
    }

    /// An attribute that is a T of integers.
    template <class T>
    Ints ints(const std::string &name) const {
        const T &values = attribute<T>(name);
        return {values.begin(), values.end()};
    }

    template <class T>
    int64_t integer(const std::string &name) const {
        return static_cast<int64_t>(attribute<T>(name));
    }

    /// Aidge leaves an optional input either null or empty.
    bool has_input(Aidge::IOIndex_t index) const {
        return index < op.nbInputs() && op.getInput(index) && !op.getInput(index)->isUndefined();
    }

    const Aidge::Tensor &tensor(Aidge::IOIndex_t index) const {
        if (has_input(index)) return *op.getInput(index);
        throw std::runtime_error("its input " + std::to_string(index) + " is missing or empty");
    }

    /// The name of an input's value, or "" if it is left out. Only data is expected to change.
    std::string input(Aidge::IOIndex_t index) const {
        using Category = Aidge::InputCategory;
        const Category category = op.inputCategory(index);
        return input(index, category != Category::Data && category != Category::OptionalData);
    }

    std::string input(Aidge::IOIndex_t index, bool is_constant) const {
        if (op.isOptionalInput(index) && !has_input(index)) return "";
        tensor(index);
        return call.use(op.getInput(index), is_constant);
    }

    Names inputs() const {
        Names names;
        for (Aidge::IOIndex_t index = 0; index < op.nbInputs(); index++) {
            names.push_back(input(index));
        }
        return names;
    }

    std::string constant(Ints values) const {
        return call.compute("Constant", {}, {{"value_ints", std::move(values)}});
    }

    /// A scalar of the first input's dtype.
    std::string scalar(Attribute value) const {
        const char *key = std::holds_alternative<float>(value) ? "value_float" : "value_int";
        return cast(call.compute("Constant", {}, {{key, std::move(value)}}), dtype());
    }

    std::string cast(const std::string &value, tenon_dtype to) const {
        return value.empty() ? value : call.compute("Cast", {value}, {{"to", int64_t{to}}});
    }

    tenon_dtype dtype() const { return dtype_of(tensor(0)); }

    /// Adds the step that gives the operator's outputs.
    void finish(std::string op_type, Names from, Attributes attributes = {}) const {
        while (from.back().empty()) from.pop_back();
        Names to;
        for (const TensorPointer &output : op.getOutputs()) to.push_back(call.define(output));
        call.recipe.steps.push_back(
            {std::move(op_type), std::move(from), std::move(to), std::move(attributes)});
    }

    /// For operators whose integer forms round in ways of Aidge's own.
    void require_floats() const {
        if (Aidge::isFloatingPoint(tensor(0).dtype())) return;
        throw std::runtime_error(fmt::format("it needs floats, not {}", tensor(0).dtype()));
    }

    /// For operators that tell channels from rows and columns.
    void require_channels_first() const {
        for (const auto *tensors : {&op.getInputs(), &op.getOutputs()}) {
            for (const TensorPointer &one : *tensors) {
                if (!one || is_channels_first(one->dformat())) continue;
                throw std::runtime_error(fmt::format(
                    "it needs channels first, as in NCHW, but a tensor is {}", one->dformat()));
            }
        }
    }

private:
    static bool is_channels_first(Aidge::DataFormat format) {
        using Format = Aidge::DataFormat;
        return format == Format::Default || Aidge::isAny(format) || format == Format::NC ||
               format == Format::NCW || format == Format::NCHW || format == Format::NCDHW;
    }

    std::map<std::string, future_std::any> attributes_;
};

}  // namespace tenon_aidge
