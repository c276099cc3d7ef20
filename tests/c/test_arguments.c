// Constants, struct sizes and numbers that are out of range.

#include "check.h"

static bool is(const char *text, const char *expected) {
    return text != NULL && strcmp(text, expected) == 0;
}

static void constants_have_names(void) {
    char version[32];
    sprintf(version, "%d.%d.%d", TENON_VERSION_MAJOR, TENON_VERSION_MINOR, TENON_VERSION_PATCH);
    CHECK(is(tenon_version(), version));
    CHECK(is(tenon_status_name(TENON_IO_ERROR), "TENON_IO_ERROR"));
    CHECK(tenon_status_name(-1) == NULL);
    CHECK(is(tenon_dtype_name(TENON_DTYPE_BF16), "bfloat16"));
    CHECK(tenon_dtype_bytes(TENON_DTYPE_BF16) == 2);
    CHECK(tenon_dtype_name(8) == NULL && tenon_dtype_bytes(8) == 0);
    CHECK(is(tenon_isa_name(TENON_ISA_AVX2), "avx2") && tenon_isa_name(99) == NULL);
    CHECK(tenon_isa_is_available(TENON_ISA_PORTABLE) && !tenon_isa_is_available(99));
}

static void operators_are_listed_in_order(void) {
    const size_t count = tenon_operator_count();
    bool has_conv = false;
    for (size_t i = 1; i < count; i++) {
        CHECK(strcmp(tenon_operator_name_at(i - 1), tenon_operator_name_at(i)) < 0);
        has_conv |= is(tenon_operator_name_at(i), "Conv");
    }
    CHECK(has_conv && tenon_operator_name_at(count) == NULL);
}

static void passes_are_listed_with_what_they_do(void) {
    const size_t count = tenon_pass_count();
    bool has_folding = false;
    for (size_t i = 0; i < count; i++) {
        CHECK(strlen(tenon_pass_summary_at(i)) > 0);
        has_folding |= is(tenon_pass_name_at(i), "fold_constants");
    }
    CHECK(has_folding && tenon_pass_name_at(count) == NULL && tenon_pass_summary_at(count) == NULL);
}

static void devices_are_counted_and_named(void) {
    size_t count;
    const char *name;
    OK(tenon_device_count(TENON_DEVICE_CPU, &count));
    OK(tenon_device_name(TENON_DEVICE_CPU, 0, &name));
    CHECK(count == 1 && strlen(name) > 0);
    FAILS(tenon_device_name(TENON_DEVICE_CPU, 1, &name), TENON_HARDWARE_ERROR, "cpu:1");
    INVALID(tenon_device_name(TENON_DEVICE_CPU, -1, &name), "device_index is -1");
    INVALID(tenon_device_count(7, &count), "device_type is 7");
}

static void context_options_are_checked(void) {
    DEFAULTS(tenon_context_options, defaults);
    tenon_context_options options;
    tenon_context *context;
#define WITH(field, value) \
    (options = defaults, options.field = value, tenon_context_create(&options, &context))
    INVALID(WITH(device_type, 0), "device_type is 0");
    INVALID(WITH(device_index, -2), "device_index is -2");
    FAILS(WITH(device_index, 3), TENON_HARDWARE_ERROR, "cpu:3");
    INVALID(WITH(threads, SIZE_MAX), "threads is 18446744073709551615");
    INVALID(WITH(isa, 99), "isa is 99");
    for (tenon_isa isa = 1; tenon_isa_name(isa) != NULL; isa++) {
        if (!tenon_isa_is_available(isa)) {
            FAILS(WITH(isa, isa), TENON_UNSUPPORTED, tenon_isa_name(isa));
            continue;
        }
        DEFAULTS(tenon_context_info, info);
        OK(WITH(isa, isa));
        OK(tenon_context_describe(context, &info));
        CHECK(info.isa == isa && info.threads >= 1 && info.device_type == TENON_DEVICE_CPU);
        tenon_context_destroy(context);
    }
}

static void unknown_constants_are_refused(void) {
    tenon_tensor *tensor;
    tenon_tensor_map *map;
    tenon_graph *graph;
    INVALID(tenon_log_set_callback(0, NULL, NULL, NULL), "level is 0");
    INVALID(tenon_tensor_create(NULL, TENON_DTYPE_UNKNOWN, NULL, 0, &tensor), "dtype is 0");
    INVALID(tenon_tensor_create(NULL, INT32_MIN, NULL, 0, &tensor), "dtype is -2147483648");
    INVALID(tenon_tensor_load_npy(NULL, "file", 2, &tensor), "access is 2");
    INVALID(tenon_tensor_map_load_safetensors(NULL, "file", -1, &map), "access is -1");
    FAILS(tenon_graph_create(1, &graph), TENON_UNSUPPORTED, "opset 1");
    OK(tenon_graph_create(17, &graph));
    INVALID(tenon_graph_add_input(graph, "x", 8, NULL, 0), "dtype is 8");
    INVALID(tenon_graph_add_output(graph, "\xff"), "expected UTF-8");
    tenon_graph_destroy(graph);
}

static void sizes_that_overflow_are_refused(void) {
    const int64_t huge[] = {INT64_MAX, 4}, negative[] = {2, -2}, vast[] = {INT64_C(1) << 55};
    tenon_tensor *tensor;
    INVALID(tenon_tensor_create(NULL, TENON_DTYPE_F32, huge, 2, &tensor), "overflows");
    INVALID(tenon_tensor_create(NULL, TENON_DTYPE_F32, negative, 2, &tensor), "[2, -2]");
    INVALID(tenon_tensor_create(NULL, TENON_DTYPE_F32, huge, 33, &tensor), "rank is 33");
    FAILS(tenon_tensor_create(NULL, TENON_DTYPE_F64, vast, 1, &tensor), TENON_OUT_OF_MEMORY,
          "cannot allocate");

    tenon_graph *graph;
    INVALID(tenon_graph_load_onnx_bytes(NULL, "", SIZE_MAX, &graph), "overflows");
    OK(tenon_graph_create(17, &graph));
    INVALID(tenon_graph_add_input(graph, "x", TENON_DTYPE_F32, huge, 2), "overflows");
    INVALID(tenon_graph_add_input(graph, "x", TENON_DTYPE_F32, negative, 2), "[2, -2]");
    tenon_graph_destroy(graph);

    tenon_node *node;
    OK(tenon_node_create("Conv", NULL, &node));
    INVALID(tenon_node_set_ints(node, "pads", huge, SIZE_MAX / 4), "overflows");
    tenon_node_destroy(node);
}

// The options are on the heap, so that valgrind sees any access past their end.
static void an_older_programs_structs_work(void) {
    const size_t up_to_isa = offsetof(tenon_context_options, isa);
    const size_t threads = 3;
    char *options = malloc(up_to_isa);
    tenon_context_options_init((void *)options, up_to_isa);
    memcpy(options + offsetof(tenon_context_options, threads), &threads, sizeof threads);
    tenon_context *context;
    OK(tenon_context_create((void *)options, &context));

    DEFAULTS(tenon_context_info, info);
    info.struct_size = offsetof(tenon_context_info, isa);
    info.isa = -7;
    OK(tenon_context_describe(context, &info));
    CHECK(info.struct_size == offsetof(tenon_context_info, isa));
    CHECK(info.threads == 3 && info.isa == -7);
    tenon_context_destroy(context);
    free(options);
}

static void a_newer_programs_structs_work_unless_they_ask_for_more(void) {
    struct {
        tenon_context_options known;
        int64_t newer;
    } options;
    memset(&options, 0xff, sizeof options);
    tenon_context_options_init(&options.known, sizeof options);
    CHECK(options.known.struct_size == sizeof options && options.newer == 0);
    tenon_context *context;
    OK(tenon_context_create(&options.known, &context));
    tenon_context_destroy(context);
    options.newer = 1;
    FAILS(tenon_context_create(&options.known, &context), TENON_UNSUPPORTED, "does not know");

    struct {
        tenon_context_info known;
        int64_t newer;
    } info;
    tenon_context_info_init(&info.known, sizeof info);
    OK(tenon_context_describe(NULL, &info.known));
    CHECK(info.known.struct_size == sizeof info && info.known.threads >= 1 && info.newer == 0);
}

static void impossible_struct_sizes_are_refused(void) {
    const size_t sizes[] = {0, 4, 12, 1 << 20, SIZE_MAX};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        DEFAULTS(tenon_context_options, options);
        DEFAULTS(tenon_context_info, info);
        tenon_context *context;
        options.struct_size = info.struct_size = sizes[i];
        INVALID(tenon_context_create(&options, &context), "options->struct_size");
        INVALID(tenon_context_describe(NULL, &info), "out_info->struct_size");
    }
}

int main(void) {
    RUN(constants_have_names);
    RUN(operators_are_listed_in_order);
    RUN(passes_are_listed_with_what_they_do);
    RUN(devices_are_counted_and_named);
    RUN(context_options_are_checked);
    RUN(unknown_constants_are_refused);
    RUN(sizes_that_overflow_are_refused);
    RUN(an_older_programs_structs_work);
    RUN(a_newer_programs_structs_work_unless_they_ask_for_more);
    RUN(impossible_struct_sizes_are_refused);
    return 0;
}
