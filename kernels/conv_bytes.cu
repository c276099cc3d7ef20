// Convolution of 8-bit integers on tensor cores.
#include "conv/gemm.cuh"

CONV_KERNEL(fprop_bytes, Fprop, Bytes, TensorMath, 128, 128)
CONV_KERNEL(fprop_bytes, Fprop, Bytes, TensorMath, 64, 64)
