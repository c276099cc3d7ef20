// Sampling and gather on a GPU from C++, and so from C.

#include <tenon.hpp>
#include <vector>

#include "../c/check.h"

using Ids = std::vector<int64_t>;

static tenon::Tensor wrapped(Ids &ids) {
    return tenon::Tensor::wrap(ids.data(), {static_cast<int64_t>(ids.size())});
}

static Ids fetched(const tenon::Tensor &tensor) {
    const tenon_tensor_info info = tensor.describe();
    CHECK(info.device_type == TENON_DEVICE_CUDA);
    Ids ids(static_cast<size_t>(info.shape[0]));
    wrapped(ids).copy_from(tensor);
    return ids;
}

static void a_batch_and_its_features_stay_on_the_gpu() {
    const tenon::Context gpu = tenon::Context::shared(TENON_DEVICE_CUDA);
    Ids indptr = {0, 2, 3, 3, 4}, indices = {3, 1, 2, 0}, seeds = {0}, labels = {10, 11, 12, 13};
    const tenon::Csr host(wrapped(indptr), wrapped(indices));
    const tenon::Tensor part = wrapped(labels);
    const tenon::FeatureTable table({part}, nullptr, gpu);
    for (const tenon_csr_mode mode : {TENON_CSR_MODE_DMA, TENON_CSR_MODE_ZERO_COPY}) {
        const tenon::NeighborSampler sampler(host.place(gpu, mode), {2, TENON_ALL_NEIGHBORS});
        const tenon::TensorMap batch = sampler.sample(wrapped(seeds));
        CHECK((fetched(batch.get("cols")) == Ids{1, 2, 0, 3}));
        CHECK((fetched(table.gather(batch.get("nodes"))) == Ids{10, 13, 11, 12}));
        const tenon_csr_info info = host.place(gpu, mode).describe();
        CHECK(info.mode == mode && info.device_type == TENON_DEVICE_CUDA);
    }
    tenon_csr *placed = nullptr;
    INVALID(tenon_csr_place(gpu.handle(), host.handle(), 2, &placed), "mode is 2");
}

static void a_queue_is_pinned_only_for_a_gpu() {
    const tenon::SampleQueue queue(1, 4096);
    INVALID(tenon_sample_queue_pin(nullptr, queue.handle()), "expected a GPU");
    queue.pin(tenon::Context::shared(TENON_DEVICE_CUDA));
}

int main() {
    RUN(a_batch_and_its_features_stay_on_the_gpu);
    RUN(a_queue_is_pinned_only_for_a_gpu);
}
