// A GPU's tensors from C++, and so from C.

#include <tenon.hpp>
#include <vector>

#include "../c/check.h"

static tenon::Context gpu() {
    tenon::ContextOptions options;
    options.device_type = TENON_DEVICE_CUDA;
    options.device_reserve_bytes = 1 << 20;
    return tenon::Context(options);
}

static void a_tensor_goes_there_and_back() {
    const tenon::Context context = gpu();
    CHECK(context.describe().stream != nullptr);
    CHECK(context.memory_statistics(TENON_MEMORY_DEVICE).live_bytes >= 1 << 20);
    std::vector<float> values = {1.5f, -2.5f, 3.5f};
    tenon::Tensor host = tenon::Tensor::wrap(values.data(), {3});
    const tenon::Tensor there = host.cast(TENON_DTYPE_I32, context);
    CHECK(there.describe().device_type == TENON_DEVICE_CUDA);
    there.hand_to_stream(nullptr);
    there.wait_for_stream(nullptr);
    host.copy_from(there);
    CHECK((values == std::vector<float>{1, -2, 3}));

    void *data = nullptr;
    size_t count = 0;
    FAILS(tenon_tensor_data(there.handle(), TENON_DTYPE_I32, &data, &count), TENON_UNSUPPORTED,
          "tensor is on cuda:0");
}

static void wrapped_memory_is_released_once_and_only_after_a_success() {
    const tenon::Tensor whole(TENON_DTYPE_F32, {4}, tenon::Context::shared(TENON_DEVICE_CUDA));
    whole.synchronize();
    tenon_tensor_info info = whole.describe();
    tenon_tensor *view = nullptr;
    int releases = 0;
    OK(tenon_tensor_wrap(&info, &releases, count_release, &view));
    tenon::Tensor imported = tenon::Tensor::from_dlpack(tenon::Tensor(view).to_dlpack());
    CHECK(imported.describe().data == info.data && releases == 0);
    CHECK(imported.copy().data<float>()[3] == 0);
    imported = tenon::Tensor(nullptr);
    CHECK(releases == 1);

    info.data = &releases;
    INVALID(tenon_tensor_wrap(&info, &releases, count_release, &view), "not CUDA memory");
    CHECK(releases == 1);
}

static void a_shareable_tensor_is_not_for_its_own_process() {
    const tenon::Context context = gpu();
    CHECK(tenon::cuda_can_access_peer(0, 0));
    const tenon::Tensor tensor = tenon::Tensor::shareable(TENON_DTYPE_U8, {8}, context);
    context.synchronize();
    try {
        tenon::Tensor::open_ipc(tensor.ipc_handle(), TENON_DTYPE_U8, {8}, context);
        CHECK(false);
    } catch (const tenon::Error &error) {
        CHECK(error.status() == TENON_HARDWARE_ERROR);
    }
}

int main() {
    RUN(a_tensor_goes_there_and_back);
    RUN(wrapped_memory_is_released_once_and_only_after_a_success);
    RUN(a_shareable_tensor_is_not_for_its_own_process);
}
