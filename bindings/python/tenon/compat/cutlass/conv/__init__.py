"""`cutlass.conv`, with `run` and `can_implement` in place of a compiled kernel."""

from . import host
from ._enums import IteratorAlgorithm, Mode, Operator, SplitKMode, StrideSupport
from ._implicit_gemm import (
    implicit_gemm_problem_size,
    implicit_gemm_tensor_a_extent,
    implicit_gemm_tensor_a_size,
    implicit_gemm_tensor_b_extent,
    implicit_gemm_tensor_b_size,
    implicit_gemm_tensor_c_extent,
    implicit_gemm_tensor_c_size,
)
from ._problem_size import Conv2dProblemSize
from ._run import can_implement, run, tenon_problem

__all__ = [
    "Conv2dProblemSize",
    "IteratorAlgorithm",
    "Mode",
    "Operator",
    "SplitKMode",
    "StrideSupport",
    "can_implement",
    "host",
    "implicit_gemm_problem_size",
    "implicit_gemm_tensor_a_extent",
    "implicit_gemm_tensor_a_size",
    "implicit_gemm_tensor_b_extent",
    "implicit_gemm_tensor_b_size",
    "implicit_gemm_tensor_c_extent",
    "implicit_gemm_tensor_c_size",
    "run",
    "tenon_problem",
]
