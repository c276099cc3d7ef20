// Exact convolution of f32. Dgrad is fprop with transposed weights.
#include "conv/gemm.cuh"

CONV_KERNEL(fprop_f32, Fprop, F32, ExactMath, 128, 64)
CONV_KERNEL(fprop_f32, Fprop, F32, ExactMath, 64, 64)
CONV_KERNEL(wgrad_f32, Wgrad, F32, ExactMath, 64, 128)
CONV_KERNEL(wgrad_f32, Wgrad, F32, ExactMath, 64, 64)
