// A convolution on a GPU from C++, and so from C.

#include <tenon.hpp>
#include <vector>

#include "../c/check.h"

namespace conv = tenon::conv;

static const tenon::Context &gpu() {
    static const tenon::Context context = tenon::Context::shared(TENON_DEVICE_CUDA);
    return context;
}

// The differences of three numbers in a row.
static conv::Problem differences() {
    conv::Problem problem;
    problem.height = problem.channels = problem.filters = problem.filter_height = 1;
    problem.width = 3;
    problem.filter_width = 2;
    return problem;
}

static tenon::Tensor row(std::vector<float> values) {
    const auto width = static_cast<int64_t>(values.size());
    return tenon::Tensor::wrap(values.data(), {1, 1, width, 1}).copy(gpu());
}

static bool holds_3_and_5(const tenon::Tensor &y) {
    const tenon::Tensor host = y.copy();
    return host.data<float>()[0] == 3 && host.data<float>()[1] == 5;
}

static void a_plan_runs_on_its_contexts_device() {
    conv::Options options;
    options.allow_tf32 = options.autotune = 1;
    options.tile_rows = options.tile_columns = 64;
    const conv::Plan plan(differences(), options, gpu());
    CHECK(plan.describe().kernel == "fprop_64x64_tf32_cuda");
    const tenon::Tensor y = plan.run(row({1, 4, 9}), plan.pack_weights(row({-1, 1})));
    CHECK(y.describe().device_type == TENON_DEVICE_CUDA && holds_3_and_5(y));
    CHECK(!conv::can_implement(differences(), options));
}

static void the_workspace_must_be_the_gpus() {
    const conv::Plan plan(differences(), {}, gpu());
    const size_t bytes = plan.describe().workspace_bytes;
    const tenon::Tensor x = row({1, 4, 9}), w = row({-1, 1});
    const tenon::Tensor workspace(TENON_DTYPE_U8, {static_cast<int64_t>(bytes)}, gpu());
    tenon::Tensor y = row({0, 0});
    try {
        plan.run_into(x, w, y, {}, std::vector<char>(bytes).data(), bytes);
        CHECK(false);
    } catch (const tenon::Error &error) {
        CHECK(std::string(error.what()).find("not CUDA memory") != std::string::npos);
    }
    plan.run_into(x, w, y, {}, workspace.describe().data, bytes);
    CHECK(holds_3_and_5(y));
}

int main() {
    RUN(a_plan_runs_on_its_contexts_device);
    RUN(the_workspace_must_be_the_gpus);
}
