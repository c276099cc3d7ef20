// The sample queue. Part of tenon.hpp.

#ifndef TENON_QUEUE_HPP
#define TENON_QUEUE_HPP

#include <cstddef>
#include <cstdint>

#include "base.hpp"
#include "context.hpp"
#include "tensor.hpp"

namespace tenon {

/// A wait that ends early throws an Error whose status is TENON_TIMED_OUT or TENON_INTERRUPTED.
class SampleQueue : public detail::Handle<tenon_sample_queue, tenon_sample_queue_destroy> {
public:
    using Handle::Handle;

    SampleQueue(size_t capacity, size_t buffer_bytes, const Context &context = Context::shared())
        : Handle(detail::result<tenon_sample_queue *>(tenon_sample_queue_create, context.handle(),
                                                      capacity, buffer_bytes)) {}

    static SampleQueue attach(uint64_t id, const Context &context = Context::shared()) {
        return SampleQueue(
            detail::result<tenon_sample_queue *>(tenon_sample_queue_attach, context.handle(), id));
    }

    void pin(const Context &context) const {
        check(tenon_sample_queue_pin(context.handle(), handle()));
    }

    void send(const TensorMap &message, int64_t timeout_ms = TENON_WAIT_FOREVER) const {
        check(tenon_sample_queue_send(handle(), message.handle(), timeout_ms));
    }

    [[nodiscard]] TensorMap receive(int64_t timeout_ms = TENON_WAIT_FOREVER) const {
        return detail::map_from(tenon_sample_queue_receive, handle(), timeout_ms);
    }

    tenon_sample_queue_info describe() const {
        auto info = detail::defaults(tenon_sample_queue_info_init);
        check(tenon_sample_queue_describe(handle(), &info));
        return info;
    }

    uint64_t id() const { return describe().id; }
};

}  // namespace tenon

#endif  // TENON_QUEUE_HPP
