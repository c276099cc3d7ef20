// Your own operators. Part of tenon.hpp.

#ifndef TENON_CUSTOM_HPP
#define TENON_CUSTOM_HPP

#include <exception>
#include <functional>

#include "base.hpp"

namespace tenon {

/// The operands of one call of an operator, lent until it returns.
class Call {
public:
    explicit Call(tenon_call *call) noexcept : call_(call) {}

    size_t count(tenon_role role) const {
        return detail::result<size_t>(tenon_call_count, call_, role);
    }

    tenon_tensor_info describe(tenon_role role, size_t index) const {
        auto info = detail::defaults(tenon_tensor_info_init);
        check(tenon_call_describe(call_, role, index, &info));
        return info;
    }

    Shape shape(tenon_role role, size_t index) const {
        const tenon_tensor_info info = describe(role, index);
        return Shape(info.shape, info.shape + info.rank);
    }

    /// An empty place has no elements. Write only to the call's results.
    template <class T>
    Span<T> data(tenon_role role, size_t index) const {
        void *first = nullptr;
        size_t size = 0;
        check(tenon_call_data(call_, role, index, detail::known_dtype<T>(), &first, &size));
        return {static_cast<T *>(first), size};
    }

    void set_output(size_t index, tenon_dtype dtype, const Shape &sizes) {
        check(tenon_call_set_output(call_, index, dtype, sizes.data(), sizes.size()));
    }

private:
    tenon_call *call_;
};

/// As tenon_custom_operator. An exception in one of these fails the plan or the run, with an Error
/// that names the node and has the exception's `what()`.
struct CustomOperator {
    std::function<void(Call &)> infer;
    std::function<void(Call &)> forward;
    std::function<void(Call &)> backward;
};

namespace detail {

template <std::function<void(Call &)> CustomOperator::*method>
tenon_status call_operator(void *user_data, tenon_call *handle) noexcept {
    try {
        Call call(handle);
        (UserData<CustomOperator>::from(user_data).*method)(call);
        return TENON_OK;
    } catch (const Error &error) {
        tenon_set_last_error(error.what());
        return error.status() == TENON_OK ? TENON_CALLBACK_ERROR : error.status();
    } catch (const std::exception &error) {
        tenon_set_last_error(error.what());
    } catch (...) {
        tenon_set_last_error("it threw something that is not a std::exception");
    }
    return TENON_CALLBACK_ERROR;
}

}  // namespace detail

}  // namespace tenon

#endif  // TENON_CUSTOM_HPP
