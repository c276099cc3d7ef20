// The buffer policy, and the process's memory. Part of tenon.hpp.

#ifndef TENON_MEMORY_HPP
#define TENON_MEMORY_HPP

#include "base.hpp"

namespace tenon {

/// The C struct, with the built-in values already set.
struct BufferPolicy : tenon_buffer_policy {
    BufferPolicy() : tenon_buffer_policy(detail::defaults(tenon_buffer_policy_init)) {}

    /// Throws if a setting is out of its range.
    void check() const { tenon::check(tenon_buffer_policy_check(this)); }
};

/// The C struct, ready to be filled in.
struct MemoryStatistics : tenon_memory_statistics {
    MemoryStatistics() : tenon_memory_statistics(detail::defaults(tenon_memory_statistics_init)) {}
};

namespace process {

inline BufferPolicy buffer_policy() {
    BufferPolicy policy;
    check(tenon_process_buffer_policy(&policy));
    return policy;
}

inline void set_buffer_policy(const BufferPolicy &policy) {
    check(tenon_process_set_buffer_policy(&policy));
}

inline void apply_buffer_policy(const BufferPolicy &policy) {
    check(tenon_process_apply_buffer_policy(&policy));
}

inline MemoryStatistics memory_statistics(tenon_memory_kind kind = TENON_MEMORY_HOST) {
    MemoryStatistics statistics;
    check(tenon_process_memory_statistics(kind, &statistics));
    return statistics;
}

inline void reset_memory_peaks() { check(tenon_process_reset_memory_peaks()); }

inline void release_unused_memory() { check(tenon_process_release_unused_memory()); }

}  // namespace process

}  // namespace tenon

#endif  // TENON_MEMORY_HPP
