"""The memory packer by itself."""

from __future__ import annotations

from collections.abc import Iterable
from ctypes import POINTER, c_int64, c_size_t
from typing import Any, Union

import numpy as np
from numpy.typing import NDArray

from . import _arguments, _library, _types
from ._errors import InvalidArgumentError, InvalidTypeError
from ._tensor import SupportsDLPack, array_or_tensor, tensor_handle

Integers = Union[Iterable[int], SupportsDLPack]


def plan_memory(
    lower: Integers,
    upper: Integers,
    size: Integers,
    alignment: int = 1,
    *,
    search_steps: int | None = None,
) -> NDArray[np.int64]:
    """Offsets in a small arena, such that no two blocks which are live together share a byte.

    Block `i` has `size[i]` bytes and is live while `lower[i] <= time < upper[i]`. Each offset is a
    multiple of `alignment`. The search stops when the arena is the least possible, or after
    `search_steps` steps of a few nanoseconds, so the same arguments give the same offsets.
    """
    columns = _column(lower, "lower"), _column(upper, "upper"), _column(size, "size")
    lengths = [len(column) for column in columns]
    if len(set(lengths)) > 1:
        raise InvalidArgumentError(
            f"lower, upper and size have the lengths {lengths}; expected one length"
        )
    options = _types.PackerOptions()
    options.alignment = _arguments.integer(alignment, c_size_t, "alignment")
    if search_steps is not None:
        options.search_steps = _arguments.integer(search_steps, c_size_t, "search_steps")
    offsets = np.empty(lengths[0], np.int64)
    inputs = map(_pointer, columns)
    _library.plan_memory(*inputs, len(offsets), options, _pointer(offsets), c_size_t())
    return offsets


def _column(values: Any, what: str) -> NDArray[np.int64]:
    if not isinstance(values, np.ndarray):
        if not hasattr(values, "__dlpack__"):
            return np.array(list(_arguments.int64s(values, what)), np.int64)
        values = array_or_tensor(tensor_handle(values, what))
    if len(values.shape) != 1:
        raise InvalidArgumentError(f"{what} has shape {values.shape}; expected one axis")
    if not isinstance(values, np.ndarray) or (values.size and values.dtype.kind not in "iu"):
        raise InvalidTypeError(f"{what} has dtype {values.dtype}; expected integers")
    if values.size:
        _arguments.integer(values.max(), c_int64, f"an item of {what}")
    return np.array(values, np.int64)


def _pointer(array: NDArray[np.int64]) -> Any:
    return array.ctypes.data_as(POINTER(c_int64))
