// What the tests of the look-alike headers share.

#ifndef TENON_TESTS_COMPAT_HPP
#define TENON_TESTS_COMPAT_HPP

#include <string>
#include <tenon/compat/notice.hpp>
#include <utility>

#include "check.h"

// The notices since the last look, each with a newline.
static std::string notices;

static inline void keep_notices() {
    tenon::compat::set_notice_handler([](const char *message) { (notices += message) += '\n'; });
}

static inline bool has(const std::string &text, const char *part) {
    return text.find(part) != std::string::npos;
}

// Whether there has been just one notice, with this text in it.
static inline bool noticed(const char *part) {
    const std::string all = std::exchange(notices, "");
    if (has(all, part) && all.find('\n') + 1 == all.size()) return true;
    fprintf(stderr, "the notices are: %s\n", all.c_str());
    return false;
}

#define THROWS(expression, text)          \
    try {                                 \
        static_cast<void>(expression);    \
        CHECK(!"it throws");              \
    } catch (const tenon::Error &error) { \
        CHECK(has(error.what(), text));   \
    }

#endif
