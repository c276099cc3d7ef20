"""`cutlass.conv.host`: the reordering of filters that the int8 tensor-core kernels need."""

from __future__ import annotations

from .... import conv
from ...._errors import InvalidTypeError
from ...._tensor import Tensor, TensorLike
from .._checks import InvalidProblemError, as_runtime_errors
from .._layouts import WIDTH, TensorC32RSK32, blocks
from .._refs import Operand, TensorRef, overwrite
from ._enums import Operator
from ._implicit_gemm import implicit_gemm_problem_size
from ._problem_size import Conv2dProblemSize

__all__ = ["reorder_convK"]


def reorder_convK(
    dest: TensorRef | TensorLike,
    src: TensorRef | TensorLike,
    conv_op: Operator,
    problem_size: Conv2dProblemSize,
) -> None:
    """Copies an int8 B in C32RSK32, permuting GEMM-N, which for fprop is the output channel.

    In each block of 32, position 8a + 2b + e moves to 8b + 2a + e. It takes refs or arrays.
    """
    _, n, k = implicit_gemm_problem_size(conv_op, problem_size)
    operands = Operand(dest, "dest", is_written=True), Operand(src, "src")
    with as_runtime_errors():
        target, source = (_matrix(operand, n, k) for operand in operands)
        overwrite(target, conv.reorder_filters(source), "dest")


def _matrix(operand: Operand, n: int, k: int) -> Tensor:
    """B as a 1 x 1 filter with GEMM-K channels, which is how CUTLASS reads it for any operator."""
    blocks(n, "GEMM-N")
    shape = (blocks(k, "GEMM-K"), 1, 1, n, WIDTH)
    if operand.ref is None:
        operand.check_count((k, n))
    elif not isinstance(layout := operand.ref.layout(), TensorC32RSK32):
        raise InvalidTypeError(f"{operand.name} is in {layout}; expected TensorC32RSK32")
    elif layout.stride().at(0) != WIDTH * n:  # With any other, CUTLASS may leave the buffer.
        raise InvalidProblemError(
            f"{operand.name} is in {layout}; expected a first stride of {WIDTH * n}, "
            f"since GEMM-N is {n}"
        )
    tensor = operand.strided(shape, (WIDTH * n, 0, 0, WIDTH, 1))
    if tensor.dtype != "int8":
        raise InvalidTypeError(f"{operand.name} has dtype {tensor.dtype}; expected int8")
    return tensor
