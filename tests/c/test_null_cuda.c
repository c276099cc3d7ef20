// The functions for GPUs refuse NULL, on a machine with or without one.

#include "check.h"

static const int64_t SHAPE[] = {2};

static void contexts(void) {
    INVALID(tenon_context_shared(TENON_DEVICE_CPU, 0, NULL), "out_context is NULL");
    OK(tenon_context_synchronize(NULL));
    INVALID(tenon_cuda_can_access_peer(0, 1, NULL), "out_can_access is NULL");
}

static void tensors(void) {
    tenon_tensor *tensor = NULL, *out = NULL;
    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, SHAPE, 1, &tensor));
    INVALID(tenon_tensor_cast(NULL, NULL, TENON_DTYPE_I8, &out), "source is NULL");
    INVALID(tenon_tensor_cast(NULL, tensor, TENON_DTYPE_I8, NULL), "out_tensor is NULL");
    INVALID(tenon_tensor_copy_into(NULL, NULL, tensor), "source is NULL");
    INVALID(tenon_tensor_copy_into(NULL, tensor, NULL), "target is NULL");
    INVALID(tenon_tensor_synchronize(NULL), "tensor is NULL");
    INVALID(tenon_tensor_wait_for_stream(NULL, NULL), "tensor is NULL");
    INVALID(tenon_tensor_hand_to_stream(NULL, NULL), "tensor is NULL");
    OK(tenon_tensor_wait_for_stream(tensor, NULL));
    OK(tenon_tensor_hand_to_stream(tensor, NULL));
    INVALID(tenon_tensor_ipc_handle(tensor, NULL), "out_handle is NULL");
    tenon_tensor_destroy(tensor);
}

static void sharing(void) {
    const tenon_dtype f32 = TENON_DTYPE_F32;
    tenon_ipc_handle handle = {{0}};
    tenon_tensor *out = NULL;
    INVALID(tenon_tensor_create_shareable(NULL, f32, SHAPE, 1, &out), "expected a GPU");
    INVALID(tenon_tensor_create_shareable(NULL, f32, NULL, 1, &out), "shape is NULL");
    INVALID(tenon_tensor_create_shareable(NULL, f32, SHAPE, 1, NULL), "out_tensor is NULL");
    INVALID(tenon_tensor_ipc_handle(NULL, &handle), "tensor is NULL");
    INVALID(tenon_tensor_open_ipc(NULL, NULL, f32, SHAPE, 1, &out), "handle is NULL");
    INVALID(tenon_tensor_open_ipc(NULL, &handle, f32, NULL, 1, &out), "shape is NULL");
    INVALID(tenon_tensor_open_ipc(NULL, &handle, f32, SHAPE, 1, NULL), "out_tensor is NULL");
}

int main(void) {
    RUN(contexts);
    RUN(tensors);
    RUN(sharing);
    return 0;
}
