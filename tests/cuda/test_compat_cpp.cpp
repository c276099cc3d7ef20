// The look-alike headers on a GPU, with memory and streams that the program gets from CUDA itself.

#include <dlfcn.h>

#include "../c/cutlass_case.hpp"
#include "../c/fastdeploy_case.hpp"

template <class... Arguments>
static void driver(const char *name, Arguments... arguments) {
    static void *const library = dlopen("libcuda.so.1", RTLD_NOW);
    int (*function)(Arguments...) = nullptr;
    void *const symbol = dlsym(library, name);
    memcpy(&function, &symbol, sizeof function);
    CHECK(function && function(arguments...) == 0);
}

// A stream that does not take turns with the default one, and the memory that is used on it.
class Stream {
public:
    Stream() { driver("cuStreamCreate", &handle, 1u); }
    ~Stream() { driver("cuStreamDestroy_v2", handle); }

    void *allocate(size_t bytes) {
        void *block = nullptr;
        if (bytes > 0) driver("cuMemAlloc_v2", &block, bytes);
        return block;
    }

    // The last copy is from the GPU, and so is only queued: whoever fails to wait reads garbage.
    template <class T>
    T *upload(const T *values, size_t count) {
        const size_t bytes = count * sizeof(T);
        void *staged = allocate(bytes), *block = allocate(bytes);
        driver("cuMemcpyAsync", staged, values, bytes, handle);
        driver("cuMemcpyAsync", block, staged, bytes, handle);
        return static_cast<T *>(block);
    }

    template <class T>
    void download(std::vector<T> &values, const T *block) {
        driver("cuMemcpyAsync", values.data(), block, values.size() * sizeof(T), handle);
        driver("cuStreamSynchronize", handle);
    }

    struct CUstream_st *handle = nullptr;
};

template <class Conv>
static typename Conv::Arguments uploaded(const Case<Conv> &test, Stream &stream) {
    typename Conv::Arguments arguments = test.arguments;
    arguments.ref_D.reset(stream.upload(test.d.data(), test.d.size()));
    arguments.ref_C.reset(stream.upload(test.c.data(), test.c.size()));
    arguments.ref_B.reset(stream.upload(test.b.data(), test.b.size()));
    arguments.ref_A.reset(stream.upload(test.a.data(), test.a.size()));
    return arguments;
}

// The operation outlives its streams, as in many programs.
template <class Conv>
static void check_run(int slices = 1, SplitKMode mode = SplitKMode::kSerial) {
    Conv conv;
    for (Mode flip : {Mode::kCrossCorrelation, Mode::kConvolution}) {
        Case<Conv> test(awkward(flip, slices), mode);
        Stream stream;
        const typename Conv::Arguments arguments = uploaded(test, stream);
        SUCCEEDS(Conv::can_implement(arguments));
        void *workspace = stream.allocate(Conv::get_workspace_size(arguments));
        SUCCEEDS(conv.initialize(arguments, workspace, stream.handle));
        SUCCEEDS(conv(stream.handle));
        // The emulator first runs the stream that is waited for, so each of the two has a turn.
        if (flip == Mode::kConvolution) tenon::Context::shared(TENON_DEVICE_CUDA).synchronize();
        stream.download(test.d, arguments.ref_D.data());
        CHECK(test.is_right());
    }
}

using Fprop = ImplicitGemm<Operator::kFprop, cutlass::half_t>;

static void convolutions_run_in_order_with_a_stream() {
    check_run<Fprop>();
    check_run<Fprop>(2, SplitKMode::kParallel);
    check_run<ImplicitGemm<Operator::kDgrad, cutlass::tfloat32_t, float>>();
    check_run<ImplicitGemm<Operator::kWgrad, cutlass::half_t, float>>(2);
    check_run<ImplicitGemm<Operator::kFprop, int8_t, int32_t>>();
}

static void pointers_choose_the_device() {
    Case<Fprop> test(awkward(Mode::kConvolution, 2), SplitKMode::kParallel);
    Stream stream;
    Fprop::Arguments there = uploaded(test, stream), unplaced = there;
    unplaced.ref_A.reset();
    const size_t bytes = Fprop::get_workspace_size(unplaced);
    std::vector<char> on_host(bytes);
    void *on_gpu = stream.allocate(bytes);
    const Status invalid = Status::kErrorInvalidProblem;
    FAILS(Fprop()(there, on_host.data()), invalid, "workspace is on the host, but A is on cuda:0");
    FAILS(Fprop()(test.arguments, on_gpu), invalid, "workspace is on cuda:0");
    SUCCEEDS(Fprop()(test.arguments, on_host.data(), stream.handle));
    CHECK(test.is_right());

    // With no stream it is the default one, and the GPU need not be the current one.
    driver("cuStreamSynchronize", stream.handle);
    SUCCEEDS(Fprop()(there, on_gpu));
    test.d = test.c;
    stream.download(test.d, there.ref_D.data());
    CHECK(test.is_right());
    tenon::cuda_set_current_device(tenon::device_count(TENON_DEVICE_CUDA) > 1);
    SUCCEEDS(Fprop()(there, on_gpu));
    tenon::cuda_set_current_device(0);

    there.ref_B = test.arguments.ref_B;
    FAILS(Fprop()(there, on_gpu), invalid, "B is on the host");
}

static fd::RuntimeOption gpu_option() {
    fd::RuntimeOption option = onnx_option();
    option.UseGpu();
    option.paddle_infer_option.gpu_mem_init_size = 1;
    return option;
}

static void a_runtime_runs_on_the_gpu() {
    fd::RuntimeOption option = gpu_option();
    fd::Runtime runtime = runtime_of(option);
    CHECK(infers(runtime, 3) && has(steps_of(runtime), "MatMul+Relu cuda"));
    option.DeletePaddleBackendPass("fc_fuse_pass");
    option.EnablePaddleToTrt();
    runtime = runtime_of(option);
    for (int run = 0; run < 3; run++) CHECK(infers(runtime, 3));
    CHECK(runtime.session()->statistics().graphs_replayed > 0);
    CHECK(has(steps_of(runtime), "MatMul cuda"));
    option.paddle_infer_option.DisableTrtOps({"matmul_v2"});
    runtime = runtime_of(option);
    CHECK(infers(runtime, 3) && !has(steps_of(runtime), "MatMul cuda") && notices.empty());
}

static void check_bound_run(fd::Runtime &runtime, Stream &stream) {
    const fd::FDTensor source = input_of(3);
    fd::FDTensor x("x"), y;
    y.SetExternalData({3, 2}, fd::FP32, stream.allocate(24), fd::Device::GPU);
    const auto upload = [&] {
        float *block = stream.upload(static_cast<const float *>(source.Data()), 9);
        x.SetExternalData({3, 3}, fd::FP32, block, fd::Device::GPU);
    };
    upload();
    runtime.BindInputTensor("x", x);
    runtime.BindOutputTensor("y", y);
    CHECK(runtime.Infer() && is_output(y, 3));
    const fd::FDTensor z = *runtime.GetOutputTensor("z");
    CHECK(z.device == fd::Device::GPU && is_output(z, 3, -1));
    upload();
    std::vector<fd::FDTensor> inputs = {x}, outputs;
    CHECK(runtime.Infer(inputs, &outputs) && outputs[0].device == fd::Device::CPU);
    CHECK(is_output(outputs[0], 3));
}

static void a_runtime_waits_for_its_stream() {
    fd::Runtime runtime;
    Stream stream, other;
    fd::RuntimeOption option = gpu_option();
    option.SetExternalStream(stream.handle);
    CHECK(runtime.Init(option));
    check_bound_run(runtime, stream);
    const std::unique_ptr<fd::Runtime> clone(runtime.Clone(other.handle));
    CHECK(clone->session() == runtime.session());
    check_bound_run(*clone, other);
    if (tenon::device_count(TENON_DEVICE_CUDA) < 2) return;
    REFUSED(runtime.Clone(other.handle, 1), "expected one of cuda:1");
    const std::unique_ptr<fd::Runtime> moved(runtime.Clone(nullptr, 1));
    CHECK(moved->option.device_id == 1 && moved->session() != runtime.session());
    CHECK(infers(*moved, 2));
}

static void a_tensor_may_own_a_gpus_memory() {
    fd::FDTensor x;
    x.Allocate({2, 3}, fd::FP32, "x", fd::Device::GPU);
    x.view().copy_from(input_of(2).view());
    std::vector<fd::FDTensor> inputs = {x}, outputs;
    CHECK(inputs[0].Data() != x.Data() && inputs[0].device_id == 0);
    CHECK(runtime_of(gpu_option()).Infer(inputs, &outputs) && is_output(outputs[0], 2));
    REFUSED(runtime_of(onnx_option()).Infer(inputs, &outputs), "cuda:0");
}

int main() {
    keep_notices();
    tenon::cuda_set_current_device(0);
    RUN(convolutions_run_in_order_with_a_stream);
    RUN(pointers_choose_the_device);
    RUN(a_runtime_runs_on_the_gpu);
    RUN(a_runtime_waits_for_its_stream);
    RUN(a_tensor_may_own_a_gpus_memory);
}
