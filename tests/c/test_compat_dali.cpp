// DALI's buffer policy, with the capacities that DALI's own buffers take.

#include <cmath>
#include <tenon/buffer.hpp>
#include <tenon/compat/dali.hpp>

#include "compat.hpp"

using Host = dali::Buffer<dali::CPUBackend>;
using Device = dali::Buffer<dali::GPUBackend>;

static size_t capacity_after(tenon::Buffer &buffer, size_t size) {
    buffer.resize(size);
    return buffer.capacity();
}

static void the_defaults_are_dalis() {
    static_assert(Host::kMaxGrowthFactor == 4 && Device::kMaxGrowthFactor == 4);
    CHECK(Host::GetGrowthFactor() == 1.1 && Device::GetGrowthFactor() == 1.1);
    CHECK(Host::GetShrinkThreshold() == 0.5 && !dali::RestrictPinnedMemUsage());
    const size_t sizes[] = {1000, 1001, 1100, 550, 549, 0};
    const size_t capacities[] = {1000, 1100, 1100, 1100, 549, 549};
    tenon::Buffer buffer;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        CHECK(capacity_after(buffer, sizes[i]) == capacities[i]);
    }
}

static void a_setter_acts_on_buffers_that_exist() {
    tenon::Buffer buffer;
    buffer.resize(100);
    Host::SetGrowthFactor(Host::kMaxGrowthFactor);
    Device::SetGrowthFactor(2);
    CHECK(capacity_after(buffer, 101) == 400);
    CHECK(tenon::process::buffer_policy().device_growth_factor == 2);
    Host::SetShrinkThreshold(0);
    CHECK(capacity_after(buffer, 1) == 400);
    Host::SetShrinkThreshold(1);
    CHECK(capacity_after(buffer, 399) == 399);
}

static void a_bad_value_changes_nothing() {
    for (double factor : {0.99, 4.01, double{NAN}}) {
        THROWS(Host::SetGrowthFactor(factor), "expected 1 to 4");
        THROWS(Device::SetGrowthFactor(factor), "expected 1 to 4");
    }
    for (double ratio : {-0.01, 1.01, double{NAN}}) {
        THROWS(Host::SetShrinkThreshold(ratio), "expected 0 to 1");
        THROWS(Device::SetShrinkThreshold(ratio), "expected 0 to 1");
    }
    CHECK(Host::GetGrowthFactor() == 4 && Device::GetGrowthFactor() == 2);
    CHECK(Host::GetShrinkThreshold() == 1 && notices.empty());
}

static void the_threshold_is_the_hosts_to_set() {
    Device::SetShrinkThreshold(0.25);
    CHECK(noticed("has no effect") && Host::GetShrinkThreshold() == 1);
    Device::SetShrinkThreshold(Device::GetShrinkThreshold());
    CHECK(notices.empty());
}

// tests/python/test_cpp_compat.py checks that the variables are read at the start, and how.
static void pinning_is_restricted_by_the_policy() {
    tenon::BufferPolicy policy;
    policy.restrict_pinned_memory = 1;
    tenon::process::set_buffer_policy(policy);
    dali::mm::ReleaseUnusedMemory();
    CHECK(dali::RestrictPinnedMemUsage());
}

int main() {
    keep_notices();
    RUN(the_defaults_are_dalis);
    RUN(a_setter_acts_on_buffers_that_exist);
    RUN(a_bad_value_changes_nothing);
    RUN(the_threshold_is_the_hosts_to_set);
    RUN(pinning_is_restricted_by_the_policy);
}
