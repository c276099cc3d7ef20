// A Tenon graph as plain data, so that two can be compared.
#pragma once

#include <map>
#include <string>
#include <tenon.hpp>
#include <tuple>
#include <variant>
#include <vector>

namespace tenon_aidge {

using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;
using Attribute = std::variant<int64_t, Ints, float, Floats, std::string>;
using Attributes = std::map<std::string, Attribute>;

/// A node, as ONNX's operator set `Recipe::opset` defines it.
struct Step {
    std::string op_type;
    Names inputs;
    Names outputs;
    Attributes attributes;

    auto fields() const { return std::tie(op_type, inputs, outputs, attributes); }
    bool operator==(const Step &other) const { return fields() == other.fields(); }

    tenon::Node node() const {
        tenon::Node node(op_type, inputs, outputs, op_type);
        for (const auto &[name, value] : attributes) {
            if (auto *one = std::get_if<int64_t>(&value)) node.set_int(name, *one);
            if (auto *many = std::get_if<Ints>(&value)) node.set_ints(name, *many);
            if (auto *one = std::get_if<float>(&value)) node.set_float(name, *one);
            if (auto *many = std::get_if<Floats>(&value)) node.set_floats(name, *many);
            if (auto *text = std::get_if<std::string>(&value)) node.set_string(name, *text);
        }
        return node;
    }
};

/// An input's sizes are left open, so that new ones cost a plan but no packing of weights.
struct Input {
    std::string name;
    tenon_dtype dtype;
    std::size_t rank;

    auto fields() const { return std::tie(name, dtype, rank); }
    bool operator==(const Input &other) const { return fields() == other.fields(); }
};

struct Recipe {
    static constexpr int opset = 19;

    std::vector<Input> inputs;
    Names constants;
    std::vector<Step> steps;
    Names outputs;

    auto fields() const { return std::tie(inputs, constants, steps, outputs); }
    bool operator==(const Recipe &other) const { return fields() == other.fields(); }

    /// The graph, but for its constants.
    tenon::Graph graph() const {
        tenon::Graph graph(opset);
        for (const Input &input : inputs) {
            graph.add_input(input.name, input.dtype, tenon::Shape(input.rank, TENON_ANY_SIZE));
        }
        for (const Step &step : steps) graph.add_node(step.node());
        for (const std::string &output : outputs) graph.add_output(output);
        return graph;
    }
};

}  // namespace tenon_aidge
