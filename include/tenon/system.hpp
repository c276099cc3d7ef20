// The version, operators, passes, devices and log. Part of tenon.hpp.

#ifndef TENON_SYSTEM_HPP
#define TENON_SYSTEM_HPP

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base.hpp"

namespace tenon {

inline std::string version() { return tenon_version(); }

inline std::vector<std::string> operators() {
    std::vector<std::string> names;
    while (const char *name = tenon_operator_name_at(names.size())) names.emplace_back(name);
    return names;
}

struct Pass {
    std::string name;
    std::string summary;
};

/// The graph passes that a session can disable, in the order that they run.
inline std::vector<Pass> passes() {
    std::vector<Pass> all;
    for (size_t i = 0; i < tenon_pass_count(); i++) {
        all.push_back({tenon_pass_name_at(i), tenon_pass_summary_at(i)});
    }
    return all;
}

inline size_t device_count(tenon_device_type type) {
    return detail::result<size_t>(tenon_device_count, type);
}

inline std::string device_name(tenon_device_type type, int32_t index = 0) {
    return detail::result<const char *>(tenon_device_name, type, index);
}

/// The type and the index of the device whose memory holds an address.
inline std::pair<tenon_device_type, int32_t> device_of_address(const void *address) {
    std::pair<tenon_device_type, int32_t> device;
    check(tenon_device_of_address(address, &device.first, &device.second));
    return device;
}

inline int32_t cuda_current_device() { return detail::result<int32_t>(tenon_cuda_current_device); }

inline void cuda_set_current_device(int32_t index) { check(tenon_cuda_set_current_device(index)); }

inline int32_t cuda_stream_device(void *stream) {
    return detail::result<int32_t>(tenon_cuda_stream_device, stream);
}

inline bool cuda_can_access_peer(int32_t index, int32_t peer_index) {
    return detail::result<bool>(tenon_cuda_can_access_peer, index, peer_index);
}

using LogCallback = std::function<void(tenon_log_level level, const char *message)>;

/// An empty callback stops the messages. An exception from it loses only that message.
inline void set_log_callback(tenon_log_level level, LogCallback callback) {
    using Data = detail::UserData<LogCallback>;
    const tenon_log_fn call = [](void *data, tenon_log_level of_message, const char *message) {
        try {
            Data::from(data)(of_message, message);
        } catch (...) {
        }
    };
    const bool is_empty = !callback;
    Data data(std::move(callback));
    check(tenon_log_set_callback(level, is_empty ? nullptr : call, data.pointer(), Data::release));
    data.hand_over();
}

}  // namespace tenon

#endif  // TENON_SYSTEM_HPP
