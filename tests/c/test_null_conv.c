// Gives NULL for each pointer of each convolution function.

#include "conv.h"

#define REFUSES(call, name) INVALID(call, name " is NULL")

// A call that should set `handle` to NULL as it fails.
#define CLEARS(handle, call, name) \
    do {                           \
        handle = (void *)&handle;  \
        REFUSES(call, name);       \
        CHECK(handle == NULL);     \
    } while (0)

static tenon_conv_problem problem;
static fixture f;
static tenon_tensor *tensor;
static size_t count;

static void destroy_and_init_accept_null(void) {
    tenon_conv_plan_destroy(NULL);
    tenon_conv_weights_destroy(NULL);
    CHECK(strcmp(tenon_last_error(), "") == 0);
    tenon_conv_problem_init(NULL, sizeof(tenon_conv_problem));
    tenon_conv_options_init(NULL, sizeof(tenon_conv_options));
    tenon_conv_plan_info_init(NULL, sizeof(tenon_conv_plan_info));
    tenon_conv_arguments_init(NULL, sizeof(tenon_conv_arguments));
    CHECK(strstr(tenon_last_error(), "is NULL"));
}

static void problems_refuse_null(void) {
    int64_t sizes[4];
    REFUSES(tenon_conv_problem_output_size(NULL, sizes), "problem");
    REFUSES(tenon_conv_problem_output_size(&problem, NULL), "out_sizes");
    REFUSES(tenon_conv_problem_gemm_size(NULL, FPROP, sizes), "problem");
    REFUSES(tenon_conv_problem_gemm_size(&problem, FPROP, NULL), "out_sizes");
    REFUSES(tenon_conv_problem_extent(NULL, FPROP, TENON_CONV_OPERAND_A, sizes), "problem");
    REFUSES(tenon_conv_problem_extent(&problem, FPROP, TENON_CONV_OPERAND_A, NULL), "out_sizes");
    REFUSES(tenon_conv_problem_element_count(NULL, FPROP, TENON_CONV_OPERAND_A, &count), "problem");
    REFUSES(tenon_conv_problem_element_count(&problem, FPROP, TENON_CONV_OPERAND_A, NULL), "out_count");
}

static void plans_and_weights_refuse_null(void) {
    tenon_conv_plan *plan;
    tenon_conv_weights *weights;
    REFUSES(tenon_conv_can_implement(NULL, NULL, NULL), "problem");
    CLEARS(plan, tenon_conv_plan_create(NULL, NULL, NULL, &plan), "problem");
    REFUSES(tenon_conv_plan_create(NULL, &problem, NULL, NULL), "out_plan");
    REFUSES(tenon_conv_plan_describe(NULL, &f.info), "plan");
    REFUSES(tenon_conv_plan_describe(f.plan, NULL), "out_info");
    CLEARS(weights, tenon_conv_plan_pack_weights(NULL, f.b, &weights), "plan");
    CLEARS(weights, tenon_conv_plan_pack_weights(f.plan, NULL, &weights), "weights");
    REFUSES(tenon_conv_plan_pack_weights(f.plan, f.b, NULL), "out_weights");
    OK(tenon_conv_plan_pack_weights(f.plan, f.b, &weights));
    REFUSES(tenon_conv_weights_bytes(NULL, &count), "weights");
    REFUSES(tenon_conv_weights_bytes(weights, NULL), "out_bytes");
    tenon_conv_weights_destroy(weights);
}

static void runs_refuse_null(void) {
    CLEARS(tensor, tenon_conv_plan_run(NULL, &f.arguments, &tensor), "plan");
    CLEARS(tensor, tenon_conv_plan_run(f.plan, NULL, &tensor), "arguments");
    REFUSES(tenon_conv_plan_run(f.plan, &f.arguments, NULL), "out_d");
    REFUSES(tenon_conv_plan_run_into(NULL, &f.arguments, NULL, 0, f.d), "plan");
    REFUSES(tenon_conv_plan_run_into(f.plan, NULL, NULL, 0, f.d), "arguments");
    REFUSES(tenon_conv_plan_run_into(f.plan, &f.arguments, NULL, 1, f.d), "workspace");
    REFUSES(tenon_conv_plan_run_into(f.plan, &f.arguments, NULL, 0, NULL), "d");

    DEFAULTS(tenon_conv_arguments, arguments);
    REFUSES(tenon_conv_plan_run_into(f.plan, &arguments, NULL, 0, f.d), "arguments->a");
    arguments.a = f.a;
    REFUSES(tenon_conv_plan_run_into(f.plan, &arguments, NULL, 0, f.d), "arguments->b");
    arguments.b = f.b;
    OK(tenon_conv_plan_run_into(f.plan, &arguments, NULL, 0, f.d));
}

static void helpers_refuse_null(void) {
    const tenon_conv_interleaved kind = TENON_CONV_INTERLEAVED_ACTIVATIONS;
    CLEARS(tensor, tenon_conv_reference(NULL, NULL, FPROP, f.a, f.b, &tensor), "problem");
    CLEARS(tensor, tenon_conv_reference(NULL, &problem, FPROP, NULL, f.b, &tensor), "a");
    CLEARS(tensor, tenon_conv_reference(NULL, &problem, FPROP, f.a, NULL, &tensor), "b");
    REFUSES(tenon_conv_reference(NULL, &problem, FPROP, f.a, f.b, NULL), "out_sums");
    CLEARS(tensor, tenon_conv_interleave(NULL, NULL, kind, 4, &tensor), "source");
    REFUSES(tenon_conv_interleave(NULL, f.a, kind, 4, NULL), "out_tensor");
    CLEARS(tensor, tenon_conv_deinterleave(NULL, NULL, kind, &tensor), "source");
    REFUSES(tenon_conv_deinterleave(NULL, f.a, kind, NULL), "out_tensor");
    CLEARS(tensor, tenon_conv_reorder_filters(NULL, NULL, &tensor), "source");
    REFUSES(tenon_conv_reorder_filters(NULL, f.a, NULL), "out_tensor");
}

int main(void) {
    problem = odd_problem();
    f = fixture_create(&problem, NULL);
    RUN(destroy_and_init_accept_null);
    RUN(problems_refuse_null);
    RUN(plans_and_weights_refuse_null);
    RUN(runs_refuse_null);
    RUN(helpers_refuse_null);
    fixture_destroy(&f);
    return 0;
}
