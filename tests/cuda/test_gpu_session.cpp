// A session on a GPU from C++, and so from C.

#include <algorithm>
#include <tenon.hpp>

#include "../c/network.h"

static tenon::Context gpu() {
    tenon::ContextOptions options;
    options.device_type = TENON_DEVICE_CUDA;
    return tenon::Context(options);
}

// The network's weights and sums are small integers, which tf32 and float16 hold exactly.
static std::string convolution_kernel(const tenon::SessionOptions &options) {
    const tenon::Session session(tenon::Graph(network_graph()), options, gpu());
    const tenon::TensorMap inputs(network_inputs(0));
    for (int run = 0; run < 3; run++) check_outputs(session.run(inputs).handle(), 0);
    const auto steps = session.profile(inputs);
    return std::find_if(steps.begin(), steps.end(), [](auto &s) { return s.flops > 0; })->kernel;
}

static void kernels_are_chosen() {
    tenon::SessionOptions options;
    CHECK(convolution_kernel(options).find("cuda") == 0);
    options.excluded_operators = {"Conv"};
    CHECK(convolution_kernel(options).find("cuda") == std::string::npos);
}

static void a_chain_is_replayed_from_a_filled_pool() {
    tenon::Graph graph(19);
    graph.add_input("0", TENON_DTYPE_F32, tenon::Shape{4, 4});
    for (int i = 0; i < 4; i++) {
        const std::string last = std::to_string(i), next = std::to_string(i + 1);
        graph.add_node(tenon::Node("MatMul", {last, last}, {next}));
    }
    graph.add_output("4");
    tenon::SessionOptions options;
    options.cuda_graphs = options.allow_tf32 = 1;
    options.device_reserve_bytes = 64 << 20;
    const tenon::Context context = gpu();
    const tenon::Session session(graph, options, context);
    CHECK(context.memory_statistics(TENON_MEMORY_DEVICE).live_bytes >= 64 << 20);
    tenon::TensorMap inputs;
    inputs.set("0", tenon::Tensor(TENON_DTYPE_F32, {4, 4}, context));
    for (int run = 0; run < 3; run++) {
        CHECK(session.run(inputs).get("4").describe().device_type == TENON_DEVICE_CUDA);
    }
    CHECK(session.statistics().graphs_replayed == 2);
    CHECK(session.profile(inputs)[0].kernel == "cuda gemm tf32");
}

int main() {
    RUN(kernels_are_chosen);
    RUN(a_chain_is_replayed_from_a_filled_pool);
}
