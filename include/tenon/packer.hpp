// The memory packer. Part of tenon.hpp.

#ifndef TENON_PACKER_HPP
#define TENON_PACKER_HPP

#include <vector>

#include "base.hpp"

namespace tenon {

/// The C struct, with its defaults already set.
struct PackerOptions : tenon_packer_options {
    PackerOptions() : tenon_packer_options(detail::defaults(tenon_packer_options_init)) {}
};

struct Packing {
    std::vector<int64_t> offsets;
    size_t arena_bytes;
};

inline Packing plan_memory(const std::vector<int64_t> &lower, const std::vector<int64_t> &upper,
                           const std::vector<int64_t> &size, const PackerOptions &options = {}) {
    if (lower.size() != size.size() || upper.size() != size.size()) {
        throw Error(TENON_INVALID_ARGUMENT,
                    "lower, upper and size have the lengths [" + std::to_string(lower.size()) +
                        ", " + std::to_string(upper.size()) + ", " + std::to_string(size.size()) +
                        "]; expected one length");
    }
    Packing packing{std::vector<int64_t>(size.size()), 0};
    check(tenon_plan_memory(lower.data(), upper.data(), size.data(), size.size(), &options,
                            packing.offsets.data(), &packing.arena_bytes));
    return packing;
}

}  // namespace tenon

#endif  // TENON_PACKER_HPP
