// The session options that choose passes and kernels.

#include <cmath>
#include <tenon.hpp>

#include "network.h"

namespace {

// The network's weights and sums are small integers, which float16 holds exactly.
tenon::Session checked_session(const tenon::SessionOptions &options) {
    tenon::Session session(tenon::Graph(network_graph()), options);
    check_outputs(session.run(tenon::TensorMap(network_inputs(0))).handle(), 0);
    return session;
}

tenon::StepInfo convolution(const tenon::SessionOptions &options) {
    for (auto &step : checked_session(options).profile(tenon::TensorMap(network_inputs(0)))) {
        if (step.flops > 0) return step;
    }
    return {};
}

bool is_refused(const tenon_session_options &options, const char *text) {
    tenon_session *session;
    const tenon::Graph graph(network_graph());
    const tenon_status status = tenon_session_create(nullptr, graph.handle(), &options, &session);
    return status == TENON_INVALID_ARGUMENT && !session && strstr(tenon_last_error(), text);
}

void passes_and_kernels_are_chosen() {
    tenon::SessionOptions options;
    CHECK(convolution(options).op_type == "Conv+Relu");
    options.disabled_passes = {"fuse_padding", "fuse_epilogues"};
    CHECK(convolution(options).op_type == "Conv");
    options.kernels = TENON_KERNELS_REFERENCE;
    CHECK(convolution(options).kernel == "reference_conv");
}

void weights_are_halved() {
    tenon::SessionOptions options;
    options.half_storage = options.half_partial_sums = 1;
    CHECK(checked_session(options).memory_plan().weight_bytes == size_t{2} * WEIGHTS);
}

void the_workspace_is_limited() {
    tenon::SessionOptions in_bytes, as_share;
    const size_t half = checked_session({}).memory_plan().workspace_bytes / 2;
    in_bytes.workspace_limit_bytes = half;
    as_share.workspace_proportion = 0.5;
    CHECK(checked_session(in_bytes).memory_plan().workspace_bytes <= half);
    CHECK(checked_session(as_share).memory_plan().workspace_bytes <= half);
}

void bad_fields_are_refused() {
    const tenon_session_options usual = tenon::SessionOptions();
    const char *const names[] = {"fuse_padding", nullptr};
    auto options = usual;
    options.disabled_pass_count = 2;
    CHECK(is_refused(options, "disabled_passes"));
    options.disabled_passes = names;
    CHECK(is_refused(options, "disabled_passes"));
    options = usual;
    options.kernels = 2;
    CHECK(is_refused(options, "kernels is 2"));
    options = usual;
    options.workspace_proportion = NAN;
    CHECK(is_refused(options, "workspace_proportion is NaN"));
}

}  // namespace

int main() {
    RUN(passes_and_kernels_are_chosen);
    RUN(weights_are_halved);
    RUN(the_workspace_is_limited);
    RUN(bad_fields_are_refused);
}
