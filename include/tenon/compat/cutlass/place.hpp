// Which device an address is on. Part of cutlass.hpp.

#ifndef TENON_COMPAT_CUTLASS_PLACE_HPP
#define TENON_COMPAT_CUTLASS_PLACE_HPP

#include <string>

#include "../../context.hpp"
#include "../../system.hpp"

namespace tenon::compat::cutlass::internal {

struct Place {
    tenon_device_type type = TENON_DEVICE_CPU;
    int32_t index = 0;

    bool operator!=(const Place &other) const { return type != other.type || index != other.index; }
    Context context() const { return Context::shared(type, index); }

    std::string name() const {
        return type == TENON_DEVICE_CPU ? "the host" : "cuda:" + std::to_string(index);
    }
};

inline Place place_of(const void *address) {
    const auto [type, index] = device_of_address(address);
    return {type, index};
}

}  // namespace tenon::compat::cutlass::internal

#endif  // TENON_COMPAT_CUTLASS_PLACE_HPP
