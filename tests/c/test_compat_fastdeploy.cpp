// FastDeploy's names on the CPU. tests/python/test_cpp_compat.py checks how each option is mapped.

#include <fstream>
#include <sstream>
#include <thread>

#include "fastdeploy_case.hpp"

using Sizes = std::vector<int64_t>;

static std::string text_of(const std::filesystem::path &path) {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

static void the_defaults_run_quietly() {
    std::ofstream("relu.onnx") << onnx_model();
    fd::RuntimeOption option;
    option.SetModelPath("relu.onnx", "", fd::ModelFormat::ONNX);
    option.SetCpuThreadNum(2);
    fd::Runtime runtime = runtime_of(option);
    CHECK(infers(runtime, 1) && infers(runtime, 5) && notices.empty());
    CHECK(runtime.NumInputs() == 1 && runtime.NumOutputs() == 2);
    CHECK(runtime.GetOutputInfos()[1].name == "z" && runtime.GetOutputInfo(0).name == "y");
    std::ostringstream text;
    text << runtime.GetInputInfo(0);
    CHECK(text.str() == "TensorInfo(name: x, shape: [-1, 3], dtype: FDDataType::FP32)");
}

// The model multiplies "x" by its three parameters.
static void a_paddle_model_loads_from_files_or_buffers() {
    const float factors[] = {2, 3, 4};
    const std::string model =
        text_of(std::filesystem::path(__FILE__).replace_filename("paddle_scale.json"));
    const std::string params = std::string(16, 0) + std::string{4, 0, 0, 0, 8, 5, 16, 3} +
                               std::string(reinterpret_cast<const char *>(factors), sizeof factors);
    std::ofstream("scale.json") << model;
    std::ofstream("factors.pdiparams") << params;
    fd::RuntimeOption from_files, from_buffers;
    from_files.SetModelPath("scale.json", "factors.pdiparams");
    from_buffers.SetModelBuffer(model, params);
    for (const fd::RuntimeOption &option : {from_files, from_buffers}) {
        std::vector<fd::FDTensor> inputs = {input_of(2)}, outputs;
        CHECK(runtime_of(option).Infer(inputs, &outputs) && outputs[0].Nbytes() == 24);
        const auto *y = static_cast<float *>(outputs[0].Data());
        for (int i = 0; i < 6; i++) CHECK(y[i] == x_at(i) * factors[i % 3]);
    }
}

static void options_reach_the_session() {
    CHECK(has(steps_of(runtime_of(onnx_option())), "MatMul+Relu"));
    fd::RuntimeOption option = onnx_option();
    option.DeletePaddleBackendPass("fc_fuse_pass");
    option.DeletePaddleBackendPass("simplify_with_basic_ops_pass");
    option.DeletePaddleBackendPass("gpu_cpu_squeeze2_matmul_fuse_pass");
    option.SetPaddleMKLDNNCacheSize(2);
    fd::Runtime runtime = runtime_of(option);
    CHECK(noticed("no pass matches \"gpu_cpu") && !has(steps_of(runtime), "MatMul+Relu"));
    for (int rows = 1; rows < 5; rows++) CHECK(infers(runtime, rows));
    CHECK(runtime.session()->statistics().plans_kept == 2);

    option = onnx_option();
    option.SetPaddleMKLDNN(false);
    option.UseOrtBackend();
    CHECK(has(steps_of(runtime_of(option)), "reference") && noticed("Backend::ORT"));

    option = onnx_option();
    option.UseIpu(1, 2);
    runtime = runtime_of(option);
    CHECK(noticed("no Graphcore") && infers(runtime, 5));
    CHECK(runtime.session()->profile({{"x", input_of(5).view()}}).back().micro_batch == 2);
}

static void a_fixed_size_gives_way_to_a_new_shape() {
    fd::RuntimeOption option = onnx_option();
    option.paddle_infer_option.enable_fixed_size_opt = true;
    option.trt_option.SetShape("x", {1, 3}, {2, 3}, {4, 3});
    fd::Runtime runtime = runtime_of(option);
    const auto fixed = runtime.session();
    std::vector<fd::FDTensor> inputs(1), outputs;
    inputs[0].Allocate({2, 4}, fd::FP32, "x");
    CHECK(infers(runtime, 3) && infers(runtime, 3));
    REFUSED(runtime.Infer(inputs, &outputs), "[2, 4]");
    THROWS(fixed->run({{"x", input_of(2).view()}}), "fixed");
    CHECK(runtime.session() == fixed);
    CHECK(infers(runtime, 2) && noticed("enable_fixed_size_opt"));
    CHECK(infers(runtime, 7) && notices.empty());
}

static void shape_ranges_are_tried_once_and_kept() {
    std::filesystem::remove_all("ranges");
    fd::RuntimeOption option = onnx_option();
    option.EnablePaddleTrtCollectShape();
    option.SetTrtCacheFile("ranges/engine");
    option.SetTrtInputShape("x", {1, 3}, {2, 3}, {9, 3});
    const fd::Runtime first = runtime_of(option), second = runtime_of(option);
    CHECK(first.session()->statistics().runs == 4 && second.session()->statistics().runs == 0);
    CHECK(has(text_of(first.shape_ranges_path()), "9"));
    option.trt_option.SetShape("x", {1, 3});
    CHECK(runtime_of(option).shape_ranges_path() != first.shape_ranges_path());

    option.SetModelPath("relu.onnx", "", fd::ONNX);
    option.trt_option.shapes_.clear();
    fd::Runtime recorder = runtime_of(option);
    const std::string path = recorder.shape_ranges_path();
    CHECK(infers(recorder, 1) && infers(recorder, 47) && has(text_of(path), "47"));
    CHECK(infers(recorder, 59) && !has(text_of(path), "59"));
    recorder = fd::Runtime();
    CHECK(has(text_of(path), "59") && notices.empty());
}

static void a_bad_option_fails_init_and_changes_nothing() {
    fd::Runtime runtime = runtime_of(onnx_option());
    const auto init_with = [&](void (*change)(fd::RuntimeOption &)) {
        fd::RuntimeOption option = onnx_option();
        change(option);
        return runtime.Init(option);
    };
#define INIT_REFUSES(change, text) REFUSED(init_with([](fd::RuntimeOption &o) { o.change; }), text)
    REFUSED(runtime.Init({}), "there is no model");
    INIT_REFUSES(SetModelPath("absent.pdmodel"), "absent.pdmodel");
    INIT_REFUSES(model_file.resize(40), "ONNX");
    INIT_REFUSES(SetCpuThreadNum(0), "cpu_thread_num is 0");
    INIT_REFUSES(UseGpu(99), "cuda:99");
    INIT_REFUSES(UseTrtBackend(), "needs UseGpu");
    INIT_REFUSES(device = fd::Device(7), "device is 7");
    INIT_REFUSES(SetTrtInputShape("y", {1, 2}), "expected one of [\"x\"]");
    INIT_REFUSES(SetTrtInputShape("x", {2, 3}, {1, 3}), "min <= opt");
    INIT_REFUSES(SetTrtInputData("x", {1}), "has no range");
    INIT_REFUSES(SetTrtInputShape("x", {1, 3}); o.SetTrtInputData("x", {1}), "expected 3");
    INIT_REFUSES(EnablePaddleTrtCollectShape(); o.SetTrtCacheFile("relu.onnx/a/b"), "collect_trt");
    CHECK(infers(runtime, 2));
}

static void a_bad_call_fails_and_leaves_the_outputs() {
    fd::Runtime runtime;
    std::vector<fd::FDTensor> inputs = {input_of(2)}, none, outputs(7);
    REFUSED(runtime.Infer(inputs, &outputs), "until Init");
    REFUSED(runtime.Infer(), "until Init");
    REFUSED(runtime.Clone(), "until Init");
    CHECK(runtime.NumInputs() == 0 && runtime.Init(onnx_option()));
    THROWS(runtime.GetInputInfo(1), "index is 1");
    THROWS(runtime.GetOutputInfo(-1), "index is -1");
    REFUSED(runtime.Infer(none, &outputs), "\"x\"");
    REFUSED(runtime.Infer(inputs, nullptr), "null");
    inputs[0].shape = {3, 3};
    REFUSED(runtime.Infer(inputs, &outputs), "has 24 bytes");
    inputs[0].shape = {-1, 3};
    REFUSED(runtime.Infer(inputs, &outputs), "[-1, 3]");
    inputs[0].Resize({2, 3}, fd::INT32);
    REFUSED(runtime.Infer(inputs, &outputs), "int32");
    inputs[0].device = fd::GPU;
    REFUSED(runtime.Infer(inputs, &outputs), "not on Device::GPU");
    inputs[0].SetExternalData({2, 3}, fd::FP32, nullptr);
    REFUSED(runtime.Infer(inputs, &outputs), "has no memory");
    CHECK(outputs.size() == 7 && infers(runtime, 2));
}

static void bound_tensors_are_read_and_written_in_place() {
    fd::Runtime runtime = runtime_of(onnx_option());
    float x[6] = {}, y[4] = {};
    fd::FDTensor view, z;
    view.SetExternalData({2, 3}, fd::FP32, x);
    runtime.BindInputTensor("x", view);
    view.SetData({2, 2}, fd::FP32, y);
    runtime.BindOutputTensor("y", view);
    runtime.BindOutputTensor("z", z);
    REFUSED(runtime.GetOutputTensor("y"), "until Infer()");
    for (int i = 0; i < 6; i++) x[i] = x_at(i);
    CHECK(runtime.Infer() && is_output(view, 2) && is_output(z, 2, -1));
    const fd::FDTensor *kept = runtime.GetOutputTensor("z");
    CHECK(runtime.GetOutputTensor("y")->Data() == y && is_output(*kept, 2, -1));

    REFUSED(runtime.GetOutputTensor("x"), "expected one of");
    REFUSED(runtime.BindInputTensor("y", view), "expected one of");
    runtime.BindInputTensor("x", input_of(4));
    REFUSED(runtime.Infer(), "[2, 2]");
    view.Allocate({4, 2}, fd::FP32);
    runtime.BindOutputTensor("y", view);
    CHECK(runtime.Infer() && is_output(view, 4) && is_output(*kept, 4, -1));
}

static void clones_share_a_session_and_bind_apart() {
    auto runtime = std::make_unique<fd::Runtime>(runtime_of(onnx_option()));
    runtime->BindInputTensor("x", input_of(2));
    const std::unique_ptr<fd::Runtime> clone(runtime->Clone()), other(runtime->Clone(nullptr, 1));
    CHECK(noticed("no effect without UseGpu") && clone->session() == runtime->session());
    runtime.reset();
    REFUSED(clone->Infer(), "\"x\"");
    std::thread thread([&] { CHECK(infers(*other, 3)); });
    CHECK(infers(*clone, 4));
    thread.join();
}

static void a_tensor_owns_or_borrows() {
    int32_t values[] = {1, 2, 3, 4, 5, 9};
    fd::FDTensor borrowed("t"), owned;
    CHECK(owned.Numel() == 0 && owned.Data() == nullptr && owned.device == fd::Device::CPU);
    borrowed.SetExternalData({2, 3}, fd::FDDataType::INT32, values);
    owned.SetData({6}, fd::FDDataType::INT32, values, true);
    CHECK(fd::FDTensor(borrowed).GetData() == values && owned.GetData() != values);
    const fd::FDTensor copy = owned;
    *static_cast<int32_t *>(owned.Data()) = 7;
    CHECK(*static_cast<const int32_t *>(copy.CpuData()) == 1 && copy.Dtype() == fd::INT32);
    owned.SetData({1}, fd::INT32, owned.Data(), true);
    CHECK(*static_cast<int32_t *>(owned.Data()) == 7 && !owned.IsShared() && borrowed.IsShared());

    CHECK(borrowed.Reshape({0, -1, 1}) && borrowed.shape == Sizes({2, 3, 1}));
    for (const Sizes &bad : {Sizes{4, -1}, {-1, -1}, {7}, {-2, -3}, {INT64_MAX, 2}}) {
        REFUSED(borrowed.Reshape(bad), "the shape is");
    }
    THROWS(owned.Allocate({-1}, fd::FP32), "-1");
    owned.SetExternalData({1 << 30}, fd::FP32, values);
    THROWS(owned.Nbytes(), "more than an int");

    std::ostringstream text;
    std::streambuf *screen = std::cout.rdbuf(text.rdbuf());
    borrowed.PrintInfo("");
    std::cout.rdbuf(screen);
    CHECK(text.str() == "name=t, shape=[2, 3, 1], dtype=FDDataType::INT32, mean=4, max=9, min=1\n");
}

int main() {
    keep_notices();
    RUN(the_defaults_run_quietly);
    RUN(a_paddle_model_loads_from_files_or_buffers);
    RUN(options_reach_the_session);
    RUN(a_fixed_size_gives_way_to_a_new_shape);
    RUN(shape_ranges_are_tried_once_and_kept);
    RUN(a_bad_option_fails_init_and_changes_nothing);
    RUN(a_bad_call_fails_and_leaves_the_outputs);
    RUN(bound_tensors_are_read_and_written_in_place);
    RUN(clones_share_a_session_and_bind_apart);
    RUN(a_tensor_owns_or_borrows);
}
