"""A plan's keywords as the options and context that C takes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from ctypes import c_int32, c_size_t
from typing import TYPE_CHECKING, Any, TypedDict, Union

import numpy as np

from .. import _arguments, _dtypes, _system, _types
from .._context import Context, context_on
from .._errors import InvalidArgumentError
from ._names import ALGORITHMS, LAYOUTS, OPERATORS, SPLIT_K_MODES, STRIDE_SUPPORTS
from ._problem import Problem, checked, refuse_unknown

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

SplitK = Union[str, int, Sequence[Union[str, int]], None]


class KernelOptions(TypedDict, total=False):
    """The keywords that plans and one-shot calls share."""

    algorithm: str
    split_k: SplitK
    split_k_slices: int | None
    stride_support: str
    allow_winograd: bool
    allow_tf32: bool
    tile: Sequence[int] | None
    output_dtype: DTypeLike | None
    input_zero_point: int
    output_zero_point: int
    threads: int | None
    isa: str | None
    device: str | None
    context: Context | None


class PlanOptions(KernelOptions, total=False):
    """The keywords of `Plan`."""

    dtype: DTypeLike
    changing_weights: bool
    autotune: bool


def plan_request(
    problem: Problem, operator: str, given: PlanOptions
) -> tuple[Context, _types.ConvProblem, _types.ConvOptions]:
    """All that C needs to make a plan."""
    refuse_unknown(given, list(PlanOptions.__annotations__))
    options = _types.ConvOptions()
    options.op = OPERATORS.code(operator, "operator")
    options.layout = LAYOUTS.code(checked(problem).layout, "layout")
    options.algorithm = ALGORITHMS.code(given.get("algorithm", "auto"), "algorithm")
    support = given.get("stride_support", "strided")
    options.stride_support = STRIDE_SUPPORTS.code(support, "stride_support")
    options.split_k, options.split_k_slices = _split_k(given)
    options.dtype = _dtypes.code_of(given.get("dtype", "float32"), "the plan")
    if (output_dtype := given.get("output_dtype")) is not None:
        options.output_dtype = _dtypes.code_of(output_dtype, "the output")
    for name in ("input_zero_point", "output_zero_point"):
        setattr(options, name, _arguments.integer(given.get(name, 0), c_int32, name))
    for name in ("allow_winograd", "changing_weights", "allow_tf32", "autotune"):
        if name in given:
            setattr(options, name, _flag(given.get(name), name))
    if (tile := given.get("tile")) is not None:
        options.tile_rows, options.tile_columns = _tile(tile)
    return _context(given), problem._struct, options


def _flag(value: object, what: str) -> bool:
    if not isinstance(value, (int, np.bool_)):
        raise _arguments.wrong_type(value, what, "True or False")
    return bool(value)


def _tile(tile: object) -> list[int]:
    sizes = [_arguments.integer(size, c_size_t, "tile") for size in _arguments.items(tile, "tile")]
    if len(sizes) != 2 or 0 in sizes:
        raise InvalidArgumentError(f"tile is {tile!r}; expected numbers of rows and of columns")
    return sizes


def _split_k(given: PlanOptions) -> tuple[int, int]:
    """The mode and the number of slices. Each is 0 where Tenon is to choose."""
    split_k, slices = given.get("split_k"), given.get("split_k_slices")
    parts: list[Any] = list(split_k) if isinstance(split_k, (tuple, list)) else [split_k]
    modes = [SPLIT_K_MODES.code(part, "split_k") for part in parts if isinstance(part, str)]
    counts = [_slices(part, "split_k") for part in parts if not isinstance(part, (str, type(None)))]
    if slices is not None:
        counts.append(_slices(slices, "split_k_slices"))
    if len(modes) > 1 or len(counts) > 1:
        raise InvalidArgumentError(
            f"split_k is {split_k!r} and split_k_slices is {slices!r}; "
            "expected at most one mode and one number of slices"
        )
    return (modes[0] if modes else 0), (counts[0] if counts else 0)


def _slices(value: object, what: str) -> int:
    if isinstance(value, bool):
        raise _arguments.wrong_type(value, what, "a mode's name or a number of slices")
    if (count := _arguments.integer(value, c_size_t, what)) == 0:
        raise InvalidArgumentError(f"{what} is 0; expected at least 1 slice")
    return count


def _context(given: PlanOptions) -> Context:
    context, threads, isa = given.get("context"), given.get("threads"), given.get("isa")
    device = given.get("device")
    if context is None:
        # These refuse what the cache could not hash.
        _system.isa_code(isa)
        _system.device_codes(place := "cpu" if device is None else device)
        count = None if threads is None else _arguments.integer(threads, c_size_t, "threads")
        return _common_context(count, isa, place)
    if threads is not None or isa is not None:
        raise InvalidArgumentError("give either context, or threads and isa, not both")
    if not isinstance(context, Context):
        raise _arguments.wrong_type(context, "context", "a tenon.Context or None")
    context_on(device, context)  # Refuses another device.
    return context


@functools.cache
def _common_context(threads: int | None, isa: str | None, device: str) -> Context:
    """One for all that ask alike, or each call would start threads of its own."""
    is_shared = threads is None and isa is None
    return Context.shared(device) if is_shared else Context(threads, device, isa=isa)
