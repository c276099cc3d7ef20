// NVIDIA DALI's buffer policy, under its own names. docs/cpp-compat.md lists the differences.
//
// A setter acts at once on every context and handle that was not given a policy of its own. A
// program that includes this header reads the DALI_ environment variables when it starts.

#ifndef TENON_COMPAT_DALI_HPP
#define TENON_COMPAT_DALI_HPP

#include <mutex>
#include <type_traits>

#include "../memory.hpp"
#include "dali/environment.hpp"
#include "notice.hpp"

namespace tenon::compat::dali {

class CPUBackend {};
class GPUBackend {};

namespace internal {

inline void change(double tenon_buffer_policy::*setting, double value) {
    // Without the lock, two threads that set different fields could undo each other.
    static std::mutex mutex;
    const std::lock_guard<std::mutex> lock(mutex);
    BufferPolicy policy = process::buffer_policy();
    policy.*setting = value;
    process::apply_buffer_policy(policy);
}

}  // namespace internal

/// The policy of a back end's buffers. A value out of range throws tenon::Error, and changes
/// nothing. For a buffer of your own that follows the policy, use tenon::Buffer.
template <class Backend>
class Buffer {
    static constexpr bool is_host = std::is_same_v<Backend, CPUBackend>;
    static_assert(is_host || std::is_same_v<Backend, GPUBackend>, "that is not a back end");
    static constexpr auto growth_factor = is_host ? &tenon_buffer_policy::host_growth_factor
                                                  : &tenon_buffer_policy::device_growth_factor;

public:
    Buffer() = delete;

    static constexpr double kMaxGrowthFactor = 4;

    /// From 1 to kMaxGrowthFactor. A buffer that is too small grows by at least this.
    static void SetGrowthFactor(double factor) { internal::change(growth_factor, factor); }
    static double GetGrowthFactor() { return process::buffer_policy().*growth_factor; }

    /// From 0, which never shrinks, to 1. Tenon has one threshold, which is the host's to set.
    static void SetShrinkThreshold(double ratio) {
        if (is_host) return internal::change(&tenon_buffer_policy::shrink_threshold, ratio);
        BufferPolicy asked;
        asked.shrink_threshold = ratio;
        asked.check();
        if (ratio == GetShrinkThreshold()) return;
        support::quiet_notice("Buffer<GPUBackend>::SetShrinkThreshold has no effect: a GPU's "
                              "buffers follow the threshold of Buffer<CPUBackend>");
    }
    static double GetShrinkThreshold() { return process::buffer_policy().shrink_threshold; }
};

/// Whether pinned memory is avoided. tenon::process::set_buffer_policy sets this from code.
inline bool RestrictPinnedMemUsage() {
    return process::buffer_policy().restrict_pinned_memory != 0;
}

namespace mm {

/// Frees all the memory that is kept only for reuse.
inline void ReleaseUnusedMemory() { process::release_unused_memory(); }

}  // namespace mm

}  // namespace tenon::compat::dali

// The symbols stay Tenon's, so another part of a program may link the real library.
namespace dali {
using namespace tenon::compat::dali;
}

#endif  // TENON_COMPAT_DALI_HPP
