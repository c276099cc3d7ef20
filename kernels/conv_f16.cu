// Convolution of f16 on tensor cores.
#include "conv/gemm.cuh"

CONV_KERNEL(fprop_f16, Fprop, F16, TensorMath, 128, 128)
CONV_KERNEL(fprop_f16, Fprop, F16, TensorMath, 128, 64)
CONV_KERNEL(fprop_f16, Fprop, F16, TensorMath, 64, 64)
CONV_KERNEL(dgrad_f16, Dgrad, F16, TensorMath, 128, 128)
CONV_KERNEL(dgrad_f16, Dgrad, F16, TensorMath, 128, 64)
CONV_KERNEL(dgrad_f16, Dgrad, F16, TensorMath, 64, 64)
CONV_KERNEL(wgrad_f16, Wgrad, F16, TensorMath, 128, 128)
CONV_KERNEL(wgrad_f16, Wgrad, F16, TensorMath, 64, 128)
CONV_KERNEL(wgrad_f16, Wgrad, F16, TensorMath, 64, 64)
