// A model for FastDeploy's runtime, with a plain reference: y = relu(x w), and z = -y.
// It first negates x twice, since a CUDA graph needs steps that touch no input or output.

#ifndef TENON_TESTS_FASTDEPLOY_CASE_HPP
#define TENON_TESTS_FASTDEPLOY_CASE_HPP

#include <string>
#include <tenon/compat/fastdeploy.hpp>
#include <vector>

#include "compat.hpp"

namespace fd = fastdeploy;

// The call fails with one notice, and tenon_last_error has the same reason.
#define REFUSED(call, text) CHECK(!(call) && noticed(text) && has(tenon_last_error(), text))

static const float weights[3][2] = {{1, -2}, {3, 1}, {-1, 2}};

// A field of a protobuf message, which holds fewer than 2^14 bytes or a number below 128.
static inline std::string field(int number, const std::string &bytes) {
    const size_t size = bytes.size();
    return std::string{char(number << 3 | 2), char(size % 128 + 128), char(size / 128)} + bytes;
}

static inline std::string field(int number, int value) { return {char(number << 3), char(value)}; }

static inline std::string onnx_model() {
    const auto rows_of = [](const char *name, int columns) {
        const std::string shape = field(1, field(2, "n")) + field(1, field(1, columns));
        return field(1, name) + field(2, field(1, field(1, 1) + field(2, shape)));
    };
    const std::string elements(reinterpret_cast<const char *>(weights), sizeof weights);
    const std::string graph =
        field(1, field(1, "x") + field(2, "minus") + field(4, "Neg")) +
        field(1, field(1, "minus") + field(2, "plus") + field(4, "Neg")) +
        field(1, field(1, "plus") + field(1, "w") + field(2, "sums") + field(4, "MatMul")) +
        field(1, field(1, "sums") + field(2, "y") + field(4, "Relu")) +
        field(1, field(1, "y") + field(2, "z") + field(4, "Neg")) +
        field(5, field(1, 3) + field(1, 2) + field(2, 1) + field(8, "w") + field(9, elements)) +
        field(11, rows_of("x", 3)) + field(12, rows_of("y", 2)) + field(12, rows_of("z", 2));
    return field(1, 8) + field(8, field(2, 17)) + field(7, graph);
}

static inline fd::RuntimeOption onnx_option() {
    fd::RuntimeOption option;
    option.SetModelBuffer(onnx_model(), "", fd::ModelFormat::ONNX);
    return option;
}

static inline float x_at(int index) { return static_cast<float>(index * 5 % 7 - 2); }

static inline fd::FDTensor input_of(int rows) {
    fd::FDTensor x;
    x.Allocate({rows, 3}, fd::FDDataType::FP32, "x");
    for (int i = 0; i < x.Numel(); i++) static_cast<float *>(x.MutableData())[i] = x_at(i);
    return x;
}

// Whether it is y, or with a sign of -1, z.
static inline bool is_output(const fd::FDTensor &output, int rows, float sign = 1) {
    bool is_equal = output.Shape() == std::vector<int64_t>{rows, 2} && output.dtype == fd::FP32;
    const auto *values = static_cast<const float *>(output.CpuData());
    for (int i = 0; is_equal && i < 2 * rows; i++) {
        float sum = 0;
        for (int k = 0; k < 3; k++) sum += x_at(i / 2 * 3 + k) * weights[k][i % 2];
        is_equal = values[i] == sign * (sum > 0 ? sum : 0);
    }
    return is_equal;
}

static inline bool infers(fd::Runtime &runtime, int rows) {
    std::vector<fd::FDTensor> inputs = {input_of(rows)}, outputs(5);
    return runtime.Infer(inputs, &outputs) && outputs.size() == 2 && outputs[1].name == "z" &&
           is_output(outputs[0], rows) && is_output(outputs[1], rows, -1);
}

static inline fd::Runtime runtime_of(const fd::RuntimeOption &option) {
    fd::Runtime runtime;
    CHECK(runtime.Init(option));
    return runtime;
}

// The operator types and kernels of a run's steps.
static inline std::string steps_of(const fd::Runtime &runtime) {
    std::string all;
    for (const auto &step : runtime.session()->profile({{"x", input_of(2).view()}})) {
        all += step.op_type + " " + step.kernel + "\n";
    }
    return all;
}

#endif
