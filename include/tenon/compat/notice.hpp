// Where the look-alike headers send their notices.

#ifndef TENON_COMPAT_NOTICE_HPP
#define TENON_COMPAT_NOTICE_HPP

#include <atomic>
#include <cstdio>
#include <exception>
#include <new>
#include <string>

#include "../base.hpp"

namespace tenon::compat {

/// Receives one line, with no newline, on any thread. It must not throw.
using NoticeHandler = void (*)(const char *message);

namespace support {

inline void print_notice(const char *message) { std::fprintf(stderr, "tenon: %s\n", message); }

inline std::atomic<NoticeHandler> notice_handler{print_notice};

inline void notice(const std::string &message) {
    if (const NoticeHandler handler = notice_handler.load()) handler(message.c_str());
}

[[noreturn]] inline void refuse(const std::string &message) {
    throw Error(TENON_INVALID_ARGUMENT, message);
}

/// Does some work, and turns what it throws into a status and tenon_last_error's message.
template <class Work>
tenon_status status_of(Work work) {
    try {
        work();
        return TENON_OK;
    } catch (const Error &error) {
        tenon_set_last_error(error.what());
        return error.status();
    } catch (const std::bad_alloc &) {
        tenon_set_last_error("there is not enough memory");
        return TENON_OUT_OF_MEMORY;
    } catch (const std::exception &error) {
        tenon_set_last_error(error.what());
        return TENON_INTERNAL_ERROR;
    }
}

inline std::string quote(const std::string &text) { return '"' + text + '"'; }

/// With no trailing zeros, unlike std::to_string.
inline std::string number_text(double number) {
    char text[32];
    std::snprintf(text, sizeof text, "%g", number);
    return text;
}

}  // namespace support

/// Notices go to standard error, as the originals' warnings do, until this is given another
/// handler, or nullptr for none. It returns the previous one.
inline NoticeHandler set_notice_handler(NoticeHandler handler) noexcept {
    return support::notice_handler.exchange(handler);
}

}  // namespace tenon::compat

#endif  // TENON_COMPAT_NOTICE_HPP
