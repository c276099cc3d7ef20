"""The plain reference, and the interleaved layouts that GPUs want for int8."""

from __future__ import annotations

from ctypes import c_size_t
from typing import Any

from .. import _arguments, _library
from .._context import Context, context_handle
from .._tensor import TensorLike, array_result, from_handle, tensor_handle
from ._names import INTERLEAVED_KINDS, OPERATORS
from ._problem import Problem, checked
from ._views import borrow, transposed


def reference(
    problem: Problem, operator: str, a: TensorLike, b: TensorLike, *, context: Context | None = None
) -> Any:
    """An operator's sums in float64, by plain loops. a and b may have any numeric dtypes."""
    is_nchw, code = checked(problem).layout == "nchw", OPERATORS.code(operator, "operator")
    given = borrow(a, "a"), borrow(b, "b")
    views = [transposed(t, (0, 2, 3, 1)) if is_nchw and len(t.shape) == 4 else t for t in given]
    handles = [view._handle for view in views]
    place = context_handle(context)
    sums = array_result(_library.conv_reference, place, problem._struct, code, *handles)
    return sums.transpose(0, 3, 1, 2) if is_nchw else sums


def interleave(
    source: TensorLike, kind: str, width: int = 32, *, context: Context | None = None
) -> Any:
    """Copies "activations" from NHWC to (N, C/x, H, W, x), or "filters" from KRSC to
    (C/x, R, S, K, x), where x is `width`."""
    code, x = INTERLEAVED_KINDS.code(kind, "kind"), _arguments.integer(width, c_size_t, "width")
    return _copy(_library.conv_interleave, context, source, code, x)


def deinterleave(source: TensorLike, kind: str, *, context: Context | None = None) -> Any:
    """Undoes `interleave`."""
    code = INTERLEAVED_KINDS.code(kind, "kind")
    return _copy(_library.conv_deinterleave, context, source, code)


def reorder_filters(source: TensorLike, *, context: Context | None = None) -> Any:
    """Permutes the K axis of (C/32, R, S, K, 32) filters as CUTLASS's reorder_convK does.

    In each block of 32, position 8a + 2b + e moves to 8b + 2a + e. Doing so twice restores them.
    """
    return _copy(_library.conv_reorder_filters, context, source)


def _copy(function: _library.Function, context: Context | None, source: object, *rest: int) -> Any:
    """Without a context, the copy is on the device of `source`."""
    tensor = from_handle(tensor_handle(source, "source"))
    place = Context.shared(tensor.device) if context is None else context
    return array_result(function, context_handle(place), tensor._handle, *rest)
