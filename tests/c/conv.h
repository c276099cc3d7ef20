// What the tests of convolutions share.

#ifndef TENON_TESTS_CONV_H
#define TENON_TESTS_CONV_H

#include "check.h"

enum {
    FPROP = TENON_CONV_OPERATOR_FPROP,
    DGRAD = TENON_CONV_OPERATOR_DGRAD,
    WGRAD = TENON_CONV_OPERATOR_WGRAD
};

// No two of its sizes could be swapped unnoticed. Its output is 2 x 5 x 4 x 6.
static inline tenon_conv_problem odd_problem(void) {
    DEFAULTS(tenon_conv_problem, problem);
    problem.batch = 2;
    problem.height = 9;
    problem.width = 7;
    problem.channels = 8;
    problem.filters = 6;
    problem.filter_height = 3;
    problem.filter_width = 2;
    problem.pad_top = 2;
    problem.pad_bottom = 1;
    problem.pad_left = 0;
    problem.pad_right = 5;
    problem.stride_height = 2;
    problem.stride_width = 3;
    problem.dilation_height = 1;
    problem.dilation_width = 2;
    problem.groups = 2;
    return problem;
}

static inline size_t count_of(const int64_t *shape, size_t rank) {
    size_t count = 1;
    for (size_t axis = 0; axis < rank; axis++) count *= (size_t)shape[axis];
    return count;
}

// A float tensor of integers from -3 to 3, whose sums are exact.
static inline tenon_tensor *small_integers(const int64_t *shape, size_t rank) {
    tenon_tensor *tensor;
    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, shape, rank, &tensor));
    float *values = floats(tensor, count_of(shape, rank));
    for (size_t i = 0; i < count_of(shape, rank); i++) values[i] = (float)(rand() % 7 - 3);
    return tensor;
}

// A float plan, with tensors to run it on.
typedef struct {
    tenon_conv_plan *plan;
    tenon_conv_plan_info info;
    tenon_tensor *a, *b, *d;
    size_t d_count;
    tenon_conv_arguments arguments;
} fixture;

static inline fixture fixture_create(const tenon_conv_problem *problem,
                                     const tenon_conv_options *options) {
    fixture made;
    OK(tenon_conv_plan_create(NULL, problem, options, &made.plan));
    tenon_conv_plan_info_init(&made.info, sizeof made.info);
    OK(tenon_conv_plan_describe(made.plan, &made.info));
    made.a = small_integers(made.info.a_shape, 4);
    made.b = small_integers(made.info.b_shape, 4);
    made.d = small_integers(made.info.c_shape, 4);
    made.d_count = count_of(made.info.c_shape, 4);
    tenon_conv_arguments_init(&made.arguments, sizeof made.arguments);
    made.arguments.a = made.a;
    made.arguments.b = made.b;
    return made;
}

static inline void fixture_destroy(const fixture *made) {
    tenon_tensor_destroy(made->a);
    tenon_tensor_destroy(made->b);
    tenon_tensor_destroy(made->d);
    tenon_conv_plan_destroy(made->plan);
}

#endif
