// Errors, and what the classes share. Part of tenon.hpp.

#ifndef TENON_BASE_HPP
#define TENON_BASE_HPP

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "../tenon.h"

namespace tenon {

/// A call that failed. `what()` says why.
class Error : public std::runtime_error {
public:
    Error(tenon_status status, const std::string &message)
        : std::runtime_error(message), status_(status) {}

    tenon_status status() const noexcept { return status_; }

private:
    tenon_status status_;
};

/// Throws if a call of the C API failed.
inline void check(tenon_status status) {
    if (status != TENON_OK) throw Error(status, tenon_last_error());
}

/// Sizes or strides, one for each axis.
using Shape = std::vector<int64_t>;

/// Objects that a call reads, written as `{first, second}`.
template <class T>
using Refs = std::vector<std::reference_wrapper<const T>>;

/// A tensor's elements, borrowed from it.
template <class T>
class Span {
public:
    Span(T *data, size_t size) noexcept : data_(data), size_(size) {}

    T *data() const noexcept { return data_; }
    size_t size() const noexcept { return size_; }
    T *begin() const noexcept { return data_; }
    T *end() const noexcept { return data_ + size_; }
    T &operator[](size_t index) const noexcept { return data_[index]; }

private:
    T *data_;
    size_t size_;
};

/// The dtype that a C++ type stands for. Specialise it for your own 16-bit float types.
template <class T>
inline constexpr tenon_dtype dtype_of = TENON_DTYPE_UNKNOWN;
template <> inline constexpr tenon_dtype dtype_of<float> = TENON_DTYPE_F32;
template <> inline constexpr tenon_dtype dtype_of<double> = TENON_DTYPE_F64;
template <> inline constexpr tenon_dtype dtype_of<bool> = TENON_DTYPE_BOOL;
template <> inline constexpr tenon_dtype dtype_of<int8_t> = TENON_DTYPE_I8;
template <> inline constexpr tenon_dtype dtype_of<int16_t> = TENON_DTYPE_I16;
template <> inline constexpr tenon_dtype dtype_of<int32_t> = TENON_DTYPE_I32;
template <> inline constexpr tenon_dtype dtype_of<int64_t> = TENON_DTYPE_I64;
template <> inline constexpr tenon_dtype dtype_of<uint8_t> = TENON_DTYPE_U8;
template <> inline constexpr tenon_dtype dtype_of<uint16_t> = TENON_DTYPE_U16;
template <> inline constexpr tenon_dtype dtype_of<uint32_t> = TENON_DTYPE_U32;
template <> inline constexpr tenon_dtype dtype_of<uint64_t> = TENON_DTYPE_U64;

namespace detail {

/// Owns one handle of the C API.
template <class T, void (*destroy)(T *)>
class Handle {
public:
    /// Takes over a handle that a C function gave.
    explicit Handle(T *handle) noexcept : handle_(handle) {}

    /// The handle, to pass to a C function.
    T *handle() noexcept { return handle_.get(); }
    const T *handle() const noexcept { return handle_.get(); }

    /// Gives the handle up, for the caller to destroy.
    T *release() noexcept { return handle_.release(); }

private:
    struct Destroy {
        void operator()(T *handle) const noexcept { destroy(handle); }
    };
    std::unique_ptr<T, Destroy> handle_;
};

/// Calls a function whose last parameter is an out-pointer, and returns what it put there.
template <class T, class Function, class... Arguments>
T result(Function function, Arguments... arguments) {
    T value{};
    check(function(arguments..., &value));
    return value;
}

/// A struct with its defaults.
template <class T>
T defaults(void (*init)(T *, size_t)) {
    T value;
    init(&value, sizeof value);
    return value;
}

/// C would see only the part before a NUL, and so act on the wrong name or file.
inline const char *c_str(const std::string &text) {
    if (text.find('\0') == std::string::npos) return text.c_str();
    const std::string start = text.c_str();
    throw Error(TENON_INVALID_ARGUMENT, "the string that starts \"" + start + "\" has a NUL in it");
}

inline std::vector<const char *> c_strs(const std::vector<std::string> &texts) {
    std::vector<const char *> strings;
    for (const std::string &text : texts) strings.push_back(c_str(text));
    return strings;
}

template <class T>
auto handle_or_null(const T *object) noexcept {
    return object ? object->handle() : nullptr;
}

template <class T>
auto handles(const Refs<T> &objects) {
    std::vector<decltype(objects[0].get().handle())> pointers;
    for (const T &object : objects) pointers.push_back(object.handle());
    return pointers;
}

template <class T>
constexpr tenon_dtype known_dtype() {
    static_assert(dtype_of<std::remove_const_t<T>> != TENON_DTYPE_UNKNOWN, "T has no dtype");
    return dtype_of<std::remove_const_t<T>>;
}

/// User data that stays ours until the call that takes it has succeeded.
template <class T>
class UserData {
public:
    explicit UserData(T value) : value_(std::make_unique<T>(std::move(value))) {}

    void *pointer() const noexcept { return value_.get(); }
    void hand_over() noexcept { static_cast<void>(value_.release()); }

    static T &from(void *pointer) noexcept { return *static_cast<T *>(pointer); }
    static void release(void *pointer) noexcept { delete static_cast<T *>(pointer); }

private:
    std::unique_ptr<T> value_;
};

}  // namespace detail

}  // namespace tenon

#endif  // TENON_BASE_HPP
