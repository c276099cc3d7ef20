"""Tensors, and the way from numpy arrays to them and back."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import c_int64
from typing import TYPE_CHECKING, Any, Protocol, Union

import numpy as np

from . import _arguments, _dlpack, _dtypes, _library, _system
from ._context import Context, context_handle
from ._errors import Error, ExportError, InvalidArgumentError, UnsupportedError
from ._types import TensorHandle, TensorInfo

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


TensorLike = Union[SupportsDLPack, np.generic]
"""A numpy array or scalar, a `Tensor`, or any other tensor with `__dlpack__`."""


class Tensor:
    """An array in a form that Tenon can use, and the only home of bfloat16, which numpy lacks.

    It shares the memory of `source`. `numpy()` and other libraries' `from_dlpack` share its own.
    Like a numpy view, it is invalid once torch has moved that memory, as `share_memory_()` does.
    """

    _may_move = False

    def __init__(self, source: TensorLike) -> None:
        self._adopt(tensor_handle(source, "the source"))
        self._may_move = may_move(source)

    @classmethod
    def zeros(
        cls, shape: Sequence[int], dtype: DTypeLike = "float32", *, context: Context | None = None
    ) -> Tensor:
        """Allocates a contiguous tensor of zeros."""
        sizes, code = _arguments.int64s(shape, "shape"), _dtypes.code_of(dtype, "the tensor")
        handle = TensorHandle()
        _library.tensor_create(context_handle(context), code, sizes, len(sizes), handle)
        return _from_handle(handle)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._shape

    @property
    def strides(self) -> tuple[int, ...]:
        """The distance between neighbours along each axis, in elements."""
        return tuple(self._info.strides[: self._info.rank])

    @property
    def dtype(self) -> str:
        """The name of the elements' type, such as "float32"."""
        return _dtypes.NAMES[self._info.dtype]

    @property
    def device(self) -> str:
        """Where the memory is, such as "cpu:0"."""
        return _system.device_label(*self.__dlpack_device__())

    @property
    def read_only(self) -> bool:
        """Whether the memory must not be written."""
        return bool(self._info.read_only)

    def copy(self, *, context: Context | None = None) -> Tensor:
        """Copies the elements into a new tensor that is contiguous and writable."""
        handle = TensorHandle()
        _library.tensor_copy(context_handle(context), self._handle, handle)
        return _from_handle(handle)

    def numpy(self) -> NDArray[Any]:
        """An array that shares the memory, and keeps it alive."""
        return np.asarray(self)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        info = self._info
        dtype = _dtypes.NUMPY.get(info.dtype)
        if dtype is None:
            raise UnsupportedError(f"numpy has no {self.dtype}; use the tensor through DLPack")
        return {
            "version": 3,
            "data": (info.data, bool(info.read_only)),
            "typestr": dtype.str,
            "shape": self.shape,
            "strides": tuple([stride * dtype.itemsize for stride in info.strides[: info.rank]]),
        }

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if stream is not None:
            raise ExportError(f"stream is {stream!r}; expected None for a tensor on {self.device}")
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise ExportError(f"dl_device is {dl_device!r}, but the tensor is on {self.device}")
        return _dlpack.give((self.copy() if copy else self)._handle, max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._info.device_type, self._info.device_index

    def __repr__(self) -> str:
        return f"<tenon.Tensor {self.dtype} {list(self.shape)}>"

    def _adopt(self, handle: TensorHandle) -> None:
        self._handle = handle
        self._info = TensorInfo()
        _library.tensor_describe(handle, self._info)
        self._shape = tuple(self._info.shape[: self._info.rank])


def _from_handle(handle: TensorHandle) -> Tensor:
    tensor = Tensor.__new__(Tensor)
    tensor._adopt(handle)
    return tensor


def array_or_tensor(handle: TensorHandle) -> Any:
    """A numpy array of the handle's memory, or a `Tensor` if numpy lacks its dtype."""
    tensor = _from_handle(handle)
    return np.asarray(tensor) if tensor._info.dtype in _dtypes.NUMPY else tensor


def array_result(function: _library.Function, *arguments: object) -> Any:
    """Calls a function that gives a tensor through its last parameter."""
    handle = TensorHandle()
    function(*arguments, handle)
    return array_or_tensor(handle)


def placeholder(dtype: int, shape: Any) -> Tensor:
    """A tensor of any shape whose elements are all one zero."""
    zero, info, handle = np.zeros(1, np.int64), TensorInfo(), TensorHandle()
    info.data, info.dtype, info.read_only = zero.ctypes.data, dtype, True
    info.shape, info.strides, info.rank = shape, (c_int64 * len(shape))(), len(shape)
    handle.keeps = zero
    _library.tensor_wrap(info, None, None, handle)
    return _from_handle(handle)


def optional_tensor_handle(source: object, what: str) -> TensorHandle | None:
    return None if source is None else tensor_handle(source, what)


def tensor_handle(source: object, what: str) -> TensorHandle:
    """A handle to the memory of anything that is `TensorLike`.

    Whatever shares that memory in the library must keep the handle for as long as it does.
    """
    if isinstance(source, (np.ndarray, np.generic)):
        return _wrap(np.asarray(source), what)
    if isinstance(source, Tensor):
        return source._handle
    if not hasattr(source, "__dlpack__"):
        raise _arguments.wrong_type(source, what, "a numpy array or a DLPack tensor")
    try:
        return _dlpack.take(source)
    except Error as error:
        raise type(error)(f"{what}: {error}") from error.__cause__


def output_handle(target: object, what: str) -> TensorHandle:
    """As `tensor_handle`, for memory that is to be written, of which a copy would be no use."""
    handle = tensor_handle(target, what)
    if isinstance(target, (np.ndarray, np.generic)) and not (
        handle.keeps.size == 0 or np.may_share_memory(handle.keeps, target)
    ):
        raise InvalidArgumentError(f"{what} is not a contiguous array in this machine's byte order")
    return handle


def may_move(source: object) -> bool:
    """Whether it is torch's, whose memory is freed under any borrower when it becomes shared.

    That happens unasked when a tensor is pickled for a worker.
    """
    if isinstance(source, Tensor):
        return source._may_move
    is_shared = getattr(source, "is_shared", None)
    return is_shared is not None and not is_shared()


def lasting_handle(source: object, what: str, context: Context | None = None) -> TensorHandle:
    """As `tensor_handle`, for a borrower that outlives the call. Memory that may move is copied."""
    handle = tensor_handle(source, what)
    return _from_handle(handle).copy(context=context)._handle if may_move(source) else handle


def _wrap(array: NDArray[Any], what: str) -> TensorHandle:
    dtype = array.dtype
    code = _dtypes.code_of_numpy(dtype)
    if code is None:
        raise _dtypes.unsupported(dtype, what)
    size, flags = dtype.itemsize, array.flags
    # A tensor can have neither another byte order nor strides of a fraction of an element.
    if not dtype.isnative or not (flags.c_contiguous or all(s % size == 0 for s in array.strides)):
        return _wrap(array.astype(dtype.newbyteorder("="), order="C"), what)

    info, axes = TensorInfo(), c_int64 * array.ndim
    info.data = array.ctypes.data
    info.shape = axes(*array.shape)
    if not flags.c_contiguous:
        info.strides = axes(*[stride // size for stride in array.strides])
    info.rank = array.ndim
    info.dtype = code
    info.read_only = not flags.writeable
    handle = TensorHandle()
    handle.keeps = array
    _library.tensor_wrap(info, None, None, handle)
    return handle
