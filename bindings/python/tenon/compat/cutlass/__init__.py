"""The convolution names of CUTLASS 3.0's Python module, and a way to run its problems on Tenon.

from tenon.compat import cutlass

problem = cutlass.conv.Conv2dProblemSize(...)
cutlass.conv.run(cutlass.conv.Operator.fprop, problem, x, w, None, y)
"""

from . import conv, gemm
from ._coords import MatrixCoord, Tensor3DCoord, Tensor4DCoord
from ._layouts import TensorC32RSK32, TensorNC32HW32, TensorNHWC
from ._refs import (
    TensorRefBF16NHWC,
    TensorRefF16NHWC,
    TensorRefF32NHWC,
    TensorRefF64NHWC,
    TensorRefS8C32RSK32,
    TensorRefS8NC32HW32,
    TensorRefS8NHWC,
    TensorRefS32NHWC,
    get_tensor_ref,
)
from ._scalars import bfloat16, float16, float32, float64, int8, int32

__all__ = [
    "MatrixCoord",
    "Tensor3DCoord",
    "Tensor4DCoord",
    "TensorC32RSK32",
    "TensorNC32HW32",
    "TensorNHWC",
    "TensorRefBF16NHWC",
    "TensorRefF16NHWC",
    "TensorRefF32NHWC",
    "TensorRefF64NHWC",
    "TensorRefS8C32RSK32",
    "TensorRefS8NC32HW32",
    "TensorRefS8NHWC",
    "TensorRefS32NHWC",
    "bfloat16",
    "conv",
    "float16",
    "float32",
    "float64",
    "gemm",
    "get_tensor_ref",
    "int8",
    "int32",
]
