// Gives the buffer policy, statistics, buffers and the current device NULL for each pointer, and
// other bad input.

#include <math.h>

#include "check.h"

static void policies_are_refused_when_null_or_out_of_range(void) {
    DEFAULTS(tenon_buffer_policy, policy);
    tenon_buffer_policy_init(NULL, sizeof policy);
    INVALID(tenon_buffer_policy_check(NULL), "policy is NULL");
    INVALID(tenon_process_buffer_policy(NULL), "out_policy is NULL");
    INVALID(tenon_process_set_buffer_policy(NULL), "policy is NULL");
    INVALID(tenon_process_apply_buffer_policy(NULL), "policy is NULL");
    INVALID(tenon_context_buffer_policy(NULL, NULL), "out_policy is NULL");
    OK(tenon_context_buffer_policy(NULL, &policy));

    policy.shrink_threshold = NAN;
    INVALID(tenon_process_set_buffer_policy(&policy), "shrink_threshold is NaN; expected 0 to 1");
    INVALID(tenon_process_apply_buffer_policy(&policy), "shrink_threshold is NaN");

    DEFAULTS(tenon_context_options, options);
    tenon_context *context;
    options.buffer_policy = &policy;
    INVALID(tenon_context_create(&options, &context), "shrink_threshold is NaN");
    OK(tenon_process_buffer_policy(&policy));
    CHECK(context == NULL && policy.shrink_threshold == 0.5);
}

static void statistics_need_a_place_and_a_known_kind(void) {
    DEFAULTS(tenon_memory_statistics, statistics);
    tenon_memory_statistics_init(NULL, sizeof statistics);
    INVALID(tenon_process_memory_statistics(TENON_MEMORY_HOST, NULL), "out_statistics is NULL");
    INVALID(tenon_context_memory_statistics(NULL, TENON_MEMORY_HOST, NULL), "out_statistics is");
    INVALID(tenon_process_memory_statistics(3, &statistics), "kind is 3");
    OK(tenon_context_memory_statistics(NULL, TENON_MEMORY_DEVICE, &statistics));
    OK(tenon_context_reset_memory_peaks(NULL));
    OK(tenon_context_release_unused_memory(NULL));
}

static void buffers_refuse_null(void) {
    DEFAULTS(tenon_buffer_options, options);
    DEFAULTS(tenon_buffer_info, info);
    tenon_buffer *buffer;
    tenon_tensor *tensor, *none;
    tenon_buffer_options_init(NULL, sizeof options);
    tenon_buffer_info_init(NULL, sizeof info);
    INVALID(tenon_buffer_create(NULL, NULL, NULL), "out_buffer is NULL");
    OK(tenon_buffer_create(NULL, NULL, &buffer));
    OK(tenon_buffer_tensor(buffer, &tensor));

    INVALID(tenon_buffer_resize(NULL, 1), "buffer is NULL");
    INVALID(tenon_buffer_reserve(NULL, 1), "buffer is NULL");
    INVALID(tenon_buffer_reset(NULL), "buffer is NULL");
    INVALID(tenon_buffer_borrow(NULL, tensor), "buffer is NULL");
    INVALID(tenon_buffer_borrow(buffer, NULL), "memory is NULL");
    INVALID(tenon_buffer_describe(NULL, &info), "buffer is NULL");
    INVALID(tenon_buffer_describe(buffer, NULL), "out_info is NULL");
    INVALID(tenon_buffer_tensor(NULL, &none), "buffer is NULL");
    INVALID(tenon_buffer_tensor(buffer, NULL), "out_tensor is NULL");
    FAILS(tenon_buffer_resize(buffer, SIZE_MAX), TENON_OUT_OF_MEMORY, "cannot allocate");
    OK(tenon_buffer_describe(buffer, &info));
    CHECK(none == NULL && info.data == NULL && info.size_bytes == 0 && info.capacity_bytes == 0);

    tenon_tensor_destroy(tensor);
    tenon_buffer_destroy(buffer);
    tenon_buffer_destroy(NULL);
}

static void the_current_device_needs_a_place_and_an_index(void) {
    INVALID(tenon_cuda_current_device(NULL), "out_index is NULL");
    INVALID(tenon_cuda_stream_device(NULL, NULL), "out_index is NULL");
    INVALID(tenon_cuda_set_current_device(-1), "device_index is -1");
}

int main(void) {
    RUN(policies_are_refused_when_null_or_out_of_range);
    RUN(statistics_need_a_place_and_a_known_kind);
    RUN(buffers_refuse_null);
    RUN(the_current_device_needs_a_place_and_an_index);
    return 0;
}
