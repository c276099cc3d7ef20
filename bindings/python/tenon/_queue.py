"""The sample queue."""

from __future__ import annotations

from collections.abc import Mapping
from ctypes import c_int64, c_size_t, c_uint64
from dataclasses import dataclass
from typing import Any

from . import _arguments, _library, _packed, _tensor_map, _types
from ._context import Context, context_handle, context_on
from ._tensor import TensorLike, array_or_tensor


@dataclass(frozen=True)
class QueueUsage:
    """What a queue holds at one moment."""

    sending: int
    """Messages that senders are copying in."""
    ready: int
    """Messages that wait for a receiver."""
    held: int
    """Messages that receivers are using in place."""
    used_bytes: int


class SampleQueue:
    """A first-in first-out queue of dicts of arrays, for many processes, in shared memory.

    At most `capacity` messages wait, in `buffer_bytes` of memory. Give it to another process by
    forking, by pickling, or through `attach`. It lasts while some process has it open.
    """

    def __init__(self, capacity: int, buffer_bytes: int, *, context: Context | None = None) -> None:
        self._handle = _types.SampleQueueHandle()
        _library.sample_queue_create(
            context_handle(context),
            _arguments.integer(capacity, c_size_t, "capacity"),
            _arguments.integer(buffer_bytes, c_size_t, "buffer_bytes"),
            self._handle,
        )

    @classmethod
    def attach(cls, id: int, *, context: Context | None = None) -> SampleQueue:
        """Opens the queue that has this `id`."""
        queue = cls.__new__(cls)
        queue._handle = _types.SampleQueueHandle()
        c_id = _arguments.integer(id, c_uint64, "id")
        _library.sample_queue_attach(context_handle(context), c_id, queue._handle)
        return queue

    @property
    def id(self) -> int:
        """What another process needs to attach."""
        return int(self._describe().id)

    @property
    def capacity(self) -> int:
        """The most messages that may be on their way in or waiting."""
        return int(self._describe().capacity)

    @property
    def buffer_bytes(self) -> int:
        """The size of the memory that messages share."""
        return int(self._describe().buffer_bytes)

    def usage(self) -> QueueUsage:
        """What it holds now."""
        info = self._describe()
        return QueueUsage(info.sending, info.ready, info.held, info.used_bytes)

    def empty(self) -> bool:
        """Whether no message is waiting or on its way in."""
        info = self._describe()
        return bool(info.sending + info.ready == 0)

    def pin(self, device: str = "cuda") -> None:
        """Pins the buffer in this process, so that every GPU copies received views directly."""
        _library.sample_queue_pin(context_on(device, None), self._handle)

    def send(self, message: Mapping[str, TensorLike], timeout_ms: float | None = None) -> None:
        """Copies a message in from any device, once there is room.

        Raises `TimedOutError` after `timeout_ms`: 0 does not wait, and None waits for ever.
        """
        if not _packed.send(self._handle, message, timeout_ms, _packed.layout_of_array):
            tensors = _tensor_map.from_dict(message, "the message")
            _packed.wait(_library.sample_queue_send, timeout_ms, (self._handle, tensors))

    def receive(self, timeout_ms: float | None = None) -> dict[str, Any]:
        """Takes the oldest message, with a `Tensor` in place of each bfloat16 array.

        The arrays are writable views of the queue's memory, which is used again once they are all
        gone. If that would leave senders too little, they are a copy. The timeout is as for `send`.
        """
        return _packed.receive(self._handle, timeout_ms, _as_bfloat16)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).attach, (self.id,)

    def __repr__(self) -> str:
        return f"<tenon.SampleQueue {self.id}: {self.capacity} messages, {self.buffer_bytes} bytes>"

    def _describe(self) -> _types.SampleQueueInfo:
        info = _types.SampleQueueInfo()
        _library.sample_queue_describe(self._handle, info)
        return info


def _as_bfloat16(array: Any) -> Any:
    info, handle = _types.TensorInfo(), _types.TensorHandle()
    info.data, info.dtype, info.rank = array.ctypes.data, _types.TENON_DTYPE_BF16, array.ndim
    info.shape = (c_int64 * array.ndim)(*array.shape)
    handle.keeps = array
    _library.tensor_wrap(info, None, None, handle)
    return array_or_tensor(handle)
