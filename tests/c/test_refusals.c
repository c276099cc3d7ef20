// Calls that are refused, and what they leave as it was.

#include <math.h>

#include "scheduler.h"

static void a_bad_policy_changes_no_default(void) {
    DEFAULTS(tenon_buffer_policy, policy);
    DEFAULTS(tenon_context_options, options);
    tenon_context *context;
    policy.shrink_threshold = NAN;
    options.buffer_policy = &policy;
    INVALID(tenon_process_set_buffer_policy(&policy), "shrink_threshold is NaN; expected 0 to 1");
    INVALID(tenon_process_apply_buffer_policy(&policy), "shrink_threshold is NaN");
    INVALID(tenon_context_create(&options, &context), "shrink_threshold is NaN");
    OK(tenon_process_buffer_policy(&policy));
    CHECK(context == NULL && policy.shrink_threshold == 0.5);
}

static void a_buffer_that_cannot_grow_stays_empty(void) {
    DEFAULTS(tenon_buffer_info, info);
    tenon_buffer *buffer;
    OK(tenon_buffer_create(NULL, NULL, &buffer));
    FAILS(tenon_buffer_resize(buffer, SIZE_MAX), TENON_OUT_OF_MEMORY, "cannot allocate");
    OK(tenon_buffer_describe(buffer, &info));
    CHECK(info.data == NULL && info.size_bytes == 0 && info.capacity_bytes == 0);
    tenon_buffer_destroy(buffer);
}

static void the_packer_writes_nothing_unless_it_succeeds(void) {
    const int64_t lower[] = {0, 1, 2}, upper[] = {2, 3, 4};
    const int64_t size[] = {8, 4, 8}, negative[] = {8, 4, -1};
    int64_t offsets[] = {7, 7, 7};
    size_t bytes = 7;
    DEFAULTS(tenon_packer_options, options);
    options.alignment = 0;
    INVALID(tenon_plan_memory(lower, upper, size, 3, &options, offsets, &bytes), "alignment is 0");
    INVALID(tenon_plan_memory(upper, lower, size, 3, NULL, offsets, &bytes), "upper[0] is 0");
    INVALID(tenon_plan_memory(lower, upper, negative, 3, NULL, offsets, &bytes), "size[2] is -1");
    CHECK(bytes == 7 && offsets[0] == 7 && offsets[1] == 7 && offsets[2] == 7);
    OK(tenon_plan_memory(lower, upper, size, 3, NULL, offsets, &bytes));
    CHECK(bytes == 12 && offsets[0] == offsets[2] && offsets[0] != offsets[1]);
}

static void a_receive_that_is_refused_takes_no_message(void) {
    DEFAULTS(tenon_packed_message_info, info);
    tenon_sample_queue *queue;
    tenon_packed_message *message;
    OK(tenon_sample_queue_create(NULL, 1, 4096, &queue));
    OK(tenon_sample_queue_send_packed(queue, NULL, 0, NULL, 0, 0));
    INVALID(tenon_sample_queue_receive(queue, 0, NULL), "out_message is NULL");
    INVALID(tenon_sample_queue_receive_packed(queue, 0, NULL, &message), "out_info is NULL");
    INVALID(tenon_sample_queue_receive_packed(queue, 0, &info, NULL), "out_message is NULL");
    OK(tenon_sample_queue_receive_packed(queue, 0, &info, &message));
    tenon_packed_message_destroy(message);
    tenon_sample_queue_destroy(queue);
}

static void an_import_that_is_refused_takes_no_tensor(void) {
    tenon_tensor *tensor, *imported;
    struct DLManagedTensorVersioned *managed;
    struct DLManagedTensor *legacy;
    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, NULL, 0, &tensor));
    OK(tenon_tensor_to_dlpack(tensor, &managed));
    OK(tenon_tensor_to_dlpack_legacy(tensor, &legacy));
    tenon_tensor_destroy(tensor);
    INVALID(tenon_tensor_from_dlpack(managed, NULL), "out_tensor is NULL");
    OK(tenon_tensor_from_dlpack(managed, &imported));
    tenon_tensor_destroy(imported);
    INVALID(tenon_tensor_from_dlpack_legacy(legacy, NULL), "out_tensor is NULL");
    OK(tenon_tensor_from_dlpack_legacy(legacy, &imported));
    tenon_tensor_destroy(imported);
}

static tenon_status misuse_a_call(void *unused, tenon_call *call) {
    DEFAULTS(tenon_tensor_info, info);
    void *data;
    size_t count;
    (void)unused;
    INVALID(tenon_call_set_output(call, 0, TENON_DTYPE_F32, NULL, 0), "only in infer");
    INVALID(tenon_call_describe(call, 4, 0, &info), "role is 4");
    INVALID(tenon_call_describe(call, TENON_ROLE_INPUT, 1, &info), "index is 1");
    return tenon_call_data(call, TENON_ROLE_INPUT, 0, TENON_DTYPE_I8, &data, &count);
}

static void a_refusal_within_a_callback_is_the_reason_for_its_failure(void) {
    static fault set;
    tenon_graph *graph = times_graph(&set, misuse_a_call, "z");
    tenon_tensor_map *x = vector_named("x", 3, 1), *outputs;
    tenon_scheduler *scheduler;
    OK(tenon_scheduler_create(NULL, graph, NULL, &scheduler));
    INVALID(tenon_scheduler_forward(scheduler, x, NULL, &outputs), "holds float32; expected int8");
    tenon_scheduler_destroy(scheduler);
    tenon_tensor_map_destroy(x);
    tenon_graph_destroy(graph);
}

static void work_for_a_gpu_refuses_what_is_no_gpu(void) {
    tenon_tensor *tensor;
    INVALID(tenon_tensor_create_shareable(NULL, TENON_DTYPE_F32, NULL, 0, &tensor),
            "expected a GPU");
    INVALID(tenon_cuda_set_current_device(-1), "device_index is -1");
}

int main(void) {
    RUN(a_bad_policy_changes_no_default);
    RUN(a_buffer_that_cannot_grow_stays_empty);
    RUN(the_packer_writes_nothing_unless_it_succeeds);
    RUN(a_receive_that_is_refused_takes_no_message);
    RUN(an_import_that_is_refused_takes_no_tensor);
    RUN(a_refusal_within_a_callback_is_the_reason_for_its_failure);
    RUN(work_for_a_gpu_refuses_what_is_no_gpu);
    return 0;
}
