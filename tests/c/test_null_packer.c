// Gives the memory packer NULL for each pointer, and other bad input.

#include "check.h"

static const int64_t lower[] = {0, 1, 2}, upper[] = {2, 3, 4}, size[] = {8, 4, 8};

static void null_is_refused_except_for_options_and_empty_arrays(void) {
    int64_t offsets[3];
    size_t bytes = 1;
    tenon_packer_options_init(NULL, sizeof(tenon_packer_options));
    INVALID(tenon_plan_memory(NULL, upper, size, 3, NULL, offsets, &bytes), "lower is NULL");
    INVALID(tenon_plan_memory(lower, NULL, size, 3, NULL, offsets, &bytes), "upper is NULL");
    INVALID(tenon_plan_memory(lower, upper, NULL, 3, NULL, offsets, &bytes), "size_bytes is NULL");
    INVALID(tenon_plan_memory(lower, upper, size, 3, NULL, NULL, &bytes), "out_offsets is NULL");
    INVALID(tenon_plan_memory(lower, upper, size, 3, NULL, offsets, NULL), "out_arena_bytes is");
    OK(tenon_plan_memory(NULL, NULL, NULL, 0, NULL, NULL, &bytes));
    CHECK(bytes == 0);
    OK(tenon_plan_memory(lower, upper, size, 3, NULL, offsets, &bytes));
    CHECK(bytes == 12 && offsets[0] == offsets[2] && offsets[0] != offsets[1]);
}

static void a_failed_call_writes_nothing(void) {
    const int64_t negative[] = {8, 4, -1};
    int64_t offsets[] = {7, 7, 7};
    size_t bytes = 7;
    DEFAULTS(tenon_packer_options, options);
    options.alignment = 0;
    INVALID(tenon_plan_memory(lower, upper, size, 3, &options, offsets, &bytes), "alignment is 0");
    INVALID(tenon_plan_memory(upper, lower, size, 3, NULL, offsets, &bytes), "upper[0] is 0");
    INVALID(tenon_plan_memory(lower, upper, negative, 3, NULL, offsets, &bytes), "size[2] is -1");
    CHECK(bytes == 7 && offsets[0] == 7 && offsets[1] == 7 && offsets[2] == 7);
}

int main(void) {
    RUN(null_is_refused_except_for_options_and_empty_arrays);
    RUN(a_failed_call_writes_nothing);
    return 0;
}
