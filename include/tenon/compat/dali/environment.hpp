// DALI's environment variables. A value that cannot be taken as it stands draws a notice.

#ifndef TENON_COMPAT_DALI_ENVIRONMENT_HPP
#define TENON_COMPAT_DALI_ENVIRONMENT_HPP

#include <cctype>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>

#include "../../memory.hpp"
#include "../notice.hpp"

namespace tenon::compat::dali::environment {

/// In lower case, with no space around it. It is empty if the variable is not set.
inline std::string text_of(const char *name) {
    const char *value = std::getenv(name), *space = " \t\n\v\f\r";
    std::string text = value ? value : "";
    text.erase(text.find_last_not_of(space) + 1).erase(0, text.find_first_not_of(space));
    for (char &c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return text;
}

inline void warn(const char *name, const std::string &expected, const std::string &outcome) {
    support::quiet_notice(std::string(name) + " is " + support::quote(std::getenv(name)) +
                          "; expected " + expected + ". It is " + outcome + ".");
}

inline std::optional<double> number(const char *name, double least, double most) {
    using support::number_text;
    const std::string text = text_of(name);
    if (text.empty()) return std::nullopt;
    const std::string expected = "a number from " + number_text(least) + " to " + number_text(most);
    char *end = nullptr;
    const double given = std::strtod(text.c_str(), &end);
    if (*end != '\0' || std::isnan(given)) {
        warn(name, expected, "ignored");
        return std::nullopt;
    }
    const double clamped = std::fmin(std::fmax(given, least), most);
    if (clamped != given) warn(name, expected, "taken as " + number_text(clamped));
    return clamped;
}

inline std::optional<bool> flag(const char *name) {
    const std::string text = text_of(name);
    char *end = nullptr;
    const long integer = std::strtol(text.c_str(), &end, 10);
    if (end != text.c_str()) return integer != 0;
    if (text == "true" || text == "on" || text == "yes") return true;
    if (text == "false" || text == "off" || text == "no") return false;
    if (!text.empty()) warn(name, "an integer or one of true, on, yes, false, off, no", "ignored");
    return std::nullopt;
}

/// Sets the process's policy from the variables. With none of them, Tenon is not called.
inline void apply() {
    const auto threshold = number("DALI_HOST_BUFFER_SHRINK_THRESHOLD", 0, 1);
    const auto both = number("DALI_BUFFER_GROWTH_FACTOR", 1, 4);
    const auto host = number("DALI_HOST_BUFFER_GROWTH_FACTOR", 1, 4);
    const auto device = number("DALI_DEVICE_BUFFER_GROWTH_FACTOR", 1, 4);
    const auto restricted = flag("DALI_RESTRICT_PINNED_MEM");
    if (!threshold && !both && !host && !device && !restricted) return;
    BufferPolicy policy = process::buffer_policy();
    policy.shrink_threshold = threshold.value_or(policy.shrink_threshold);
    policy.host_growth_factor = host.value_or(both.value_or(policy.host_growth_factor));
    policy.device_growth_factor = device.value_or(both.value_or(policy.device_growth_factor));
    if (restricted) policy.restrict_pinned_memory = *restricted;
    process::apply_buffer_policy(policy);
}

/// It is set before main, where nothing could catch an exception.
inline const bool is_applied = [] {
    if (support::status_of(apply) == TENON_OK) return true;
    support::quiet_notice(std::string("the DALI_ variables are ignored: ") + tenon_last_error());
    return false;
}();

}  // namespace tenon::compat::dali::environment

#endif  // TENON_COMPAT_DALI_ENVIRONMENT_HPP
