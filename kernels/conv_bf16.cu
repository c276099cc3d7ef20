// Convolution of bf16 on tensor cores.
#include "conv/gemm.cuh"

CONV_KERNEL(fprop_bf16, Fprop, Bf16, TensorMath, 128, 128)
CONV_KERNEL(fprop_bf16, Fprop, Bf16, TensorMath, 64, 64)
CONV_KERNEL(dgrad_bf16, Dgrad, Bf16, TensorMath, 128, 128)
CONV_KERNEL(dgrad_bf16, Dgrad, Bf16, TensorMath, 64, 64)
CONV_KERNEL(wgrad_bf16, Wgrad, Bf16, TensorMath, 128, 128)
CONV_KERNEL(wgrad_bf16, Wgrad, Bf16, TensorMath, 64, 64)
