// Convolutions from C: that each field reaches the library, and that a refusal changes nothing.

#include <math.h>

#include "conv.h"

enum { MOST = 2048 };

// The definition of all three operators: each adds the products of two tensors to the third.
static void sum_directly(const tenon_conv_problem *p, int op, const fixture *f, float *sums) {
    float *a = floats(f->a, count_of(f->info.a_shape, 4));
    float *b = floats(f->b, count_of(f->info.b_shape, 4));
    float *x = op == FPROP ? a : op == DGRAD ? sums : b;
    float *w = op == WGRAD ? sums : b, *y = op == FPROP ? sums : a;
    const int64_t *out = op == FPROP ? f->info.c_shape : f->info.a_shape;
    const int64_t R = p->filter_height, S = p->filter_width, C = p->channels / p->groups;
    const bool is_flipped = p->mode == TENON_CONV_MODE_CONVOLUTION;
    memset(sums, 0, f->d_count * sizeof *sums);
    for (int64_t i = 0; i < (int64_t)count_of(out, 4); i++) {
        const int64_t k = i % out[3], q = i / out[3] % out[2], row = i / out[3] / out[2];
        for (int64_t j = 0; j < R * S * C; j++) {
            const int64_t r = is_flipped ? R - 1 - j / C / S : j / C / S;
            const int64_t s = is_flipped ? S - 1 - j / C % S : j / C % S;
            const int64_t h = row % out[1] * p->stride_height + r * p->dilation_height - p->pad_top;
            const int64_t v = q * p->stride_width + s * p->dilation_width - p->pad_left;
            if (h < 0 || h >= p->height || v < 0 || v >= p->width) continue;
            const int64_t pixel = (row / out[1] * p->height + h) * p->width + v;
            float *x_at = &x[pixel * p->channels + k / (p->filters / p->groups) * C + j % C];
            float *w_at = &w[k * R * S * C + j];
            if (op == FPROP) y[i] += *x_at * *w_at;
            if (op == DGRAD) *x_at += y[i] * *w_at;
            if (op == WGRAD) *w_at += y[i] * *x_at;
        }
    }
}

static bool holds(const tenon_tensor *tensor, const float *expected, size_t count) {
    const float *values = floats(tensor, count);
    for (size_t i = 0; i < count; i++) {
        if (values[i] != expected[i]) return false;
    }
    return true;
}

static void a_problem_gives_its_sizes(void) {
    tenon_conv_problem problem = odd_problem();
    int64_t sizes[5] = {0};
    size_t count;
    OK(tenon_conv_problem_output_size(&problem, sizes));
    CHECK(sizes[0] == 5 && sizes[1] == 4 && sizes[2] == 0);
    OK(tenon_conv_problem_gemm_size(&problem, FPROP, sizes));
    CHECK(sizes[0] == 2 * 5 * 4 && sizes[1] == 6 && sizes[2] == 3 * 2 * 4 && sizes[3] == 0);
    OK(tenon_conv_problem_extent(&problem, WGRAD, TENON_CONV_OPERAND_C, sizes));
    CHECK(sizes[0] == 6 && sizes[1] == 3 && sizes[2] == 2 && sizes[3] == 4 && sizes[4] == 0);
    OK(tenon_conv_problem_element_count(&problem, WGRAD, TENON_CONV_OPERAND_B, &count));
    CHECK(count == 2 * 9 * 7 * 8);

    problem.output_height = 11;
    INVALID(tenon_conv_problem_output_size(&problem, sizes), "output_width is -1");
    problem.output_width = 1;
    OK(tenon_conv_problem_extent(&problem, DGRAD, TENON_CONV_OPERAND_A, sizes));
    CHECK(sizes[0] == 2 && sizes[1] == 11 && sizes[2] == 1 && sizes[3] == 6);
}

static void check_operator(const tenon_conv_problem *problem, int op) {
    DEFAULTS(tenon_conv_options, options);
    options.op = op;
    const fixture f = fixture_create(problem, &options);
    float expected[MOST];
    sum_directly(problem, op, &f, expected);
    CHECK(f.info.algorithm != TENON_CONV_ALGORITHM_AUTO && f.info.kernel[0] != '\0');
    CHECK(f.info.flops == 2 * (2 * 5 * 4 * 6) * (3 * 2 * 4));

    tenon_tensor *fresh, *sums;
    OK(tenon_conv_plan_run(f.plan, &f.arguments, &fresh));
    OK(tenon_conv_plan_run_into(f.plan, &f.arguments, NULL, 0, f.d));
    CHECK(holds(fresh, expected, f.d_count) && holds(f.d, expected, f.d_count));

    void *data;
    size_t count;
    OK(tenon_conv_reference(NULL, problem, op, f.a, f.b, &sums));
    OK(tenon_tensor_data(sums, TENON_DTYPE_F64, &data, &count));
    CHECK(count == f.d_count);
    for (size_t i = 0; i < count; i++) CHECK(((double *)data)[i] == expected[i]);
    tenon_tensor_destroy(sums);
    tenon_tensor_destroy(fresh);
    fixture_destroy(&f);
}

static void each_operator_and_mode_matches_its_definition(void) {
    tenon_conv_problem problem = odd_problem();
    for (int op = FPROP; op <= WGRAD; op++) check_operator(&problem, op);
    problem.mode = TENON_CONV_MODE_CONVOLUTION;
    for (int op = FPROP; op <= WGRAD; op++) check_operator(&problem, op);
}

static void each_algorithm_can_be_asked_for(void) {
    tenon_conv_problem problem = odd_problem();
    problem.filters = problem.channels;
    problem.filter_width = 3;
    problem.stride_height = problem.stride_width = problem.dilation_width = 1;
    DEFAULTS(tenon_conv_options, options);
    for (options.algorithm = TENON_CONV_ALGORITHM_ANALYTIC;
         options.algorithm <= TENON_CONV_ALGORITHM_WINOGRAD; options.algorithm++) {
        problem.groups = options.algorithm == TENON_CONV_ALGORITHM_DEPTHWISE ? problem.channels : 1;
        const fixture f = fixture_create(&problem, &options);
        CHECK(f.info.algorithm == options.algorithm);
        float expected[MOST];
        sum_directly(&problem, FPROP, &f, expected);
        OK(tenon_conv_plan_run_into(f.plan, &f.arguments, NULL, 0, f.d));
        const float *found = floats(f.d, f.d_count);
        const float bound = options.algorithm == TENON_CONV_ALGORITHM_WINOGRAD ? 0.01f : 0;
        for (size_t i = 0; i < f.d_count; i++) CHECK(fabsf(found[i] - expected[i]) <= bound);
        fixture_destroy(&f);
    }
    options.algorithm = TENON_CONV_ALGORITHM_WINOGRAD;
    options.allow_winograd = 0;
    INVALID(tenon_conv_can_implement(NULL, &problem, &options), "allow_winograd");
}

// A tensor of one element.
static tenon_tensor *single(void *data, tenon_dtype dtype) {
    const int64_t shape[] = {1, 1, 1, 1};
    DEFAULTS(tenon_tensor_info, info);
    info.data = data;
    info.dtype = dtype;
    info.shape = shape;
    info.rank = 4;
    tenon_tensor *tensor;
    OK(tenon_tensor_wrap(&info, NULL, NULL, &tensor));
    return tensor;
}

static void half_precision_has_its_own_output_dtype(void) {
    DEFAULTS(tenon_conv_problem, problem);
    problem.height = problem.width = problem.filter_height = problem.filter_width = 1;
    problem.channels = problem.filters = 1;
    DEFAULTS(tenon_conv_options, options);
    options.dtype = TENON_DTYPE_F16;
    options.output_dtype = TENON_DTYPE_BF16;
    tenon_conv_plan *plan;
    OK(tenon_conv_plan_create(NULL, &problem, &options, &plan));

    uint16_t f16_of_1024 = 0x6400, product = 0;
    const uint16_t bf16_of_its_square = 0x4980;  // That is too large for float16.
    tenon_tensor *x = single(&f16_of_1024, TENON_DTYPE_F16);
    tenon_tensor *y = single(&product, TENON_DTYPE_BF16);
    DEFAULTS(tenon_conv_arguments, arguments);
    arguments.a = arguments.b = x;
    OK(tenon_conv_plan_run_into(plan, &arguments, NULL, 0, y));
    CHECK(product == bf16_of_its_square);
    tenon_tensor_destroy(y);
    tenon_tensor_destroy(x);
    tenon_conv_plan_destroy(plan);
}

static void packed_weights_outlive_their_plan_and_tensor(void) {
    const tenon_conv_problem problem = odd_problem();
    fixture first = fixture_create(&problem, NULL), second = fixture_create(&problem, NULL);
    float expected[MOST];
    memcpy(floats(second.b, 144), floats(first.b, 144), 144 * sizeof(float));
    sum_directly(&problem, FPROP, &second, expected);

    tenon_conv_weights *weights;
    size_t bytes;
    OK(tenon_conv_plan_pack_weights(first.plan, first.b, &weights));
    fixture_destroy(&first);
    OK(tenon_conv_weights_bytes(weights, &bytes));
    CHECK(bytes >= 144 * sizeof(float));

    second.arguments.packed_weights = weights;
    INVALID(tenon_conv_plan_run_into(second.plan, &second.arguments, NULL, 0, second.d), "both");
    second.arguments.b = NULL;
    bytes = second.info.packed_workspace_bytes;
    char *block = malloc(bytes + 1);
    OK(tenon_conv_plan_run_into(second.plan, &second.arguments, block + 1, bytes, second.d));
    CHECK(holds(second.d, expected, second.d_count));
    free(block);
    tenon_conv_weights_destroy(weights);
    fixture_destroy(&second);
}

static void the_epilogue_works_in_place(void) {
    const tenon_conv_problem problem = odd_problem();
    fixture f = fixture_create(&problem, NULL);
    tenon_tensor *bias = small_integers(&problem.filters, 1);
    float expected[MOST];
    sum_directly(&problem, FPROP, &f, expected);
    for (size_t i = 0; i < f.d_count; i++) {
        const float sum = 2 * expected[i] + floats(bias, 6)[i % 6] - floats(f.d, f.d_count)[i];
        expected[i] = fminf(sum, 7);
    }
    f.arguments.alpha = 2;
    f.arguments.beta = -1;
    f.arguments.c = f.d;
    f.arguments.bias = bias;
    f.arguments.activation = TENON_ACTIVATION_CLAMP;
    f.arguments.activation_q = 7;
    OK(tenon_conv_plan_run_into(f.plan, &f.arguments, NULL, 0, f.d));
    CHECK(holds(f.d, expected, f.d_count));
    tenon_tensor_destroy(bias);
    fixture_destroy(&f);
}

// Checks that a struct is refused with one field changed.
#define REFUSED_WITH(given, field, value, call, text) \
    do {                                              \
        char saved[sizeof given];                     \
        memcpy(saved, &given, sizeof given);          \
        given.field = value;                          \
        INVALID(call, text);                          \
        memcpy(&given, saved, sizeof given);          \
    } while (0)

static void bad_problems_and_options_are_refused(void) {
    tenon_conv_problem problem = odd_problem();
    DEFAULTS(tenon_conv_options, options);
    int64_t sizes[4];
#define ASK tenon_conv_can_implement(NULL, &problem, &options)
    OK(ASK);
    REFUSED_WITH(problem, struct_size, 3, ASK, "struct_size is 3");
    REFUSED_WITH(problem, pad_left, -2, ASK, "pad_left is -2");
    REFUSED_WITH(problem, batch, 0, ASK, "batch");
    REFUSED_WITH(problem, stride_width, 0, ASK, "stride");
    REFUSED_WITH(problem, groups, 5, ASK, "groups");
    REFUSED_WITH(problem, filter_height, 13, ASK, "13");
    REFUSED_WITH(problem, height, INT64_MAX, ASK, "9223372036854775807");
    REFUSED_WITH(problem, mode, 2, ASK, "mode is 2");
    REFUSED_WITH(options, op, 3, ASK, "op is 3");
    REFUSED_WITH(options, algorithm, -1, ASK, "algorithm is -1");
    REFUSED_WITH(options, stride_support, 2, ASK, "stride_support is 2");
    REFUSED_WITH(options, split_k, 4, ASK, "split_k is 4");
    REFUSED_WITH(options, layout, 2, ASK, "layout is 2");
    REFUSED_WITH(options, dtype, 99, ASK, "dtype is 99");
    REFUSED_WITH(options, output_dtype, 99, ASK, "output_dtype");
    INVALID(tenon_conv_problem_extent(&problem, FPROP, 3, sizes), "operand is 3");
    options.op = DGRAD;
    options.stride_support = TENON_CONV_STRIDE_SUPPORT_UNITY;
    FAILS(ASK, TENON_UNSUPPORTED, "stride");
}

static void a_refused_run_writes_nothing(void) {
    const tenon_conv_problem problem = odd_problem();
    DEFAULTS(tenon_conv_options, options);
    options.split_k = TENON_CONV_SPLIT_K_PARALLEL;
    options.split_k_slices = 2;
    fixture f = fixture_create(&problem, &options);
    CHECK(f.info.split_k == TENON_CONV_SPLIT_K_PARALLEL && f.info.split_k_slices == 2);
    float before[MOST];
    memcpy(before, floats(f.d, f.d_count), f.d_count * sizeof(float));

#define TRY tenon_conv_plan_run_into(f.plan, &f.arguments, NULL, 0, f.d)
    REFUSED_WITH(f.arguments, a, f.b, TRY, "[6, 3, 2, 4]");
    REFUSED_WITH(f.arguments, bias, f.b, TRY, "bias");
    REFUSED_WITH(f.arguments, beta, 1, TRY, "beta");
    REFUSED_WITH(f.arguments, activation, 12, TRY, "activation is 12");
    REFUSED_WITH(f.arguments, activation_p, 1, TRY, "takes 0");
    const size_t bytes = f.info.workspace_bytes;
    void *block = malloc(bytes);
    INVALID(tenon_conv_plan_run_into(f.plan, &f.arguments, block, bytes - 1, f.d), "workspace");
    INVALID(tenon_conv_plan_run_into(f.plan, &f.arguments, block, SIZE_MAX, f.d), "workspace");
    float *inside_d = floats(f.d, f.d_count) + 1;
    INVALID(tenon_conv_plan_run_into(f.plan, &f.arguments, inside_d, bytes, f.d), "overlaps y");
    CHECK(holds(f.d, before, f.d_count));

    sum_directly(&problem, FPROP, &f, before);
    OK(tenon_conv_plan_run_into(f.plan, &f.arguments, block, bytes, f.d));
    CHECK(holds(f.d, before, f.d_count));
    free(block);
    fixture_destroy(&f);
}

static void filters_are_interleaved_and_reordered(void) {
    const int64_t shape[] = {32, 1, 1, 64};
    const tenon_conv_interleaved kind = TENON_CONV_INTERLEAVED_FILTERS;
    tenon_tensor *w = small_integers(shape, 4), *mixed, *reordered, *back;
    OK(tenon_conv_interleave(NULL, w, kind, 32, &mixed));
    OK(tenon_conv_reorder_filters(NULL, mixed, &reordered));
    for (size_t c = 0; c < 64; c++) {  // Filter 2 moves to 8.
        CHECK(floats(reordered, MOST)[(c / 32 * 32 + 8) * 32 + c % 32] == floats(w, MOST)[128 + c]);
    }
    OK(tenon_conv_deinterleave(NULL, mixed, kind, &back));
    CHECK(holds(back, floats(w, MOST), MOST));
    tenon_tensor_destroy(back);
    INVALID(tenon_conv_interleave(NULL, w, 2, 32, &back), "kind is 2");
    tenon_tensor_destroy(reordered);
    tenon_tensor_destroy(mixed);
    tenon_tensor_destroy(w);
}

int main(void) {
    RUN(a_problem_gives_its_sizes);
    RUN(each_operator_and_mode_matches_its_definition);
    RUN(each_algorithm_can_be_asked_for);
    RUN(half_precision_has_its_own_output_dtype);
    RUN(packed_weights_outlive_their_plan_and_tensor);
    RUN(the_epilogue_works_in_place);
    RUN(bad_problems_and_options_are_refused);
    RUN(a_refused_run_writes_nothing);
    RUN(filters_are_interleaved_and_reordered);
    return 0;
}
