// The buffer policy, statistics and buffers in C++, with the host's allocator as the witness.

#include <cstdint>
#include <tenon.hpp>

#include "check.h"

namespace {

struct Counting : tenon::Allocator {
    size_t live = 0, total = 0, most = SIZE_MAX;

    void *allocate(size_t size, size_t alignment) override {
        void *block = nullptr;
        if (size > most || posix_memalign(&block, alignment, size) != 0) return nullptr;
        live += size;
        total++;
        return block;
    }

    void deallocate(void *block, size_t size) noexcept override {
        live -= size;
        free(block);
    }
};

tenon::Context doubling_context(const std::shared_ptr<Counting> &allocator) {
    tenon::ContextOptions options;
    options.allocator = allocator;
    options.buffer_policy.emplace().host_growth_factor = 2;
    return tenon::Context(options);
}

template <class Call>
tenon_status status_of(Call call) {
    try {
        call();
    } catch (const tenon::Error &error) {
        return error.status();
    }
    return TENON_OK;
}

void statistics_agree_with_the_hosts_allocator() {
    auto allocator = std::make_shared<Counting>();
    const tenon::Context context = doubling_context(allocator);
    tenon::Buffer buffer({}, context);
    buffer.resize(1000);
    buffer.resize(1001);
    const tenon::Tensor tensor(TENON_DTYPE_F32, {25}, context);
    const tenon::MemoryStatistics statistics = context.memory_statistics();
    CHECK(buffer.capacity() == 2000 && allocator->live == 2100);
    CHECK(statistics.live_bytes == 2100 && statistics.total_allocations == allocator->total);
    CHECK(tenon::process::memory_statistics().live_bytes == 2100);

    buffer.reset();
    context.release_unused_memory();
    context.reset_memory_peaks();
    CHECK(context.memory_statistics().peak_bytes == 100);
    CHECK(tenon::process::memory_statistics().peak_bytes >= 2100);
    tenon::process::release_unused_memory();
    tenon::process::reset_memory_peaks();
    CHECK(tenon::process::memory_statistics().peak_bytes == 100);
}

void scarce_memory_gives_up_the_room_to_grow_and_then_changes_nothing() {
    auto allocator = std::make_shared<Counting>();
    tenon::Buffer buffer({}, doubling_context(allocator));
    allocator->most = 1500;
    buffer.resize(1000);
    buffer.resize(1200);
    CHECK(buffer.capacity() == 1200);
    static_cast<char *>(buffer.data())[7] = 42;
    CHECK(status_of([&] { buffer.resize(1501); }) == TENON_OUT_OF_MEMORY);
    CHECK(buffer.size() == 1200 && buffer.tensor().data<uint8_t>()[7] == 42);
    allocator->most = 0;
    buffer.resize(10);
    CHECK(buffer.size() == 10 && buffer.capacity() == 1200);
}

void borrowed_memory_is_released_on_reset() {
    auto floats = std::make_shared<std::vector<float>>(10);
    tenon::Buffer buffer;
    buffer.borrow(tenon::Tensor::wrap(floats->data(), {10}, floats));
    CHECK(buffer.data() == floats->data() && buffer.size() == 40 && floats.use_count() == 2);
    CHECK(status_of([&] { buffer.reserve(41); }) == TENON_INVALID_ARGUMENT);
    buffer.reset();
    CHECK(floats.use_count() == 1 && !buffer.describe().is_borrowed);
}

void only_applying_a_default_reaches_an_existing_context() {
    const tenon::Context context{tenon::ContextOptions{}};
    tenon::BufferPolicy policy = tenon::process::buffer_policy();
    policy.device_growth_factor = 3;
    tenon::process::set_buffer_policy(policy);
    CHECK(context.buffer_policy().device_growth_factor == 1.1);
    tenon::process::apply_buffer_policy(policy);
    CHECK(context.buffer_policy().device_growth_factor == 3);
    policy.shrink_delay = 0;
    CHECK(status_of([&] { policy.check(); }) == TENON_INVALID_ARGUMENT);
}

void the_current_device_exists_if_any_does() {
    const bool has_gpu = tenon::device_count(TENON_DEVICE_CUDA) > 0;
    const tenon_status expected = has_gpu ? TENON_OK : TENON_HARDWARE_ERROR;
    CHECK(status_of([] { tenon::cuda_set_current_device(0); }) == expected);
    CHECK(status_of([] { CHECK(tenon::cuda_current_device() == 0); }) == expected);
    CHECK(status_of([] { CHECK(tenon::cuda_stream_device(nullptr) == 0); }) == expected);
}

}  // namespace

int main() {
    RUN(statistics_agree_with_the_hosts_allocator);
    RUN(scarce_memory_gives_up_the_room_to_grow_and_then_changes_nothing);
    RUN(borrowed_memory_is_released_on_reset);
    RUN(only_applying_a_default_reaches_an_existing_context);
    RUN(the_current_device_exists_if_any_does);
    return 0;
}
