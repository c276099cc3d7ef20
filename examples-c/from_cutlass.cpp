// A program written for CUTLASS, with its include lines and its kernel type changed. It convolves
// an image of ones with filters of ones, adds a bias, and prints one channel.
//
//     c++ -std=c++17 from_cutlass.cpp -o from_cutlass $(pkg-config --cflags --libs tenon)
//
// Its tensors are vectors, so it runs on the CPU. With memory from cudaMalloc, the same lines run
// on that GPU, and `convolution(stream)` queues them on a stream.

#include <tenon/compat/cutlass.hpp>  // It was "cutlass/conv/device/implicit_gemm_convolution.h".

#include <iostream>
#include <vector>

// It was cutlass::conv::device::ImplicitGemmConvolution<DefaultConv2dFprop<...>::Kernel>.
using Convolution =
    tenon::compat::ImplicitGemm<cutlass::conv::Operator::kFprop, cutlass::half_t, float,
                                cutlass::conv::IteratorAlgorithm::kOptimized>;

static bool failed(cutlass::Status status) {
    if (status == cutlass::Status::kSuccess) return false;
    std::cerr << cutlassGetStatusString(status) << '\n';
    return true;
}

int main() {
    const int N = 1, H = 3, W = 5, C = 16, K = 8, R = 3, S = 3, split_k_slices = 2;
    const cutlass::conv::Conv2dProblemSize problem(
        cutlass::Tensor4DCoord(N, H, W, C), cutlass::Tensor4DCoord(K, R, S, C),
        cutlass::Tensor4DCoord(1, 1, 1, 1), cutlass::MatrixCoord(1, 1), cutlass::MatrixCoord(1, 1),
        cutlass::conv::Mode::kCrossCorrelation, split_k_slices);
    const int P = problem.P, Q = problem.Q;

    std::vector<cutlass::half_t> x(N * H * W * C, cutlass::half_t(1));
    std::vector<cutlass::half_t> w(K * R * S * C, cutlass::half_t(1));
    std::vector<float> bias(K, 10), y(static_cast<size_t>(problem.output_size()));

    const float alpha = 1.0f / C, beta = 1;
    const Convolution::Arguments arguments{problem,
                                           {x.data(), {C, W * C, H * W * C}},
                                           {w.data(), {C, S * C, R * S * C}},
                                           {bias.data(), {0, 0, 0}},
                                           {y.data(), {K, Q * K, P * Q * K}},
                                           {alpha, beta},
                                           cutlass::conv::SplitKMode::kSerial};

    Convolution convolution;
    if (failed(convolution.can_implement(arguments))) return 1;
    std::vector<uint8_t> workspace(convolution.get_workspace_size(arguments));
    if (failed(convolution.initialize(arguments, workspace.data()))) return 1;
    if (failed(convolution())) return 1;

    for (int p = 0; p < P; p++) {
        for (int q = 0; q < Q; q++) {
            std::cout << arguments.ref_D.at({0, p, q, 0}) << (q + 1 < Q ? ' ' : '\n');
        }
    }
    return 0;
}
