// The C++ classes.

#include <algorithm>
#include <new>
#include <tenon.hpp>

#include "network.h"

namespace {

template <class Call>
bool throws(tenon_status status, const std::string &text, Call call) {
    try {
        call();
    } catch (const tenon::Error &error) {
        return error.status() == status && strstr(error.what(), text.c_str()) != nullptr;
    }
    return false;
}

std::vector<float> elements(const tenon::Tensor &tensor) {
    const auto span = tensor.data<const float>();
    return {span.begin(), span.end()};
}

void the_library_describes_itself() {
    CHECK(tenon::version() == tenon_version());
    CHECK(tenon::operators().size() == tenon_operator_count());
    CHECK(tenon::passes().at(0).name == tenon_pass_name_at(0));
    CHECK(tenon::passes().back().summary == tenon_pass_summary_at(tenon_pass_count() - 1));
    CHECK(tenon::device_count(TENON_DEVICE_CPU) == 1);
    CHECK(!tenon::device_name(TENON_DEVICE_CPU).empty());
    CHECK(tenon::Context::shared().describe().threads >= 1);
}

void failures_throw_their_status_and_message() {
    CHECK(throws(TENON_IO_ERROR, "absent.onnx", [] { tenon::Graph::load_onnx("absent.onnx"); }));
    CHECK(throws(TENON_INVALID_DATA, "", [] { tenon::Graph::load_onnx_bytes("<html>", 6); }));
    CHECK(throws(TENON_UNSUPPORTED, "opset 0", [] { tenon::Graph(0); }));
    CHECK(throws(TENON_INVALID_ARGUMENT, "NUL", [] { tenon::TensorMap().get({"a\0b", 3}); }));
    tenon::Tensor tensor(TENON_DTYPE_I64, {2});
    CHECK(throws(TENON_INVALID_ARGUMENT, "int64", [&] { tensor.data<float>(); }));
    const tenon::Tensor moved = std::move(tensor);
    CHECK(throws(TENON_INVALID_ARGUMENT, "tensor is NULL", [&] { tensor.shape(); }));
    CHECK(moved.dtype() == TENON_DTYPE_I64 && moved.shape() == tenon::Shape{2});
}

void a_wrapped_tensor_keeps_its_owner() {
    auto values = std::make_shared<const std::vector<float>>(6, 2.0f);
    CHECK(throws(TENON_INVALID_ARGUMENT, "negative",
                 [&] { tenon::Tensor::wrap(values->data(), {-1}, values); }));
    CHECK(values.use_count() == 1);
    {
        auto *managed = tenon::Tensor::wrap(values->data(), {2, 3}, values).to_dlpack();
        const auto tensor = tenon::Tensor::from_dlpack(managed);
        CHECK(values.use_count() == 2 && tensor.data<const float>().data() == values->data());
        CHECK(throws(TENON_INVALID_ARGUMENT, "read-only", [&] { tensor.data<float>(); }));
        const auto copy = tenon::Tensor::from_dlpack_legacy(tensor.copy().to_dlpack_legacy());
        CHECK(copy.data<float>()[5] == 2.0f);
    }
    CHECK(values.use_count() == 1);
}

void files_come_back() {
    const float values[] = {1, 2, 3};
    tenon::Tensor::wrap(values, {3}).save_npy("cpp.npy");
    tenon::TensorMap map{{"w", tenon::Tensor::load_npy("cpp.npy", TENON_ACCESS_MAP)}};
    map.set_metadata("key", "value");
    map.save_safetensors("cpp.safetensors");
    const auto loaded = tenon::TensorMap::load_safetensors("cpp.safetensors");
    CHECK(loaded.count() == 1 && loaded.name_at(0) == "w");
    CHECK(loaded.metadata().at("key") == "value");
    CHECK(elements(loaded.get_at(0)) == std::vector<float>(values, values + 3));
}

void attributes_of_each_kind_reach_their_operators() {
    const float ten = 10, x[] = {-2, 4};
    // An empty graph, opset 17, and one entry of metadata.
    const char model[] = "\x3a\x00\x42\x02\x10\x11\x72\x07\x0a\x01k\x12\x02v\xff";
    const auto metadata = tenon::Graph::load_onnx_bytes(model, sizeof model - 1).metadata();
    CHECK(metadata.size() == 1 && metadata.at("k") == "v\xef\xbf\xbd");

    tenon::Graph graph(17);
    CHECK(graph.metadata().empty());
    graph.add_input("x", TENON_DTYPE_F32, {1, 1, 1, 2});
    graph.add_node(tenon::Node("Constant", {}, {"a"}).set_floats("value_floats", {1, 2}));
    graph.add_node(
        tenon::Node("Constant", {}, {"b"}).set_tensor("value", tenon::Tensor::wrap(&ten, {})));
    graph.add_node(tenon::Node("LeakyRelu", {"x"}, {"leaky"}).set_float("alpha", 0.5f));
    graph.add_node(tenon::Node("MaxPool", {"leaky"}, {"pooled"})
                       .set_ints("kernel_shape", {1, 2})
                       .set_string("auto_pad", "SAME_LOWER"));
    graph.add_node(tenon::Node("Mul", {"pooled", "a"}, {"scaled"}));
    graph.add_node(tenon::Node("Add", {"scaled", "b"}, {"sum"}));
    graph.add_node(tenon::Node("Flatten", {"sum"}, {"y"}).set_int("axis", 4));
    graph.add_output("y");
    const tenon::Session session(graph);
    const auto y = session.run({{"x", tenon::Tensor::wrap(x, {1, 1, 1, 2})}}).get("y");
    CHECK(y.shape() == (tenon::Shape{2, 1}) && elements(y) == (std::vector<float>{9, 18}));
}

void a_session_describes_itself() {
    tenon::SessionOptions options;
    options.plan_cache_size = 1;
    const tenon::Session session(tenon::Graph(network_graph()), options);
    CHECK(session.inputs().at(0).shape == (tenon::Shape{TENON_ANY_SIZE, CHANNELS, SIDE, SIDE}));
    CHECK(session.outputs().at(0).name == "y");
    const auto steps = session.profile(tenon::TensorMap(network_inputs(0)));
    CHECK(std::any_of(steps.begin(), steps.end(), [](auto &step) { return step.flops > 0; }));
    CHECK(session.memory_plan().weight_bytes > 0);
}

struct Host : tenon::ThreadPool, tenon::Allocator {
    static constexpr std::align_val_t alignment{256};
    bool pool_throws = false, allocator_throws = false;

    void parallel_for(size_t count, const std::function<void(size_t)> &job) override {
        if (pool_throws) throw std::runtime_error("no threads");
        while (count > 0) job(--count);
    }

    void *allocate(size_t size, size_t) override {
        if (allocator_throws) throw std::bad_alloc();
        return ::operator new(size, alignment);
    }

    void deallocate(void *block, size_t) noexcept override { ::operator delete(block, alignment); }
};

void exceptions_stop_at_the_callbacks() {
    const auto host = std::make_shared<Host>();
    int messages = 0;
    tenon::set_log_callback(TENON_LOG_DEBUG, [&](tenon_log_level, const char *message) {
        messages++;
        throw std::runtime_error(message);
    });
    {
        tenon::ContextOptions options;
        options.threads = 2;
        options.thread_pool = host;
        options.allocator = host;
        const tenon::Session session(tenon::Graph(network_graph()), {}, tenon::Context(options));
        const tenon::TensorMap inputs(network_inputs(0));
        host->allocator_throws = true;
        CHECK(throws(TENON_OUT_OF_MEMORY, "cannot allocate", [&] { session.run(inputs); }));
        host->allocator_throws = false;
        host->pool_throws = true;
        CHECK(throws(TENON_INVALID_ARGUMENT, "thread pool", [&] { session.run(inputs); }));
        host->pool_throws = false;
        check_outputs(session.run(inputs).handle(), 0);
    }
    tenon::set_log_callback(TENON_LOG_DEBUG, nullptr);
    CHECK(host.use_count() == 1 && messages > 0);
}

}  // namespace

int main() {
    RUN(the_library_describes_itself);
    RUN(failures_throw_their_status_and_message);
    RUN(a_wrapped_tensor_keeps_its_owner);
    RUN(files_come_back);
    RUN(attributes_of_each_kind_reach_their_operators);
    RUN(a_session_describes_itself);
    RUN(exceptions_stop_at_the_callbacks);
}
