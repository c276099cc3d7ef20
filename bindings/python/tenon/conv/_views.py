"""Arrays as tensors for the length of one call, which may be only some microseconds."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from ctypes import addressof, c_char
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _arguments, _dtypes, _library
from .._errors import InvalidArgumentError, OutOfMemoryError
from .._tensor import Tensor, from_handle, tensor_handle
from .._types import TENON_DEVICE_CPU, TensorHandle, TensorInfo

if TYPE_CHECKING:
    from numpy.typing import NDArray

# A result starts on a cache line, so that no vector store straddles two.
_ALIGNMENT = 64


def borrow(source: object, what: str) -> Tensor:
    """A tensor that is valid for as long as the caller holds both it and `source`."""
    if isinstance(source, Tensor):
        return source
    if isinstance(source, np.ndarray) and (view := _array_view(source)):
        return view
    return from_handle(tensor_handle(source, what))


def borrow_in_place(source: object, what: str) -> Tensor:
    """The same for memory that will be written, where a copy would lose the result."""
    if isinstance(source, Tensor):
        return source
    if not isinstance(source, np.ndarray):
        return borrow(source, what)
    if view := _array_view(source):
        return view
    if _dtypes.code_of_numpy(source.dtype) is None:
        raise _dtypes.unsupported(source.dtype, what)
    raise InvalidArgumentError(
        f"{what} has dtype {source.dtype.str} and strides of {source.strides} bytes; "
        "expected the machine's byte order and strides of whole elements"
    )


def new_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[NDArray[Any], Tensor]:
    """An array to be overwritten, and its view. numpy's memory costs no clearing or mapping."""
    size = math.prod(shape) * dtype.itemsize
    try:
        block = np.empty(size + _ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise OutOfMemoryError(f"cannot allocate {size} bytes for {dtype} {list(shape)}") from None
    start = addressof(c_char.from_buffer(block.data))
    offset = -start % _ALIGNMENT
    array: NDArray[Any] = np.ndarray(shape, dtype, block, offset)
    view = _view(start + offset, shape, array.strides, dtype, True)
    assert view is not None
    return array, view


def at_address(
    address: int,
    dtype: int,
    shape: Sequence[int],
    strides: Sequence[int],
    read_only: bool,
    device: tuple[int, int] = (TENON_DEVICE_CPU, 0),
) -> Tensor:
    """A tensor that keeps nothing alive. Its strides count elements."""
    info, handle = TensorInfo(), TensorHandle()
    info.data, info.dtype, info.rank, info.read_only = address, dtype, len(shape), read_only
    info.device_type, info.device_index = device
    info.shape = _arguments.int64s(shape, "shape")
    info.strides = _arguments.int64s(strides, "strides")
    _library.tensor_wrap(info, None, None, handle)
    return from_handle(handle)


def transposed(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    """A view that is valid while `tensor` is."""
    info, strides = tensor._info, tensor.strides
    shape, steps = [tensor.shape[axis] for axis in axes], [strides[axis] for axis in axes]
    return at_address(info.data, info.dtype, shape, steps, True, tensor.__dlpack_device__())


def _array_view(array: Any) -> Tensor | None:
    try:  # This is three times as quick as `array.ctypes`, but takes only plain arrays.
        address, writable = addressof(c_char.from_buffer(array)), True
    except (TypeError, ValueError, BufferError):
        address, writable = array.ctypes.data, array.flags.writeable
    return _view(address, array.shape, array.strides, array.dtype, writable)


@functools.lru_cache(maxsize=1024)
def _view(
    address: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: np.dtype[Any],
    writable: bool,
) -> Tensor | None:
    """A view says no more than these arguments do, so it serves any array that matches them."""
    code, size = _dtypes.code_of_numpy(dtype), dtype.itemsize
    if code is None or not dtype.isnative or any(stride % size for stride in strides):
        return None
    return at_address(address, code, shape, [stride // size for stride in strides], not writable)
