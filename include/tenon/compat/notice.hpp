// Where the look-alike headers send their notices.

#ifndef TENON_COMPAT_NOTICE_HPP
#define TENON_COMPAT_NOTICE_HPP

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <exception>
#include <mutex>
#include <new>
#include <string>
#include <vector>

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

inline std::mutex held_notices_mutex;
inline std::vector<std::string> held_notices;

/// For a system that would print nothing. It waits for a handler of the program's own.
inline void quiet_notice(const std::string &message) {
    std::unique_lock<std::mutex> lock(held_notices_mutex);
    const NoticeHandler handler = notice_handler.load();
    if (handler != print_notice) {
        lock.unlock();
        if (handler) handler(message.c_str());
    } else if (std::count(held_notices.begin(), held_notices.end(), message) == 0) {
        held_notices.push_back(message);
    }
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

/// FastDeploy's notices go to standard error, as its own warnings do, until this is given another
/// handler, or nullptr for none. DALI's are never printed: that handler gets those so far at once.
/// It returns the previous one.
inline NoticeHandler set_notice_handler(NoticeHandler handler) noexcept {
    std::unique_lock<std::mutex> lock(support::held_notices_mutex);
    const NoticeHandler previous = support::notice_handler.exchange(handler);
    if (handler == support::print_notice) return previous;
    std::vector<std::string> held;
    held.swap(support::held_notices);
    lock.unlock();
    for (const std::string &message : held) support::notice(message);
    return previous;
}

}  // namespace tenon::compat

#endif  // TENON_COMPAT_NOTICE_HPP
