// Tensors, their maps and their files. Part of tenon.hpp.

#ifndef TENON_TENSOR_HPP
#define TENON_TENSOR_HPP

#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "base.hpp"
#include "context.hpp"

namespace tenon {

class Tensor : public detail::Handle<tenon_tensor, tenon_tensor_destroy> {
public:
    using Handle::Handle;

    /// A contiguous tensor of zeros.
    Tensor(tenon_dtype dtype, const Shape &shape, const Context &context = Context::shared())
        : Tensor(make(tenon_tensor_create, context.handle(), dtype, shape.data(), shape.size())) {}

    /// Your memory, without a copy. `owner` is kept for as long as the memory is needed.
    static Tensor wrap(const tenon_tensor_info &info, std::shared_ptr<const void> owner = {}) {
        using Data = detail::UserData<std::shared_ptr<const void>>;
        Data data(std::move(owner));
        Tensor tensor = make(tenon_tensor_wrap, &info, data.pointer(), Data::release);
        data.hand_over();
        return tensor;
    }

    /// The same for a row-major array, which is read-only if `T` is const.
    template <class T>
    static Tensor wrap(T *data, const Shape &shape, std::shared_ptr<const void> owner = {}) {
        auto info = detail::defaults(tenon_tensor_info_init);
        info.data = const_cast<std::remove_const_t<T> *>(data);
        info.shape = shape.data();
        info.rank = shape.size();
        info.dtype = detail::known_dtype<T>();
        info.read_only = std::is_const_v<T>;
        return wrap(info, std::move(owner));
    }

    static Tensor from_dlpack(DLManagedTensorVersioned *managed) {
        return make(tenon_tensor_from_dlpack, managed);
    }

    static Tensor from_dlpack_legacy(DLManagedTensor *managed) {
        return make(tenon_tensor_from_dlpack_legacy, managed);
    }

    static Tensor load_npy(const std::string &path, tenon_access access = TENON_ACCESS_COPY,
                           const Context &context = Context::shared()) {
        return make(tenon_tensor_load_npy, context.handle(), detail::c_str(path), access);
    }

    /// A tensor of zeros on a GPU, which other processes can open.
    static Tensor shareable(tenon_dtype dtype, const Shape &shape, const Context &context) {
        return make(tenon_tensor_create_shareable, context.handle(), dtype, shape.data(),
                    shape.size());
    }

    static Tensor open_ipc(const tenon_ipc_handle &ipc, tenon_dtype dtype, const Shape &shape,
                           const Context &context) {
        return make(tenon_tensor_open_ipc, context.handle(), &ipc, dtype, shape.data(),
                    shape.size());
    }

    /// A contiguous copy on the context's device.
    Tensor copy(const Context &context = Context::shared()) const {
        return make(tenon_tensor_copy, context.handle(), handle());
    }

    Tensor cast(tenon_dtype dtype, const Context &context = Context::shared()) const {
        return make(tenon_tensor_cast, context.handle(), handle(), dtype);
    }

    void copy_from(const Tensor &source, const Context &context = Context::shared()) {
        check(tenon_tensor_copy_into(context.handle(), source.handle(), handle()));
    }

    void synchronize() const { check(tenon_tensor_synchronize(handle())); }
    void wait_for_stream(void *stream) const {
        check(tenon_tensor_wait_for_stream(handle(), stream));
    }
    void hand_to_stream(void *stream) const {
        check(tenon_tensor_hand_to_stream(handle(), stream));
    }

    tenon_ipc_handle ipc_handle() const {
        return detail::result<tenon_ipc_handle>(tenon_tensor_ipc_handle, handle());
    }

    tenon_tensor_info describe() const {
        auto info = detail::defaults(tenon_tensor_info_init);
        check(tenon_tensor_describe(handle(), &info));
        return info;
    }

    tenon_dtype dtype() const { return describe().dtype; }

    Shape shape() const {
        const tenon_tensor_info info = describe();
        return Shape(info.shape, info.shape + info.rank);
    }

    /// The elements of a contiguous tensor. Those of a read-only one need a const `T`.
    template <class T>
    Span<T> data() const {
        if (!std::is_const_v<T> && describe().read_only) {
            throw Error(TENON_INVALID_ARGUMENT, "the tensor is read-only; ask for const elements");
        }
        void *first = nullptr;
        size_t count = 0;
        check(tenon_tensor_data(handle(), detail::known_dtype<T>(), &first, &count));
        return {static_cast<T *>(first), count};
    }

    [[nodiscard]] DLManagedTensorVersioned *to_dlpack() const {
        return detail::result<DLManagedTensorVersioned *>(tenon_tensor_to_dlpack, handle());
    }

    [[nodiscard]] DLManagedTensor *to_dlpack_legacy() const {
        return detail::result<DLManagedTensor *>(tenon_tensor_to_dlpack_legacy, handle());
    }

    void save_npy(const std::string &path) const {
        check(tenon_tensor_save_npy(handle(), detail::c_str(path)));
    }

private:
    template <class Function, class... Arguments>
    static Tensor make(Function function, Arguments... arguments) {
        return Tensor(detail::result<tenon_tensor *>(function, arguments...));
    }
};

class TensorMap : public detail::Handle<tenon_tensor_map, tenon_tensor_map_destroy> {
public:
    using Handle::Handle;
    TensorMap() : Handle(detail::result<tenon_tensor_map *>(tenon_tensor_map_create)) {}

    struct Entry {
        std::string name;
        const Tensor &tensor;
    };

    TensorMap(std::initializer_list<Entry> entries) : TensorMap() {
        for (const Entry &entry : entries) set(entry.name, entry.tensor);
    }

    static TensorMap load_safetensors(const std::string &path,
                                      tenon_access access = TENON_ACCESS_COPY,
                                      const Context &context = Context::shared()) {
        return TensorMap(detail::result<tenon_tensor_map *>(
            tenon_tensor_map_load_safetensors, context.handle(), detail::c_str(path), access));
    }

    void save_safetensors(const std::string &path) const {
        check(tenon_tensor_map_save_safetensors(handle(), detail::c_str(path)));
    }

    void set(const std::string &name, const Tensor &tensor) {
        check(tenon_tensor_map_set(handle(), detail::c_str(name), tensor.handle()));
    }

    Tensor get(const std::string &name) const {
        return Tensor(
            detail::result<tenon_tensor *>(tenon_tensor_map_get, handle(), detail::c_str(name)));
    }

    size_t count() const { return detail::result<size_t>(tenon_tensor_map_count, handle()); }

    std::string name_at(size_t index) const {
        return detail::result<const char *>(tenon_tensor_map_name_at, handle(), index);
    }

    Tensor get_at(size_t index) const {
        return Tensor(detail::result<tenon_tensor *>(tenon_tensor_map_get_at, handle(), index));
    }

    void set_metadata(const std::string &key, const std::string &value) {
        check(tenon_tensor_map_set_metadata(handle(), detail::c_str(key), detail::c_str(value)));
    }

    std::map<std::string, std::string> metadata() const {
        std::map<std::string, std::string> pairs;
        const auto size = detail::result<size_t>(tenon_tensor_map_metadata_count, handle());
        for (size_t i = 0; i < size; i++) {
            const char *key = nullptr, *value = nullptr;
            check(tenon_tensor_map_metadata_at(handle(), i, &key, &value));
            pairs[key] = value;
        }
        return pairs;
    }
};

namespace detail {

template <class Function, class... Arguments>
Tensor tensor_from(Function function, Arguments... arguments) {
    return Tensor(result<tenon_tensor *>(function, arguments...));
}

template <class Function, class... Arguments>
TensorMap map_from(Function function, Arguments... arguments) {
    return TensorMap(result<tenon_tensor_map *>(function, arguments...));
}

}  // namespace detail

}  // namespace tenon

#endif  // TENON_TENSOR_HPP
