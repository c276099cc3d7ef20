// The C++ classes' methods for long-running sessions.

#include <atomic>
#include <tenon.hpp>

#include "network.h"

namespace {

struct CountingAllocator : tenon::Allocator {
    std::atomic<int> calls{0};

    void *allocate(size_t size, size_t alignment) override {
        calls++;
        return std::aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
    }

    void deallocate(void *block, size_t) noexcept override { std::free(block); }
};

void a_fixed_size_leaves_the_hosts_allocator_alone() {
    const auto allocator = std::make_shared<CountingAllocator>();
    tenon::ContextOptions resources;
    resources.allocator = allocator;
    tenon::SessionOptions options;
    options.fixed_size = 1;
    const tenon::Session session(tenon::Graph(network_graph()), options, tenon::Context(resources));
    const tenon::TensorMap inputs(network_inputs(1));
    session.run(inputs);
    const int calls = allocator->calls;
    CHECK(calls > 0);
    check_outputs(session.run(inputs).handle(), 1);
    CHECK(allocator->calls == calls);
    CHECK(session.statistics().runs == 2 && session.statistics().plans_made == 1);
}

void bound_outputs_are_written_unless_the_run_is_cancelled() {
    const tenon::Session session(network_session(nullptr));
    const tenon::TensorMap inputs(network_inputs(2)), outputs = session.allocate_outputs(inputs);
    const tenon::CancelToken token;
    token.cancel();
    try {
        session.run_into(inputs, outputs, &token);
        CHECK(false);
    } catch (const tenon::Error &error) {
        CHECK(error.status() == TENON_CANCELLED);
    }
    token.reset();
    CHECK(session.run(inputs, {&outputs, &token}).count() == 0);
    check_outputs(outputs.handle(), 2);
}

void values_shapes_and_memory_can_be_read() {
    tenon::SessionOptions options;
    options.reuse_memory = 0;
    options.collect_shape_ranges = 1;
    const tenon::Graph graph(network_graph());
    const tenon::Session session(graph, options);
    check_outputs(session.intermediates(tenon::TensorMap(network_inputs(3))).handle(), 3);
    session.save_shape_ranges("ranges.json");
    session.release_unused_memory();
    CHECK(session.memory_statistics().live_bytes < session.memory_statistics().peak_bytes);
    session.reset_memory_peaks();
    CHECK(session.memory_statistics().live_bytes == session.memory_statistics().peak_bytes);
    options.shape_ranges_path = "ranges.json";
    CHECK(tenon::Session(graph, options).statistics().plans_kept == 1);
}

tenon::Graph branch(const std::string &op_type) {
    tenon::Graph graph(17);
    graph.add_node(tenon::Node(op_type, {"x"}, {"result"}));
    graph.add_output("result");
    return graph;
}

void a_node_holds_graphs() {
    tenon::Graph graph(17);
    graph.add_input("x", TENON_DTYPE_F32, {});
    graph.add_node(tenon::Node("Cast", {"x"}, {"is_set"}).set_int("to", TENON_DTYPE_BOOL));
    graph.add_node(tenon::Node("If", {"is_set"}, {"y"})
                       .set_graph("then_branch", branch("Neg"))
                       .set_graph("else_branch", branch("Exp")));
    graph.add_output("y");
    const tenon::Session session(graph);
    float x = 3;
    const tenon::TensorMap inputs{{"x", tenon::Tensor::wrap(&x, {})}};
    CHECK(session.run(inputs).get("y").data<float>()[0] == -3);
    x = 0;
    CHECK(session.run(inputs).get("y").data<float>()[0] == 1);
}

}  // namespace

int main() {
    RUN(a_fixed_size_leaves_the_hosts_allocator_alone);
    RUN(bound_outputs_are_written_unless_the_run_is_cancelled);
    RUN(values_shapes_and_memory_can_be_read);
    RUN(a_node_holds_graphs);
}
