// Tenon for C++17: classes that own the handles of tenon.h, and exceptions in place of statuses.
//
//     tenon::Session session(tenon::Graph::load_onnx("model.onnx"));
//     tenon::Tensor image(TENON_DTYPE_F32, {1, 3, 224, 224});
//     tenon::TensorMap outputs = session.run({{"input", image}});
//     for (float score : outputs.get_at(0).data<float>()) std::cout << score << '\n';
//
// Each method is the C function of the same name, so tenon.h says what it does. Objects can be
// moved but not copied. Calls of const methods may overlap.

#ifndef TENON_HPP
#define TENON_HPP

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenon.h"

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

inline std::string version() { return tenon_version(); }

inline std::vector<std::string> operators() {
    std::vector<std::string> names;
    while (const char *name = tenon_operator_name(names.size())) names.emplace_back(name);
    return names;
}

inline size_t device_count(tenon_device_type type) {
    return detail::result<size_t>(tenon_device_count, type);
}

inline std::string device_name(tenon_device_type type, int32_t index = 0) {
    return detail::result<const char *>(tenon_device_name, type, index);
}

using LogCallback = std::function<void(tenon_log_level level, const char *message)>;

/// An empty callback stops the messages. An exception from it loses only that message.
inline void set_log_callback(tenon_log_level level, LogCallback callback) {
    using Data = detail::UserData<LogCallback>;
    const tenon_log_fn call = [](void *data, tenon_log_level of_message, const char *message) {
        try {
            Data::from(data)(of_message, message);
        } catch (...) {
        }
    };
    const bool is_empty = !callback;
    Data data(std::move(callback));
    check(tenon_log_set_callback(level, is_empty ? nullptr : call, data.pointer(), Data::release));
    data.hand_over();
}

/// Your own threads, in place of Tenon's.
class ThreadPool {
public:
    virtual ~ThreadPool() = default;

    /// Calls `job(index)` once for each index below `count`, and waits for all of them. It may
    /// throw only while no job is running; if none has run, the call that needed them fails.
    virtual void parallel_for(size_t count, const std::function<void(size_t)> &job) = 0;
};

/// Your own memory, in place of the system's.
class Allocator {
public:
    virtual ~Allocator() = default;

    /// To report that there is no room, return nullptr or throw.
    virtual void *allocate(size_t size, size_t alignment) = 0;
    virtual void deallocate(void *block, size_t size) noexcept = 0;
};

struct ContextOptions {
    tenon_device_type device_type = TENON_DEVICE_CPU;
    int32_t device_index = 0;
    size_t threads = 0;
    tenon_isa isa = TENON_ISA_DEFAULT;
    std::shared_ptr<ThreadPool> thread_pool;
    std::shared_ptr<Allocator> allocator;
};

class Context : public detail::Handle<tenon_context, tenon_context_destroy> {
public:
    using Handle::Handle;
    explicit Context(const ContextOptions &options) : Handle(create(options)) {}

    /// The process's own context, which C spells NULL.
    static Context shared() noexcept { return Context(nullptr); }

    tenon_context_info describe() const {
        auto info = detail::defaults(tenon_context_info_init);
        check(tenon_context_describe(handle(), &info));
        return info;
    }

private:
    using PoolData = detail::UserData<std::shared_ptr<ThreadPool>>;
    using AllocatorData = detail::UserData<std::shared_ptr<Allocator>>;

    static tenon_context *create(const ContextOptions &options) {
        PoolData pool_data(options.thread_pool);
        AllocatorData allocator_data(options.allocator);
        const tenon_thread_pool pool = c_pool(pool_data);
        const tenon_allocator allocator = c_allocator(allocator_data);
        auto given = detail::defaults(tenon_context_options_init);
        given.device_type = options.device_type;
        given.device_index = options.device_index;
        given.threads = options.threads;
        given.isa = options.isa;
        if (options.thread_pool) given.thread_pool = &pool;
        if (options.allocator) given.allocator = &allocator;
        auto *context = detail::result<tenon_context *>(tenon_context_create, &given);
        if (options.thread_pool) pool_data.hand_over();
        if (options.allocator) allocator_data.hand_over();
        return context;
    }

    static tenon_thread_pool c_pool(const PoolData &data) {
        auto pool = detail::defaults(tenon_thread_pool_init);
        pool.parallel_for = [](void *self, size_t count, tenon_job_fn job, void *job_data) {
            try {
                PoolData::from(self)->parallel_for(count, [=](size_t i) { job(job_data, i); });
            } catch (...) {
                // Tenon sees that the work was not done, and reports that.
            }
        };
        pool.user_data = data.pointer();
        pool.release = PoolData::release;
        return pool;
    }

    static tenon_allocator c_allocator(const AllocatorData &data) {
        auto allocator = detail::defaults(tenon_allocator_init);
        allocator.allocate = [](void *self, size_t size, size_t alignment) -> void * {
            try {
                return AllocatorData::from(self)->allocate(size, alignment);
            } catch (...) {
                return nullptr;
            }
        };
        allocator.deallocate = [](void *self, void *block, size_t size) {
            AllocatorData::from(self)->deallocate(block, size);
        };
        allocator.user_data = data.pointer();
        allocator.release = AllocatorData::release;
        return allocator;
    }
};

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

    Tensor copy(const Context &context = Context::shared()) const {
        return make(tenon_tensor_copy, context.handle(), handle());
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
            auto key = detail::result<const char *>(tenon_tensor_map_metadata_key_at, handle(), i);
            pairs[key] = detail::result<const char *>(tenon_tensor_map_get_metadata, handle(), key);
        }
        return pairs;
    }
};

/// Its setters return it, so that they can be chained.
class Node : public detail::Handle<tenon_node, tenon_node_destroy> {
public:
    using Handle::Handle;
    using Names = std::vector<std::string>;

    Node(const std::string &op_type, const Names &inputs, const Names &outputs,
         const std::string &name = "")
        : Handle(detail::result<tenon_node *>(tenon_node_create, detail::c_str(op_type),
                                              detail::c_str(name))) {
        check(tenon_node_set_inputs(handle(), detail::c_strs(inputs).data(), inputs.size()));
        check(tenon_node_set_outputs(handle(), detail::c_strs(outputs).data(), outputs.size()));
    }

    Node &set_int(const std::string &name, int64_t value) {
        return set(tenon_node_set_int, name, value);
    }

    Node &set_ints(const std::string &name, const std::vector<int64_t> &values) {
        return set(tenon_node_set_ints, name, values.data(), values.size());
    }

    Node &set_float(const std::string &name, float value) {
        return set(tenon_node_set_float, name, value);
    }

    Node &set_floats(const std::string &name, const std::vector<float> &values) {
        return set(tenon_node_set_floats, name, values.data(), values.size());
    }

    Node &set_string(const std::string &name, const std::string &value) {
        return set(tenon_node_set_string, name, detail::c_str(value));
    }

    Node &set_tensor(const std::string &name, const Tensor &value) {
        return set(tenon_node_set_tensor, name, value.handle());
    }

private:
    template <class Function, class... Arguments>
    Node &set(Function function, const std::string &name, Arguments... arguments) {
        check(function(handle(), detail::c_str(name), arguments...));
        return *this;
    }
};

class Graph : public detail::Handle<tenon_graph, tenon_graph_destroy> {
public:
    using Handle::Handle;
    explicit Graph(int opset) : Handle(detail::result<tenon_graph *>(tenon_graph_create, opset)) {}

    static Graph load_onnx(const std::string &path, const Context &context = Context::shared()) {
        return Graph(detail::result<tenon_graph *>(tenon_graph_load_onnx, context.handle(),
                                                   detail::c_str(path)));
    }

    static Graph load_onnx_bytes(const void *bytes, size_t size,
                                 const Context &context = Context::shared()) {
        return Graph(detail::result<tenon_graph *>(tenon_graph_load_onnx_bytes, context.handle(),
                                                   bytes, size));
    }

    void add_input(const std::string &name, tenon_dtype dtype, const Shape &shape) {
        const char *c_name = detail::c_str(name);
        check(tenon_graph_add_input(handle(), c_name, dtype, shape.data(), shape.size()));
    }

    void add_constant(const std::string &name, const Tensor &tensor) {
        check(tenon_graph_add_constant(handle(), detail::c_str(name), tensor.handle()));
    }

    void add_node(const Node &node) { check(tenon_graph_add_node(handle(), node.handle())); }

    void add_output(const std::string &name) {
        check(tenon_graph_add_output(handle(), detail::c_str(name)));
    }
};

/// The C struct, with its defaults already set.
struct SessionOptions : tenon_session_options {
    SessionOptions() : tenon_session_options(detail::defaults(tenon_session_options_init)) {}
};

struct ValueInfo {
    std::string name;
    tenon_dtype dtype;
    /// Absent if not even the rank is known.
    std::optional<Shape> shape;
};

struct StepInfo {
    std::string name;
    std::string op_type;
    std::string kernel;
    uint64_t flops;
    double seconds;
};

class Session : public detail::Handle<tenon_session, tenon_session_destroy> {
public:
    using Handle::Handle;

    explicit Session(const Graph &graph, const SessionOptions &options = {},
                     const Context &context = Context::shared())
        : Handle(detail::result<tenon_session *>(tenon_session_create, context.handle(),
                                                 graph.handle(), &options)) {}

    TensorMap run(const TensorMap &inputs) const {
        return TensorMap(
            detail::result<tenon_tensor_map *>(tenon_session_run, handle(), inputs.handle()));
    }

    std::vector<ValueInfo> inputs() const {
        return values(tenon_session_input_count, tenon_session_input_at);
    }

    std::vector<ValueInfo> outputs() const {
        return values(tenon_session_output_count, tenon_session_output_at);
    }

    tenon_memory_plan memory_plan() const {
        auto plan = detail::defaults(tenon_memory_plan_init);
        check(tenon_session_memory_plan(handle(), &plan));
        return plan;
    }

    std::vector<StepInfo> profile(const TensorMap &inputs) const {
        const detail::Handle<tenon_profile, tenon_profile_destroy> times(
            detail::result<tenon_profile *>(tenon_session_profile, handle(), inputs.handle()));
        std::vector<StepInfo> steps(
            detail::result<size_t>(tenon_profile_step_count, times.handle()));
        for (size_t i = 0; i < steps.size(); i++) {
            auto step = detail::defaults(tenon_step_info_init);
            check(tenon_profile_step_at(times.handle(), i, &step));
            steps[i] = {step.name, step.op_type, step.kernel, step.flops, step.seconds};
        }
        return steps;
    }

private:
    template <class Count, class At>
    std::vector<ValueInfo> values(Count count, At at) const {
        std::vector<ValueInfo> all(detail::result<size_t>(count, handle()));
        for (size_t i = 0; i < all.size(); i++) {
            auto info = detail::defaults(tenon_value_info_init);
            check(at(handle(), i, &info));
            all[i] = {info.name, info.dtype, std::nullopt};
            if (info.has_shape) all[i].shape.emplace(info.shape, info.shape + info.rank);
        }
        return all;
    }
};

}  // namespace tenon

#endif  // TENON_HPP
