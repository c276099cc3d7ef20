// The C++ classes for convolutions.

#include <algorithm>
#include <tenon.hpp>
#include <thread>

#include "conv.h"

namespace {

namespace conv = tenon::conv;

template <class Call>
bool throws(const std::string &text, Call call) {
    try {
        call();
    } catch (const tenon::Error &error) {
        return strstr(error.what(), text.c_str()) != nullptr;
    }
    return false;
}

conv::Problem problem() {
    conv::Problem made;
    static_cast<tenon_conv_problem &>(made) = odd_problem();
    return made;
}

tenon::Tensor filled(const tenon::Shape &shape) {
    return tenon::Tensor(small_integers(shape.data(), shape.size()));
}

template <class T, class U>
bool same(const tenon::Tensor &first, const tenon::Tensor &second) {
    const auto left = first.data<const T>();
    const auto right = second.data<const U>();
    return std::equal(left.begin(), left.end(), right.begin(), right.end());
}

void problems_and_plans_describe_themselves() {
    CHECK((problem().output_size() == std::array<int64_t, 2>{5, 4}));
    CHECK((problem().gemm_size(FPROP) == std::array<int64_t, 3>{40, 6, 24}));
    CHECK((problem().extent(DGRAD, TENON_CONV_OPERAND_C) == tenon::Shape{2, 9, 7, 8}));
    CHECK(problem().size(FPROP, TENON_CONV_OPERAND_B) == 144);

    conv::Options options;
    options.layout = TENON_CONV_LAYOUT_NCHW;
    options.dtype = TENON_DTYPE_U8;
    options.algorithm = TENON_CONV_ALGORITHM_ANALYTIC;
    options.split_k = TENON_CONV_SPLIT_K_SERIAL;
    options.split_k_slices = 3;
    const conv::PlanInfo info = conv::Plan(problem(), options).describe();
    CHECK((info.a_shape == tenon::Shape{2, 8, 9, 7} && info.b_shape == tenon::Shape{6, 4, 3, 2}));
    CHECK((info.c_shape == tenon::Shape{2, 6, 5, 4}));
    CHECK(info.a_dtype == TENON_DTYPE_U8 && info.b_dtype == TENON_DTYPE_I8);
    CHECK(info.c_dtype == TENON_DTYPE_I32 && info.algorithm == options.algorithm);
    CHECK(info.split_k == options.split_k && info.split_k_slices == 3);
    CHECK(info.flops == 2 * 40 * 6 * 24 && !info.kernel.empty());
    CHECK(info.packed_workspace_bytes < info.workspace_bytes);
}

void refusals_give_their_reason() {
    conv::Options options;
    CHECK(conv::can_implement(problem()) && !conv::why_not(problem(), options));
    options.algorithm = TENON_CONV_ALGORITHM_WINOGRAD;
    CHECK(!conv::can_implement(problem(), options));
    CHECK(throws(*conv::why_not(problem(), options), [&] { conv::Plan(problem(), options); }));
    CHECK(throws("is 0", [] { conv::Problem().output_size(); }));

    conv::Problem sparse = problem();
    sparse.groups = 1;
    sparse.dilation_height = sparse.dilation_width = 1 << 30;
    sparse.output_height = sparse.output_width = 2;
    options.algorithm = TENON_CONV_ALGORITHM_FEW_CHANNELS;
    CHECK(conv::can_implement(sparse) && !conv::can_implement(sparse, options));

    tenon::Tensor bias = filled({6});
    const tenon::Tensor moved = std::move(bias), x = filled({2, 9, 7, 8}), w = filled({6, 3, 2, 4});
    conv::Epilogue epilogue;
    epilogue.bias = &bias;
    CHECK(throws("bias has been moved", [&] { conv::Plan(problem()).run(x, w, epilogue); }));
}

void bad_memory_is_refused_untouched() {
    const conv::Plan plan(problem());
    const conv::PlanInfo info = plan.describe();
    std::vector<float> block(2048 + info.workspace_bytes, 7);
    const auto x = tenon::Tensor::wrap(block.data(), info.a_shape), w = filled(info.b_shape);
    auto inside_x = tenon::Tensor::wrap(&block[500], info.c_shape);
    auto y = tenon::Tensor::wrap(&block[1024], info.c_shape);
    const size_t bytes = info.workspace_bytes;
    CHECK(throws("y overlaps x", [&] { plan.run_into(x, w, inside_x); }));
    CHECK(throws("overlaps y", [&] { plan.run_into(x, w, y, {}, &block[1100], bytes); }));
    CHECK(throws("at least", [&] { plan.run_into(x, w, y, {}, &block[2048], bytes - 1); }));
    CHECK(std::all_of(block.begin(), block.end(), [](float value) { return value == 7; }));
}

void a_session_keeps_to_its_winograd_budget() {
    tenon::Graph graph(17);
    graph.add_input("x", TENON_DTYPE_F32, {1, 64, 18, 18});
    graph.add_constant("w", filled({64, 64, 3, 3}));
    graph.add_node(tenon::Node("Conv", {"x", "w"}, {"y"}));
    graph.add_output("y");
    const auto weight_bytes = [&](size_t budget) {
        tenon::SessionOptions options;
        options.winograd_budget_bytes = budget;
        return tenon::Session(graph, options).memory_plan().weight_bytes;
    };
    CHECK(weight_bytes(1000) == weight_bytes(0) && weight_bytes(1 << 20) > weight_bytes(0));
}

void threads_share_a_plan_and_its_weights() {
    const conv::Plan plan(problem());
    const conv::PlanInfo info = plan.describe();
    const tenon::Tensor x = filled(info.a_shape), w = filled(info.b_shape);
    const tenon::Tensor expected = conv::reference(problem(), FPROP, x, w);
    const conv::PackedWeights weights = plan.pack_weights(w);
    CHECK(weights.bytes() >= 144 * sizeof(float));
    const auto work = [&] {
        tenon::Tensor y(TENON_DTYPE_F32, info.c_shape);
        std::vector<char> workspace(info.packed_workspace_bytes);
        plan.run_into(x, weights, y, {}, workspace.data(), workspace.size());
        CHECK((same<float, double>(y, expected) && same<float, double>(plan.run(x, w), expected)));
    };
    std::thread other(work);
    work();
    other.join();
}

void integers_are_requantised() {
    conv::Problem pixel;
    pixel.height = pixel.width = pixel.filter_height = pixel.filter_width = 1;
    pixel.channels = pixel.filters = 2;
    conv::Options options;
    options.dtype = options.output_dtype = TENON_DTYPE_U8;
    options.input_zero_point = 100;
    options.output_zero_point = 10;

    const uint8_t x[] = {103, 98}, c[] = {14, 10};
    const int8_t w[] = {4, 1, -5, 5};  // The sums are 10 and -25.
    const float scales[] = {0.5f, 2}, bias[] = {1, 10};
    const auto addend = tenon::Tensor::wrap(c, {1, 1, 1, 2});
    const auto scale = tenon::Tensor::wrap(scales, {2}), shift = tenon::Tensor::wrap(bias, {2});
    const conv::Epilogue epilogue{2, 3, &addend, &shift, &scale, {TENON_ACTIVATION_CLAMP, -4, 99}};
    const tenon::Tensor y = conv::Plan(pixel, options).run(
        tenon::Tensor::wrap(x, {1, 1, 1, 2}), tenon::Tensor::wrap(w, {2, 1, 1, 2}), epilogue);
    CHECK(y.data<uint8_t>()[0] == 2 * 5 + 1 + 3 * 4 + 10 && y.data<uint8_t>()[1] == -4 + 10);
}

void the_helpers_undo_themselves() {
    const tenon::Tensor w = filled({32, 2, 1, 64});
    const tenon::Tensor mixed = conv::interleave(w, TENON_CONV_INTERLEAVED_FILTERS);
    CHECK((mixed.shape() == tenon::Shape{2, 2, 1, 32, 32}));
    const tenon::Tensor once = conv::reorder_filters(mixed), twice = conv::reorder_filters(once);
    CHECK(!(same<float, float>(once, mixed)));
    CHECK((same<float, float>(conv::deinterleave(twice, TENON_CONV_INTERLEAVED_FILTERS), w)));
}

}  // namespace

int main() {
    RUN(problems_and_plans_describe_themselves);
    RUN(refusals_give_their_reason);
    RUN(bad_memory_is_refused_untouched);
    RUN(a_session_keeps_to_its_winograd_budget);
    RUN(threads_share_a_plan_and_its_weights);
    RUN(integers_are_requantised);
    RUN(the_helpers_undo_themselves);
    return 0;
}
