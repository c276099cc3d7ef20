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

/// Tenon wraps only memory that is on the GPU which it is told.
inline bool is_on_gpu(const void *address, int32_t index) {
    auto info = detail::defaults(tenon_tensor_info_init);
    info.data = const_cast<void *>(address);
    info.dtype = TENON_DTYPE_U8;
    info.device_type = TENON_DEVICE_CUDA;
    info.device_index = index;
    tenon_tensor *byte = nullptr;
    const tenon_status status = tenon_tensor_wrap(&info, nullptr, nullptr, &byte);
    tenon_tensor_destroy(byte);
    // A GPU that cannot be asked may hold it, and the CPU would then fault.
    if (status != TENON_INVALID_ARGUMENT) check(status);
    return status == TENON_OK;
}

/// The current GPU is asked first, since asking starts a GPU's context.
inline Place place_of(const void *address) {
    const auto gpus = static_cast<int32_t>(device_count(TENON_DEVICE_CUDA));
    for (int32_t turn = 0; turn < gpus; turn++) {
        const int32_t index = (cuda_current_device() + turn) % gpus;
        if (is_on_gpu(address, index)) return {TENON_DEVICE_CUDA, index};
    }
    return {};
}

}  // namespace tenon::compat::cutlass::internal

#endif  // TENON_COMPAT_CUTLASS_PLACE_HPP
