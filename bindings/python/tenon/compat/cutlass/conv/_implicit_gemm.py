"""Each operator as a matrix product. A, B and C are x, w, y; dy, w, dx; or dy, x, dw."""

from __future__ import annotations

from .._checks import instance
from .._coords import GemmCoord, Tensor4DCoord
from ._enums import Operator
from ._problem_size import Conv2dProblemSize


def implicit_gemm_problem_size(
    conv_operator: Operator, problem_size: Conv2dProblemSize
) -> GemmCoord:
    """The product's M, N and K. As in CUTLASS, only fprop's depend on the groups."""
    operator, p = checked(conv_operator, problem_size)
    if operator is Operator.fprop:
        return GemmCoord(p.N * p.P * p.Q, p.K, p.R * p.S * p.filter_extent().at(3))
    if operator is Operator.dgrad:
        return GemmCoord(p.N * p.H * p.W, p.C, p.R * p.S * p.K)
    return GemmCoord(p.K, p.R * p.S * p.C, p.N * p.P * p.Q)


def implicit_gemm_tensor_a_extent(
    conv_operator: Operator, problem_size: Conv2dProblemSize
) -> Tensor4DCoord:
    """That of the activation for fprop, and of the output's gradient otherwise."""
    return extents(conv_operator, problem_size)[0]


def implicit_gemm_tensor_b_extent(
    conv_operator: Operator, problem_size: Conv2dProblemSize
) -> Tensor4DCoord:
    """That of the activation for wgrad, and of the filters otherwise."""
    return extents(conv_operator, problem_size)[1]


def implicit_gemm_tensor_c_extent(
    conv_operator: Operator, problem_size: Conv2dProblemSize
) -> Tensor4DCoord:
    """That of what the operator computes."""
    return extents(conv_operator, problem_size)[2]


def implicit_gemm_tensor_a_size(conv_operator: Operator, problem_size: Conv2dProblemSize) -> int:
    """How many elements A has."""
    return extents(conv_operator, problem_size)[0].size()


def implicit_gemm_tensor_b_size(conv_operator: Operator, problem_size: Conv2dProblemSize) -> int:
    """How many elements B has."""
    return extents(conv_operator, problem_size)[1].size()


def implicit_gemm_tensor_c_size(conv_operator: Operator, problem_size: Conv2dProblemSize) -> int:
    """How many elements C has."""
    return extents(conv_operator, problem_size)[2].size()


def extents(conv_operator: Operator, problem_size: Conv2dProblemSize) -> tuple[Tensor4DCoord, ...]:
    """Those of A, B and C."""
    operator, p = checked(conv_operator, problem_size)
    x, w, y = p.activation_extent(), p.filter_extent(), p.output_extent()
    return {Operator.fprop: (x, w, y), Operator.dgrad: (y, w, x), Operator.wgrad: (y, x, w)}[
        operator
    ]


def checked(conv_operator: object, problem_size: object) -> tuple[Operator, Conv2dProblemSize]:
    operator = instance(conv_operator, Operator, "the operator")
    return operator, instance(problem_size, Conv2dProblemSize, "problem_size")
