// CUTLASS's names on the CPU, against plain loops.

#include <climits>
#include <cmath>

#include "cutlass_case.hpp"

using cutlass::bfloat16_t;
using cutlass::half_t;
using cutlass::Tensor4DCoord;
using cutlass::tfloat32_t;
using Fprop = ImplicitGemm<Operator::kFprop, float>;

template <class Conv>
static void check_run(const Conv2dProblemSize &size, SplitKMode mode = SplitKMode::kSerial) {
    Case<Conv> test(size, mode);
    Conv conv;
    SUCCEEDS(Conv::can_implement(test.arguments));
    std::vector<char> workspace(Conv::get_workspace_size(test.arguments));
    SUCCEEDS(conv.initialize(test.arguments, workspace.data()));
    SUCCEEDS(conv());
    CHECK(test.is_right());
}

template <Operator op>
static void each_mode_and_split() {
    using Conv = ImplicitGemm<op, float>;
    Conv2dProblemSize grouped = awkward();
    grouped.groups = 2;
    check_run<Conv>(grouped, SplitKMode::kNone);
    check_run<Conv>(awkward(Mode::kConvolution));
    check_run<Conv>(awkward(Mode::kCrossCorrelation, 3));
    check_run<Conv>(awkward(Mode::kConvolution, 201), SplitKMode::kParallel);
}

static void each_type_and_algorithm() {
    constexpr Operator op = Operator::kFprop;
    check_run<ImplicitGemm<op, half_t, half_t, IteratorAlgorithm::kAnalytic>>(awkward());
    check_run<ImplicitGemm<op, bfloat16_t, float, IteratorAlgorithm::kOptimized>>(awkward());
    check_run<ImplicitGemm<op, tfloat32_t, float, IteratorAlgorithm::kFixedChannels>>(awkward());
    check_run<ImplicitGemm<op, int8_t, int32_t, IteratorAlgorithm::kFewChannels>>(awkward());

    const uint8_t x = 200;
    const int8_t w = -100;
    int32_t y = 0;
    const Tensor4DCoord one(1, 1, 1, 1);
    ImplicitGemm<op, uint8_t, int32_t> conv;
    SUCCEEDS(conv({{one, one, one}, {&x, {1, 1, 1}}, {&w, {1, 1, 1}}, {}, {&y, {1, 1, 1}}, {1}}));
    CHECK(y == -20000);
}

static void a_bias_and_a_relu_go_to_a_d_with_gaps() {
    using Relu = ImplicitGemm<Operator::kFprop, float, float, IteratorAlgorithm::kAuto,
                              StrideSupport::kStrided, TENON_ACTIVATION_RELU>;
    const Conv2dProblemSize p = awkward();
    const Case<Fprop> test(p);
    const std::vector<int> sums = plain_sums(Operator::kFprop, p);
    std::vector<float> d(2 * sums.size(), -1);
    const int64_t pixel = 2 * p.K;
    const Relu::Arguments arguments{p, test.arguments.ref_A, test.arguments.ref_B,
                                    {test.c.data(), Relu::LayoutC::Stride(0)},
                                    {d.data(), {pixel, p.Q * pixel, p.P * p.Q * pixel}},
                                    {half_t(0.5), 1.0}};
    SUCCEEDS(Relu()(arguments));
    for (size_t i = 0; i < sums.size(); i++) {
        const size_t k = i % 6, at = i / 6 * 12 + k;
        CHECK(d[at] == std::fmax(0.5 * sums[i] + test.c[k], 0) && d[at + 6] == -1);
    }
}

static void c_may_be_d_or_absent() {
    Case<Fprop> test(awkward());
    Fprop conv;
    test.arguments.ref_C = test.arguments.ref_D;
    SUCCEEDS(conv(test.arguments));
    CHECK(test.is_right());
    test.arguments.ref_C.reset();
    test.arguments.output_op = {};
    SUCCEEDS(conv.update(test.arguments));
    // Each run reads the tensors as they are then.
    for (float &weight : test.b) weight = -weight;
    SUCCEEDS(conv.run());
    const std::vector<int> sums = plain_sums(Operator::kFprop, awkward());
    for (size_t i = 0; i < sums.size(); i++) CHECK(double{test.d[i]} == -sums[i]);
}

static void only_split_k_needs_a_workspace() {
    Case<Fprop> whole(awkward()), split(awkward(Mode::kConvolution, 2), SplitKMode::kParallel);
    CHECK(Fprop::get_workspace_size(whole.arguments) == 0);
    std::vector<char> one_byte(1);
    SUCCEEDS(Fprop()(whole.arguments, one_byte.data()));
    CHECK(whole.is_right());

    Fprop::Arguments no_tensors(split.arguments.problem_size);
    no_tensors.split_k_mode = SplitKMode::kParallel;
    SUCCEEDS(Fprop::can_implement(no_tensors));
    CHECK(Fprop::get_workspace_size(no_tensors) >= Fprop::get_workspace_size(split.arguments));
    CHECK(Fprop::get_workspace_size(split.arguments) > 0);
    FAILS(Fprop()(split.arguments), Status::kErrorWorkspaceNull, "split-K");
}

static void a_bad_problem_is_invalid_and_leaves_d_alone() {
    using Size = Conv2dProblemSize;
    const std::pair<int Size::*, int> mistakes[] = {
        {&Size::N, 0},        {&Size::H, -1},         {&Size::P, -1},
        {&Size::Q, 0},        {&Size::pad_h, -1},     {&Size::stride_w, 0},
        {&Size::groups, 0},   {&Size::groups, 3},     {&Size::dilation_h, 0},
        {&Size::R, INT_MIN},  {&Size::split_k_slices, 0}, {&Size::split_k_slices, -1}};
    for (const auto &[field, value] : mistakes) {
        Case<Fprop> test(awkward());
        Fprop conv;
        SUCCEEDS(conv.initialize(test.arguments));
        test.arguments.problem_size.*field = value;
        CHECK(Fprop::can_implement(test.arguments) == Status::kErrorInvalidProblem);
        CHECK(Fprop::get_workspace_size(test.arguments) == 0);
        CHECK(conv.initialize(test.arguments) == Status::kErrorInvalidProblem);
        FAILS(conv(), Status::kErrorInternal, "initialize");
        CHECK(test.d == test.c);
    }
}

static void bad_arguments_are_refused() {
    const Case<Fprop> test(awkward());
    const auto run_with = [&](auto change) {
        Fprop::Arguments arguments = test.arguments;
        change(arguments);
        return Fprop()(arguments);
    };
    const Status invalid = Status::kErrorInvalidProblem;
    FAILS(run_with([](auto &a) { a.ref_A.reset(); }), invalid, "A is a null pointer");
    FAILS(run_with([](auto &a) { a.ref_C.reset(); }), invalid, "C is a null pointer");
    FAILS(run_with([](auto &a) { a.ref_A.reset(a.ref_D.data()); }), invalid, "overlap");
    FAILS(run_with([](auto &a) { a.ref_D.layout() = {0, 0, 0}; }), invalid, "overlap");
    FAILS(run_with([](auto &a) { a.split_k_mode = SplitKMode(-1); }), invalid, "split_k_mode");
    FAILS(run_with([](auto &a) { a.problem_size.mode = Mode(2); }), invalid, "mode");
    CHECK(test.d == test.c && has(cutlassGetStatusString(invalid), "invalid"));
}

static void a_kernel_refuses_what_cutlass_does() {
    using Unity = ImplicitGemm<Operator::kDgrad, float, float, IteratorAlgorithm::kAnalytic,
                               StrideSupport::kUnity>;
    using Optimized = ImplicitGemm<Operator::kFprop, float, float, IteratorAlgorithm::kOptimized>;
    using Fixed = ImplicitGemm<Operator::kFprop, float, float, IteratorAlgorithm::kFixedChannels>;
    const Conv2dProblemSize wide({1, 40, 40, 3}, {4, 33, 33, 3}, Tensor4DCoord(1, 40, 40, 4));
    FAILS(Unity::can_implement(awkward()), Status::kErrorNotSupported, "stride");
    FAILS(Optimized::can_implement(wide), Status::kErrorNotSupported, "33x33");
    FAILS(Fixed::can_implement(wide), Status::kErrorInvalidProblem, "3 channels");
}

static void a_problem_has_cutlasss_sizes() {
    const Conv2dProblemSize p = awkward(), none;
    CHECK(p.P == 4 && p.Q == 8 && p.padding() == Tensor4DCoord(1, 1, 2, 2));
    CHECK(p == Conv2dProblemSize(2, 7, 9, 8, 6, 3, 2, 4, 8, 1, 2, 2, 1, 1, 3, Mode::kConvolution));
    CHECK(p != none && none.mode == Mode::kConvolution && none.stride_h == 1 && none.N == 0);
    CHECK(p.reset_split_k_slices(4).split_k_slices == 4 && p.split_k_slices == 1);
    CHECK(p.reset_mode(Mode::kConvolution).mode == Mode::kConvolution);
    using cutlass::gemm::GemmCoord;
    CHECK(implicit_gemm_problem_size(Operator::kFprop, p) == GemmCoord(64, 6, 48));
    CHECK(implicit_gemm_problem_size(Operator::kDgrad, p) == GemmCoord(126, 8, 36));
    CHECK(implicit_gemm_problem_size(Operator::kWgrad, p) == GemmCoord(6, 48, 64));

    const Conv2dProblemSize same(1, 8, 9, 4, 8, 9, 2, 5, 3, Mode::kCrossCorrelation);
    CHECK(same.pad_h == 2 && same.pad_w == 1 && same.output_extent() == Tensor4DCoord(1, 8, 9, 2));
    // PyTorch's P would be 4.
    const Conv2dProblemSize odd({1, 8, 8, 1}, {1, 3, 3, 1}, {0, 0, 0, 0}, {1, 0}, {2, 2});
    CHECK(odd.P == 3 && odd.Q == 0);
    const Tensor4DCoord large(2048, 2048, 2048, 1);
    CHECK(Conv2dProblemSize(large, large, large).activation_size() == int64_t{1} << 33);
}

// Every finite number keeps its value, and one between two goes to the nearer, or else the even.
template <class T>
static void check_rounding(int fraction_bits, int bias) {
    const auto value_of = [&](int bits) {
        const int exponent = bits >> fraction_bits, fraction = bits % (1 << fraction_bits);
        const double digits = exponent ? fraction + (1 << fraction_bits) : 2 * fraction;
        return std::ldexp(digits, exponent - bias - fraction_bits);
    };
    for (int bits = 0; bits < (2 * bias + 1) << fraction_bits; bits++) {
        const auto value = static_cast<float>(value_of(bits));
        const auto middle = static_cast<float>((value_of(bits) + value_of(bits + 1)) / 2);
        CHECK(T::bitcast(static_cast<uint16_t>(bits)) == value && T(-value).raw() == bits + 0x8000);
        CHECK(T(middle).raw() == bits + bits % 2 && T(std::nextafter(middle, 0.0f)).raw() == bits);
        CHECK(T(std::nextafter(middle, INFINITY)).raw() == bits + 1);
    }
    CHECK(std::isnan(float(T(NAN))) && T(-INFINITY) == -INFINITY);
}

static void short_floats_round_to_the_nearest() {
    static_assert(sizeof(half_t) == 2 && std::is_trivial_v<half_t> && sizeof(tfloat32_t) == 4);
    check_rounding<half_t>(10, 15);
    check_rounding<bfloat16_t>(7, 127);
    CHECK(tfloat32_t(2049) == 2048 && tfloat32_t(2051) == 2052 && tfloat32_t(0x1p100) == 0x1p100);
    half_t sum = half_t(2047) + half_t(2);
    sum /= -half_t(4);
    CHECK(sum == -512 && sum * 0.25f == -128);
}

int main() {
    RUN(each_mode_and_split<Operator::kFprop>);
    RUN(each_mode_and_split<Operator::kDgrad>);
    RUN(each_mode_and_split<Operator::kWgrad>);
    RUN(each_type_and_algorithm);
    RUN(a_bias_and_a_relu_go_to_a_d_with_gaps);
    RUN(c_may_be_d_or_absent);
    RUN(only_split_k_needs_a_workspace);
    RUN(a_bad_problem_is_invalid_and_leaves_d_alone);
    RUN(bad_arguments_are_refused);
    RUN(a_kernel_refuses_what_cutlass_does);
    RUN(a_problem_has_cutlasss_sizes);
    RUN(short_floats_round_to_the_nearest);
}
