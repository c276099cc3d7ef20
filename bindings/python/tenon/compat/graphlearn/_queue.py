"""GLT's `SampleQueue`, which carries dicts of torch tensors."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from ... import _arguments, _dtypes, _packed, _queue
from ..._current_device import cuda_current_device, cuda_device_count
from ..._errors import InvalidArgumentError, TimedOutError
from .._frameworks import import_torch

# A dtype that Tenon lacks travels as bytes, with this and the dtype's name after the tensor's own.
_DTYPE_MARK = "\x1ftorch."


class QueueTimeoutError(TimedOutError):
    """No message arrived in time."""


class _RefusedMessageError(InvalidArgumentError, RuntimeError):
    """A message that can never be sent, such as one that is too large."""


class _Torch:
    """Takes torch's tensors to the queue and back."""

    def __init__(self) -> None:
        torch = self.torch = import_torch()
        names = _dtypes.NAMES.items()
        self.codes = {getattr(torch, name): code for code, name in names if hasattr(torch, name)}

    def as_bfloat16(self, array: Any) -> Any:
        return self.torch.from_numpy(array).view(self.torch.bfloat16)

    def layout_of(self, tensor: Any) -> tuple[int, ...]:
        """As `_packed.layout_of_array`."""
        if type(tensor) is self.torch.Tensor and tensor.layout is self.torch.strided:
            code = self.codes.get(tensor.dtype)
            if code and tensor.is_cpu and tensor.is_contiguous() and not tensor.is_neg():
                return (tensor.data_ptr(), code, tensor.ndim, *tensor.shape)
        return ()

    def encode(self, name: str, tensor: Any) -> tuple[str, Any]:
        torch = self.torch
        is_dense = isinstance(tensor, torch.Tensor) and tensor.layout is torch.strided
        if not is_dense or tensor.is_quantized:
            raise _arguments.wrong_type(tensor, f"tensor {name!r}", "a dense, unquantised tensor")
        if tensor.dtype in self.codes:
            return name, tensor.detach().cpu().resolve_neg()
        flat = torch.empty(tensor.numel(), dtype=tensor.dtype)
        flat.view(tensor.shape).copy_(tensor.detach())
        marked = name + _DTYPE_MARK + str(tensor.dtype).removeprefix("torch.")
        return marked, flat.view(torch.uint8).view(*tensor.shape, tensor.element_size())

    def decode(self, name: str, tensor: Any) -> tuple[str, Any]:
        if _DTYPE_MARK not in name:
            return name, tensor
        name, _, dtype = name.rpartition(_DTYPE_MARK)
        return name, tensor.reshape(-1).view(getattr(self.torch, dtype)).view(tensor.shape[:-1])


_torch = functools.cache(_Torch)


class SampleQueue:
    """At most `capacity` messages, in `buf_size` bytes of shared memory. It can be pickled."""

    def __init__(self, capacity: int, buf_size: int) -> None:
        self._queue = _queue.SampleQueue(capacity, buf_size)

    def send(self, msg: Mapping[str, Any]) -> None:
        """Copies the tensors in, from any device, waiting as long as it takes for room."""
        torch = _torch()
        try:
            if not _packed.send(self._queue._handle, msg, None, torch.layout_of):
                self._queue.send(dict(torch.encode(*pair) for pair in _arguments.pairs(msg, "msg")))
        except InvalidArgumentError as error:
            raise error if isinstance(error, TypeError) else _RefusedMessageError(error) from None

    def receive(self, timeout_ms: int) -> dict[str, Any]:
        """Takes the oldest message, as writable tensors. A timeout of 0 waits for ever."""
        torch, handle = _torch(), self._queue._handle
        try:
            tensors = _packed.receive(
                handle, timeout_ms or None, torch.as_bfloat16, torch.torch.from_numpy
            )
        except TimedOutError:
            raise QueueTimeoutError("Timeout: Queue is empty.") from None
        if _DTYPE_MARK not in "".join(tensors):
            return tensors
        return dict(torch.decode(*pair) for pair in tensors.items())

    def empty(self) -> bool:
        """Whether every message whose `send` has begun has been received."""
        return self._queue.empty()

    def pin_memory(self) -> None:
        """Pins the buffer in this process. With no GPU it does nothing, as GLT without CUDA."""
        if cuda_device_count() > 0:
            self._queue.pin(f"cuda:{cuda_current_device()}")
