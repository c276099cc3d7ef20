// Resizable buffers. Part of tenon.hpp.

#ifndef TENON_BUFFER_HPP
#define TENON_BUFFER_HPP

#include <optional>

#include "base.hpp"
#include "context.hpp"
#include "memory.hpp"
#include "tensor.hpp"

namespace tenon {

struct BufferOptions {
    std::optional<BufferPolicy> buffer_policy;
    bool delay_shrinking = false;
};

class Buffer : public detail::Handle<tenon_buffer, tenon_buffer_destroy> {
public:
    using Handle::Handle;
    explicit Buffer(const BufferOptions &options = {}, const Context &context = Context::shared())
        : Handle(create(options, context)) {}

    void resize(size_t size) { check(tenon_buffer_resize(handle(), size)); }
    void reserve(size_t capacity) { check(tenon_buffer_reserve(handle(), capacity)); }
    void reset() { check(tenon_buffer_reset(handle())); }
    void borrow(const Tensor &memory) { check(tenon_buffer_borrow(handle(), memory.handle())); }

    tenon_buffer_info describe() const {
        auto info = detail::defaults(tenon_buffer_info_init);
        check(tenon_buffer_describe(handle(), &info));
        return info;
    }

    void *data() const { return describe().data; }
    size_t size() const { return describe().size_bytes; }
    size_t capacity() const { return describe().capacity_bytes; }

    Tensor tensor() const { return detail::tensor_from(tenon_buffer_tensor, handle()); }

private:
    static tenon_buffer *create(const BufferOptions &options, const Context &context) {
        auto given = detail::defaults(tenon_buffer_options_init);
        if (options.buffer_policy) given.buffer_policy = &*options.buffer_policy;
        given.delay_shrinking = options.delay_shrinking;
        return detail::result<tenon_buffer *>(tenon_buffer_create, context.handle(), &given);
    }
};

}  // namespace tenon

#endif  // TENON_BUFFER_HPP
