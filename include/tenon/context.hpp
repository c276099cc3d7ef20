// Contexts, and your own threads and memory. Part of tenon.hpp.

#ifndef TENON_CONTEXT_HPP
#define TENON_CONTEXT_HPP

#include <functional>
#include <memory>
#include <optional>

#include "base.hpp"
#include "memory.hpp"

namespace tenon {

/// Your own threads, in place of Tenon's.
class ThreadPool {
public:
    virtual ~ThreadPool() = default;

    /// Calls `job(index)` once for each index below `count`, and waits for all of them. It may
    /// throw only while no job is running; if none has run, the call that needed them fails.
    virtual void parallel_for(size_t count, const std::function<void(size_t)> &job) = 0;
};

/// Your own memory, in place of the system's.
class Allocator {
public:
    virtual ~Allocator() = default;

    /// To report that there is no room, return nullptr or throw.
    virtual void *allocate(size_t size, size_t alignment) = 0;
    virtual void deallocate(void *block, size_t size) noexcept = 0;
};

struct ContextOptions {
    tenon_device_type device_type = TENON_DEVICE_CPU;
    int32_t device_index = 0;
    size_t threads = 0;
    tenon_isa isa = TENON_ISA_AUTO;
    std::shared_ptr<ThreadPool> thread_pool;
    std::shared_ptr<Allocator> allocator;
    std::optional<BufferPolicy> buffer_policy;
    void *stream = nullptr;
    size_t device_reserve_bytes = 0;
};

class Context : public detail::Handle<tenon_context, tenon_context_destroy> {
public:
    using Handle::Handle;
    explicit Context(const ContextOptions &options) : Handle(create(options)) {}

    /// The process's own context, which C spells NULL.
    static Context shared() noexcept { return Context(nullptr); }

    /// The process's own context for a device.
    static Context shared(tenon_device_type type, int32_t index = 0) {
        return Context(detail::result<tenon_context *>(tenon_context_shared, type, index));
    }

    void synchronize() const { check(tenon_context_synchronize(handle())); }

    tenon_context_info describe() const {
        auto info = detail::defaults(tenon_context_info_init);
        check(tenon_context_describe(handle(), &info));
        return info;
    }

    BufferPolicy buffer_policy() const {
        BufferPolicy policy;
        check(tenon_context_buffer_policy(handle(), &policy));
        return policy;
    }

    MemoryStatistics memory_statistics(tenon_memory_kind kind = TENON_MEMORY_HOST) const {
        MemoryStatistics statistics;
        check(tenon_context_memory_statistics(handle(), kind, &statistics));
        return statistics;
    }

    void reset_memory_peaks() const { check(tenon_context_reset_memory_peaks(handle())); }
    void release_unused_memory() const { check(tenon_context_release_unused_memory(handle())); }

private:
    using PoolData = detail::UserData<std::shared_ptr<ThreadPool>>;
    using AllocatorData = detail::UserData<std::shared_ptr<Allocator>>;

    static tenon_context *create(const ContextOptions &options) {
        PoolData pool_data(options.thread_pool);
        AllocatorData allocator_data(options.allocator);
        const tenon_thread_pool pool = c_pool(pool_data);
        const tenon_allocator allocator = c_allocator(allocator_data);
        auto given = detail::defaults(tenon_context_options_init);
        given.device_type = options.device_type;
        given.device_index = options.device_index;
        given.threads = options.threads;
        given.isa = options.isa;
        given.stream = options.stream;
        given.device_reserve_bytes = options.device_reserve_bytes;
        if (options.thread_pool) given.thread_pool = &pool;
        if (options.allocator) given.allocator = &allocator;
        if (options.buffer_policy) given.buffer_policy = &*options.buffer_policy;
        auto *context = detail::result<tenon_context *>(tenon_context_create, &given);
        if (options.thread_pool) pool_data.hand_over();
        if (options.allocator) allocator_data.hand_over();
        return context;
    }

    static tenon_thread_pool c_pool(const PoolData &data) {
        auto pool = detail::defaults(tenon_thread_pool_init);
        pool.parallel_for = [](void *self, size_t count, tenon_job_fn job, void *job_data) {
            try {
                PoolData::from(self)->parallel_for(count, [=](size_t i) { job(job_data, i); });
            } catch (...) {
                // Tenon sees that the work was not done, and reports that.
            }
        };
        pool.user_data = data.pointer();
        pool.release = PoolData::release;
        return pool;
    }

    static tenon_allocator c_allocator(const AllocatorData &data) {
        auto allocator = detail::defaults(tenon_allocator_init);
        allocator.allocate = [](void *self, size_t size, size_t alignment) -> void * {
            try {
                return AllocatorData::from(self)->allocate(size, alignment);
            } catch (...) {
                return nullptr;
            }
        };
        allocator.deallocate = [](void *self, void *block, size_t size) {
            AllocatorData::from(self)->deallocate(block, size);
        };
        allocator.user_data = data.pointer();
        allocator.release = AllocatorData::release;
        return allocator;
    }
};

}  // namespace tenon

#endif  // TENON_CONTEXT_HPP
