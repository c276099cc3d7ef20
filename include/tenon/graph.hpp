// Nodes and graphs. Part of tenon.hpp.

#ifndef TENON_GRAPH_HPP
#define TENON_GRAPH_HPP

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base.hpp"
#include "context.hpp"
#include "custom.hpp"
#include "tensor.hpp"

namespace tenon {

class Graph;

/// Its setters return it, so that they can be chained.
class Node : public detail::Handle<tenon_node, tenon_node_destroy> {
public:
    using Handle::Handle;
    using Names = std::vector<std::string>;

    Node(const std::string &op_type, const Names &inputs, const Names &outputs,
         const std::string &name = "")
        : Handle(detail::result<tenon_node *>(tenon_node_create, detail::c_str(op_type),
                                              detail::c_str(name))) {
        check(tenon_node_set_inputs(handle(), detail::c_strs(inputs).data(), inputs.size()));
        check(tenon_node_set_outputs(handle(), detail::c_strs(outputs).data(), outputs.size()));
    }

    Node &set_int(const std::string &name, int64_t value) {
        return set(tenon_node_set_int, name, value);
    }

    Node &set_ints(const std::string &name, const std::vector<int64_t> &values) {
        return set(tenon_node_set_ints, name, values.data(), values.size());
    }

    Node &set_float(const std::string &name, float value) {
        return set(tenon_node_set_float, name, value);
    }

    Node &set_floats(const std::string &name, const std::vector<float> &values) {
        return set(tenon_node_set_floats, name, values.data(), values.size());
    }

    Node &set_string(const std::string &name, const std::string &value) {
        return set(tenon_node_set_string, name, detail::c_str(value));
    }

    Node &set_strings(const std::string &name, const std::vector<std::string> &values) {
        return set(tenon_node_set_strings, name, detail::c_strs(values).data(), values.size());
    }

    Node &set_tensor(const std::string &name, const Tensor &value) {
        return set(tenon_node_set_tensor, name, value.handle());
    }

    Node &set_graph(const std::string &name, const Graph &value);

    Node &set_custom_operator(CustomOperator callbacks) {
        auto given = detail::defaults(tenon_custom_operator_init);
        if (callbacks.infer) given.infer = detail::call_operator<&CustomOperator::infer>;
        if (callbacks.forward) given.forward = detail::call_operator<&CustomOperator::forward>;
        if (callbacks.backward) given.backward = detail::call_operator<&CustomOperator::backward>;
        detail::UserData<CustomOperator> data(std::move(callbacks));
        given.user_data = data.pointer();
        given.release = data.release;
        check(tenon_node_set_custom_operator(handle(), &given));
        data.hand_over();
        return *this;
    }

private:
    template <class Function, class... Arguments>
    Node &set(Function function, const std::string &name, Arguments... arguments) {
        check(function(handle(), detail::c_str(name), arguments...));
        return *this;
    }
};

class Graph : public detail::Handle<tenon_graph, tenon_graph_destroy> {
public:
    using Handle::Handle;
    explicit Graph(int opset) : Handle(detail::result<tenon_graph *>(tenon_graph_create, opset)) {}

    static Graph load(const std::string &path, const Context &context = Context::shared()) {
        return Graph(
            detail::result<tenon_graph *>(tenon_graph_load, context.handle(), detail::c_str(path)));
    }

    static Graph load_onnx(const std::string &path, const Context &context = Context::shared()) {
        return Graph(detail::result<tenon_graph *>(tenon_graph_load_onnx, context.handle(),
                                                   detail::c_str(path)));
    }

    static Graph load_onnx_bytes(const void *bytes, size_t size,
                                 const Context &context = Context::shared()) {
        return Graph(detail::result<tenon_graph *>(tenon_graph_load_onnx_bytes, context.handle(),
                                                   bytes, size));
    }

    /// With an empty `parameters_path`, the weights are beside the model.
    static Graph load_paddle(const std::string &path, const std::string &parameters_path = "",
                             const Context &context = Context::shared()) {
        const char *parameters = parameters_path.empty() ? nullptr : detail::c_str(parameters_path);
        return Graph(detail::result<tenon_graph *>(tenon_graph_load_paddle, context.handle(),
                                                   detail::c_str(path), parameters));
    }

    static Graph load_paddle_bytes(const void *bytes, size_t size, const void *parameters,
                                   size_t parameters_bytes,
                                   const Context &context = Context::shared()) {
        return Graph(detail::result<tenon_graph *>(tenon_graph_load_paddle_bytes, context.handle(),
                                                   bytes, size, parameters, parameters_bytes));
    }

    std::map<std::string, std::string> metadata() const {
        std::map<std::string, std::string> entries;
        const auto count = detail::result<size_t>(tenon_graph_metadata_count, handle());
        for (size_t index = 0; index < count; ++index) {
            const char *key = nullptr, *value = nullptr;
            check(tenon_graph_metadata_at(handle(), index, &key, &value));
            entries[key] = value;
        }
        return entries;
    }

    void add_input(const std::string &name, tenon_dtype dtype, const Shape &shape) {
        const char *c_name = detail::c_str(name);
        check(tenon_graph_add_input(handle(), c_name, dtype, shape.data(), shape.size()));
    }

    void add_constant(const std::string &name, const Tensor &tensor) {
        check(tenon_graph_add_constant(handle(), detail::c_str(name), tensor.handle()));
    }

    void add_node(const Node &node) { check(tenon_graph_add_node(handle(), node.handle())); }

    void add_output(const std::string &name) {
        check(tenon_graph_add_output(handle(), detail::c_str(name)));
    }

    void replace_constants(const TensorMap &tensors) {
        check(tenon_graph_replace_constants(handle(), tensors.handle()));
    }
};

inline Node &Node::set_graph(const std::string &name, const Graph &value) {
    return set(tenon_node_set_graph, name, value.handle());
}

}  // namespace tenon

#endif  // TENON_GRAPH_HPP
