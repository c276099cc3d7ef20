"""Resizable buffers."""

from __future__ import annotations

import threading
from ctypes import c_size_t
from typing import TYPE_CHECKING

import numpy as np

from . import _arguments, _library, _types
from ._context import Context, context_handle
from ._errors import InvalidArgumentError
from ._policy import BufferPolicy, policy_pointer
from ._tensor import TensorLike, array_or_tensor, may_move, tensor_handle

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Buffer:
    """Host memory with a size in bytes, and a capacity that is no less. It starts out empty.

    The contents stay for as long as the capacity does, and a new block holds zeros. With
    `delay_shrinking` it waits for the policy's `shrink_delay` before it shrinks, as an arena does.
    """

    def __init__(
        self,
        *,
        buffer_policy: BufferPolicy | None = None,
        delay_shrinking: bool = False,
        context: Context | None = None,
    ) -> None:
        options = _types.BufferOptions()
        options.buffer_policy = policy_pointer(buffer_policy)
        options.delay_shrinking = bool(delay_shrinking)
        self._handle, self._lock = _types.BufferHandle(), threading.Lock()
        _library.buffer_create(context_handle(context), options, self._handle)

    @property
    def size(self) -> int:
        """The bytes in use."""
        return int(self._describe().size_bytes)

    @property
    def capacity(self) -> int:
        """The bytes that it has room for."""
        return int(self._describe().capacity_bytes)

    @property
    def is_borrowed(self) -> bool:
        """Whether the memory came from `borrow`."""
        return bool(self._describe().is_borrowed)

    @property
    def data(self) -> NDArray[np.uint8]:
        """The bytes in use. The array keeps them alive after the buffer has moved on."""
        handle = _types.TensorHandle()
        with self._lock:
            _library.buffer_tensor(self._handle, handle)
            handle.keeps = self._handle.keeps
        return np.asarray(array_or_tensor(handle))

    def resize(self, size: int) -> None:
        """Sets the size, and grows or shrinks the capacity as the policy says."""
        with self._lock:
            _library.buffer_resize(self._handle, _arguments.integer(size, c_size_t, "size"))

    def reserve(self, capacity: int) -> None:
        """Grows the capacity to exactly this, unless it is as large. The size stays."""
        capacity = _arguments.integer(capacity, c_size_t, "capacity")
        with self._lock:
            _library.buffer_reserve(self._handle, capacity)

    def reset(self) -> None:
        """Lets go of the memory, borrowed or not."""
        with self._lock:
            _library.buffer_reset(self._handle)
            self._handle.keeps = None

    def borrow(self, memory: TensorLike) -> None:
        """Uses the bytes of a contiguous, writable array until a reset, and never more than those.

        A torch tensor must be shared already, or wrapped by `.numpy()` if it never will be.
        """
        if may_move(memory):
            raise InvalidArgumentError(
                "the memory to borrow is torch's, which moves when it is shared; "
                "call share_memory_() or numpy() first"
            )
        if isinstance(memory, np.ndarray) and not memory.dtype.isnative:
            raise InvalidArgumentError("the memory to borrow has another machine's byte order")
        if isinstance(memory, np.ndarray) and not memory.flags.c_contiguous:
            # Some such arrays would be copied on their way to the library.
            raise InvalidArgumentError("the memory to borrow is not contiguous")
        handle = tensor_handle(memory, "the memory to borrow")
        with self._lock:
            _library.buffer_borrow(self._handle, handle)
            self._handle.keeps = handle

    def __repr__(self) -> str:
        info = self._describe()
        return f"<tenon.Buffer of {info.size_bytes} bytes, with room for {info.capacity_bytes}>"

    def _describe(self) -> _types.BufferInfo:
        info = _types.BufferInfo()
        with self._lock:
            _library.buffer_describe(self._handle, info)
        return info
