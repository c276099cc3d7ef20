// A program written for FastDeploy's runtime, with only its include line changed. It runs a Paddle
// or ONNX model on an input of ones.
//
//     c++ -std=c++17 from_fastdeploy.cpp -o from_fastdeploy $(pkg-config --cflags --libs tenon)
//     ./from_fastdeploy inference.pdmodel inference.pdiparams
//     ./from_fastdeploy model.onnx

#include <tenon/compat/fastdeploy.hpp>  // It was "fastdeploy/runtime.h".

#include <algorithm>
#include <iostream>
#include <vector>

namespace fd = fastdeploy;

int main(int argc, char *argv[]) {
    fd::RuntimeOption option;
    if (argc == 3) {
        option.SetModelPath(argv[1], argv[2], fd::ModelFormat::PADDLE);
    } else if (argc == 2) {
        option.SetModelPath(argv[1], "", fd::ModelFormat::ONNX);
    } else {
        std::cerr << "usage: from_fastdeploy MODEL [PARAMETERS]\n";
        return 2;
    }
    option.UseCpu();
    option.SetCpuThreadNum(2);
    option.UsePaddleInferBackend();
    option.paddle_infer_option.mkldnn_cache_size = 4;
    option.paddle_infer_option.DeletePass("simplify_with_basic_ops_pass");

    fd::Runtime runtime;
    if (!runtime.Init(option)) return 1;

    // An axis that the model leaves open gets a size of 1.
    const fd::TensorInfo info = runtime.GetInputInfo(0);
    std::vector<int64_t> shape(info.shape.begin(), info.shape.end());
    std::replace(shape.begin(), shape.end(), int64_t{-1}, int64_t{1});

    std::vector<fd::FDTensor> inputs(1), outputs;
    inputs[0].Allocate(shape, fd::FDDataType::FP32, info.name);
    std::fill_n(static_cast<float *>(inputs[0].MutableData()), inputs[0].Numel(), 1.0f);
    if (!runtime.Infer(inputs, &outputs)) return 1;

    for (const fd::FDTensor &output : outputs) output.PrintInfo("output: ");
    return 0;
}
