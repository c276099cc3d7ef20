// Convolution of f32, rounded to tf32, on tensor cores. Dgrad is fprop with transposed weights.
#include "conv/gemm.cuh"

CONV_KERNEL(fprop_tf32, Fprop, Tf32, TensorMath, 128, 128)
CONV_KERNEL(fprop_tf32, Fprop, Tf32, TensorMath, 64, 64)
CONV_KERNEL(wgrad_tf32, Wgrad, Tf32, TensorMath, 128, 128)
CONV_KERNEL(wgrad_tf32, Wgrad, Tf32, TensorMath, 64, 64)
