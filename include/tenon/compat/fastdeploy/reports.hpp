// The words of notices and refusals. Part of fastdeploy.hpp.

#ifndef TENON_COMPAT_FASTDEPLOY_REPORTS_HPP
#define TENON_COMPAT_FASTDEPLOY_REPORTS_HPP

#include <string>
#include <type_traits>

#include "../notice.hpp"

namespace tenon::compat::fastdeploy::internal {

using namespace support;

/// Numbers or strings, as in "[1, 3]".
template <class Items>
std::string list_text(const Items &items) {
    std::string text;
    for (const auto &item : items) {
        if (!text.empty()) text += ", ";
        if constexpr (std::is_integral_v<std::decay_t<decltype(item)>>) {
            text += std::to_string(item);
        } else {
            text += quote(item);
        }
    }
    return "[" + text + "]";
}

inline size_t at_least(int64_t least, int64_t value, const std::string &what) {
    if (value >= least) return static_cast<size_t>(value);
    refuse(what + " is " + std::to_string(value) + "; expected at least " + std::to_string(least));
}

/// Does some work, and reports what it throws as FastDeploy reports a failure.
template <class Work>
bool succeeds(const char *call, Work work) {
    if (status_of(work) == TENON_OK) return true;
    notice(std::string(call) + " failed: " + tenon_last_error());
    return false;
}

}  // namespace tenon::compat::fastdeploy::internal

#endif  // TENON_COMPAT_FASTDEPLOY_REPORTS_HPP
