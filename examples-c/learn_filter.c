// Learns a 3x3 filter from an image and what the filter made of it, with convolution plans.
//
//     cc learn_filter.c -o learn_filter $(pkg-config --cflags --libs tenon)

#include <stdio.h>
#include <stdlib.h>
#include <tenon.h>

enum { SIDE = 32, STEPS = 50 };

static void check(tenon_status status) {
    if (status != TENON_OK) {
        fprintf(stderr, "learn_filter: %s\n", tenon_last_error());
        exit(EXIT_FAILURE);
    }
}

static tenon_conv_plan *make_plan(tenon_conv_operator op) {
    tenon_conv_problem problem;
    tenon_conv_problem_init(&problem, sizeof problem);
    problem.height = problem.width = SIDE;
    problem.channels = problem.filters = 1;
    problem.filter_height = problem.filter_width = 3;
    problem.pad_top = problem.pad_bottom = problem.pad_left = problem.pad_right = 1;

    tenon_conv_options options;
    tenon_conv_options_init(&options, sizeof options);
    options.op = op;
    options.changing_weights = 1;

    tenon_conv_plan *plan;
    check(tenon_conv_plan_create(NULL, &problem, &options, &plan));
    return plan;
}

// A square of our own floats as an NHWC image or a KRSC filter, without a copy.
static tenon_tensor *wrap(float *data, int64_t side) {
    const int64_t shape[] = {1, side, side, 1};
    tenon_tensor_info info;
    tenon_tensor_info_init(&info, sizeof info);
    info.data = data;
    info.dtype = TENON_DTYPE_F32;
    info.shape = shape;
    info.rank = 4;

    tenon_tensor *tensor;
    check(tenon_tensor_wrap(&info, NULL, NULL, &tensor));
    return tensor;
}

static tenon_conv_arguments operands(const tenon_tensor *a, const tenon_tensor *b) {
    tenon_conv_arguments arguments;
    tenon_conv_arguments_init(&arguments, sizeof arguments);
    arguments.a = a;
    arguments.b = b;
    return arguments;
}

int main(void) {
    static float pixels[SIDE * SIDE], errors[SIDE * SIDE], learned[9];
    static float sobel[9] = {-1, 0, 1, -2, 0, 2, -1, 0, 1};
    for (int i = 0; i < SIDE * SIDE; i++) pixels[i] = rand() < RAND_MAX / 2 ? -1.0f : 1.0f;
    tenon_tensor *x = wrap(pixels, SIDE), *dy = wrap(errors, SIDE);
    tenon_tensor *secret = wrap(sobel, 3), *w = wrap(learned, 3);
    tenon_conv_plan *fprop = make_plan(TENON_CONV_OPERATOR_FPROP);
    tenon_conv_plan *wgrad = make_plan(TENON_CONV_OPERATOR_WGRAD);

    tenon_tensor *target;
    const tenon_conv_arguments example = operands(x, secret);
    check(tenon_conv_plan_run(fprop, &example, &target));

    // dy = fprop(x, w) - target
    tenon_conv_arguments forward = operands(x, w);
    forward.c = target;
    forward.beta = -1;

    // w = w - rate * wgrad(dy, x)
    tenon_conv_arguments update = operands(dy, x);
    update.alpha = -0.5f / (SIDE * SIDE);
    update.c = w;
    update.beta = 1;

    for (int step = 0; step < STEPS; step++) {
        check(tenon_conv_plan_run_into(fprop, &forward, NULL, 0, dy));
        check(tenon_conv_plan_run_into(wgrad, &update, NULL, 0, w));
    }
    for (int i = 0; i < 9; i++) {
        // The small addition keeps a zero from being printed with a minus sign.
        printf("%6.2f%s", learned[i] + 1e-4, i % 3 == 2 ? "\n" : "");
    }

    tenon_conv_plan_destroy(wgrad);
    tenon_conv_plan_destroy(fprop);
    tenon_tensor_destroy(target);
    tenon_tensor_destroy(w);
    tenon_tensor_destroy(secret);
    tenon_tensor_destroy(dy);
    tenon_tensor_destroy(x);
    return EXIT_SUCCESS;
}
