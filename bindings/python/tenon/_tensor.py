"""Tensors, and the way from numpy arrays to them and back."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import c_int64, c_size_t, create_string_buffer
from typing import TYPE_CHECKING, Any, Protocol, Union

import numpy as np

from . import _arguments, _dlpack, _dtypes, _library, _system
from ._context import Context, context_handle, context_on
from ._current_device import stream_handle
from ._errors import Error, ExportError, InvalidArgumentError, UnsupportedError
from ._types import TENON_DEVICE_CPU, ContextHandle, TensorHandle, TensorInfo

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

_CPU = (TENON_DEVICE_CPU, 0)
_IPC_HANDLE_BYTES = 64


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


TensorLike = Union[SupportsDLPack, np.generic]
"""A numpy array or scalar, a `Tensor`, or any other tensor with `__dlpack__`."""


class Tensor:
    """An array in a form that Tenon can use, on any device, and the only home of bfloat16.

    It shares the memory of `source`. `numpy()` and other libraries' `from_dlpack` share its own.
    Like a numpy view, it is invalid once torch has moved that memory, as `share_memory_()` does.
    """

    _may_move = False

    def __init__(self, source: TensorLike) -> None:
        self._adopt(tensor_handle(source, "the source"))
        self._may_move = may_move(source)

    @classmethod
    def zeros(
        cls,
        shape: Sequence[int],
        dtype: DTypeLike = "float32",
        *,
        context: Context | None = None,
        device: str | None = None,
        shareable: bool = False,
    ) -> Tensor:
        """Allocates a contiguous tensor of zeros. A `shareable` one has an `ipc_handle`."""
        sizes, code = _arguments.int64s(shape, "shape"), _dtypes.code_of(dtype, "the tensor")
        create = _library.tensor_create_shareable if shareable else _library.tensor_create
        return tensor_result(create, context_on(device, context), code, sizes, len(sizes))

    @classmethod
    def from_address(
        cls,
        address: int,
        shape: Sequence[int],
        dtype: DTypeLike,
        *,
        device: str,
        strides: Sequence[int] | None = None,
        owner: object = None,
    ) -> Tensor:
        """Wraps memory without a copy, and keeps `owner` for as long as it needs that memory."""
        info, handle, sizes = TensorInfo(), TensorHandle(), _arguments.int64s(shape, "shape")
        info.data = _arguments.integer(address, c_size_t, "address")
        info.shape, info.rank, info.dtype = sizes, len(sizes), _dtypes.code_of(dtype, "the tensor")
        info.device_type, info.device_index = _system.device_codes(device)
        if strides is not None:
            info.strides = steps = _arguments.int64s(strides, "strides")
            if len(steps) != len(sizes):
                raise InvalidArgumentError(f"shape {shape} and strides {strides} differ in rank")
        handle.keeps = owner
        _library.tensor_wrap(info, None, None, handle)
        return from_handle(handle)

    @classmethod
    def open_ipc(
        cls,
        handle: bytes,
        shape: Sequence[int],
        dtype: DTypeLike,
        *,
        context: Context | None = None,
        device: str | None = None,
    ) -> Tensor:
        """Opens another process's shareable tensor, which that process must keep meanwhile."""
        if not isinstance(handle, bytes) or len(handle) != _IPC_HANDLE_BYTES:
            raise InvalidArgumentError(f"handle is {handle!r}; expected {_IPC_HANDLE_BYTES} bytes")
        sizes, code = _arguments.int64s(shape, "shape"), _dtypes.code_of(dtype, "the tensor")
        place = context_on(device, context)
        return tensor_result(_library.tensor_open_ipc, place, handle, code, sizes, len(sizes))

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

    @property
    def address(self) -> int:
        """Where the first element is, on the tensor's device."""
        return int(self._info.data or 0)

    def copy(self, *, context: Context | None = None) -> Tensor:
        """A contiguous, writable copy: on the context's device, or without one, on its own."""
        return tensor_result(_library.tensor_copy, self._context_for(None, context), self._handle)

    def to(
        self,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        context: Context | None = None,
    ) -> Tensor:
        """A contiguous copy, even if nothing changes. By default it keeps its device and dtype."""
        code = self._info.dtype if dtype is None else _dtypes.code_of(dtype, "the copy")
        place = self._context_for(device, context)
        return tensor_result(_library.tensor_cast, place, self._handle, code)

    def copy_from(self, source: TensorLike, *, context: Context | None = None) -> None:
        """Overwrites the elements with those of one of the same shape, and any dtype and device."""
        handle = tensor_handle(source, "the source")
        _library.tensor_copy_into(context_handle(context), handle, self._handle)

    def synchronize(self) -> None:
        """Waits for Tenon's work on it."""
        _library.tensor_synchronize(self._handle)

    def wait_for_stream(self, stream: object) -> None:
        """Has Tenon's later work on it wait for what is queued on a CUDA stream so far."""
        _library.tensor_wait_for_stream(self._handle, stream_handle(stream))

    def hand_to_stream(self, stream: object) -> None:
        """Has what is queued next on a CUDA stream wait for Tenon's work on it so far."""
        _library.tensor_hand_to_stream(self._handle, stream_handle(stream))

    def ipc_handle(self) -> bytes:
        """Waits for the work on a shareable tensor, and gives what `open_ipc` takes."""
        handle = create_string_buffer(_IPC_HANDLE_BYTES)
        _library.tensor_ipc_handle(self._handle, handle)
        return handle.raw

    def numpy(self) -> NDArray[Any]:
        """An array that shares the memory, and keeps it alive."""
        return np.asarray(self)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        info = self._info
        if info.device_type != TENON_DEVICE_CPU:
            raise UnsupportedError(f"the tensor is on {self.device}; numpy needs its .to('cpu')")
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
        own = self.__dlpack_device__()
        wanted = own if dl_device is None else tuple(dl_device)
        if wanted != own and (wanted != _CPU or copy is False):
            raise ExportError(f"dl_device is {dl_device!r}, but the tensor is on {self.device}")
        if wanted == _CPU and stream is not None:
            raise ExportError(f"stream is {stream!r}; expected None for a tensor on cpu:0")
        if stream is not None and stream != _dlpack.NO_STREAM and stream <= 0:
            raise ExportError(f"stream is {stream!r}; expected None, -1 or a positive handle")
        tensor = self.to("cpu") if wanted != own else self.copy() if copy else self
        if wanted != _CPU and stream != _dlpack.NO_STREAM:
            tensor.hand_to_stream(stream)
        return _dlpack.give(tensor._handle, max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._info.device_type, self._info.device_index

    def __repr__(self) -> str:
        place = "" if self.__dlpack_device__() == _CPU else f" on {self.device}"
        return f"<tenon.Tensor {self.dtype} {list(self.shape)}{place}>"

    def _context_for(self, device: str | None, context: Context | None) -> ContextHandle | None:
        stays_on_gpu = device is None and context is None and self.__dlpack_device__() != _CPU
        return context_on(self.device if stays_on_gpu else device, context)

    def _adopt(self, handle: TensorHandle) -> None:
        self._handle = handle
        self._info = TensorInfo()
        _library.tensor_describe(handle, self._info)
        self._shape = tuple(self._info.shape[: self._info.rank])


def from_handle(handle: TensorHandle) -> Tensor:
    tensor = Tensor.__new__(Tensor)
    tensor._adopt(handle)
    return tensor


def tensor_result(function: _library.Function, *arguments: object) -> Tensor:
    """Calls a function that gives a tensor through its last parameter."""
    handle = TensorHandle()
    function(*arguments, handle)
    return from_handle(handle)


def array_or_tensor(handle: TensorHandle) -> Any:
    """A numpy array of the handle's memory, or a `Tensor` if it is on a GPU or is bfloat16."""
    tensor = from_handle(handle)
    info = tensor._info
    suits_numpy = info.dtype in _dtypes.NUMPY and info.device_type == TENON_DEVICE_CPU
    return np.asarray(tensor) if suits_numpy else tensor


def array_result(function: _library.Function, *arguments: object) -> Any:
    """As `tensor_result`, but it gives a numpy array where one will do."""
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
    return from_handle(handle)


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
    return from_handle(handle).copy(context=context)._handle if may_move(source) else handle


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
