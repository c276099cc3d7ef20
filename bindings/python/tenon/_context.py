"""A device with its threads."""

from __future__ import annotations

from ctypes import c_size_t

from . import _arguments, _library, _system, _types
from ._current_device import stream_handle
from ._dlpack import LEGACY_STREAM
from ._errors import InvalidArgumentError
from ._policy import BufferPolicy, policy_pointer, read_policy
from ._statistics import MemoryStatistics, read_statistics

# The streams that contexts were given. Any tensor may still need one, so they are kept for good.
_STREAMS: dict[int, object] = {}


class Context:
    """A device with its threads, which any number of sessions may share.

    `threads` counts the calling one, and defaults to as many as the process may run at once. `isa`
    is one of `isas()`, and defaults to the one that TENON_ISA names, or else the fastest.
    `buffer_policy` is for its own buffers and for handles that are given none.

    A GPU's work is queued on `stream`, in any form that `cuda_stream_device` takes, or by default
    on a new one. Its pool takes `device_reserve_bytes` of the GPU's memory at the start.
    """

    def __init__(
        self,
        threads: int | None = None,
        device: str = "cpu",
        *,
        isa: str | None = None,
        buffer_policy: BufferPolicy | None = None,
        stream: object = None,
        device_reserve_bytes: int = 0,
    ) -> None:
        options = _types.ContextOptions()
        options.device_type, options.device_index = _system.device_codes(device)
        options.isa = _system.isa_code(isa)
        options.buffer_policy = policy_pointer(buffer_policy)
        if threads is not None:
            options.threads = _arguments.integer(threads, c_size_t, "threads")
        if stream is not None:
            options.stream = stream_handle(stream) or LEGACY_STREAM
        options.device_reserve_bytes = _arguments.integer(
            device_reserve_bytes, c_size_t, "device_reserve_bytes"
        )
        self._handle = _types.ContextHandle()
        _library.context_create(options, self._handle)
        if stream is not None and not isinstance(stream, int):
            _STREAMS.setdefault(options.stream, stream)

    @classmethod
    def shared(cls, device: str = "cpu") -> Context:
        """The process's own context for a device, which is used wherever none is given."""
        context = cls.__new__(cls)
        context._handle = _types.ContextHandle()
        _library.context_shared(*_system.device_codes(device), context._handle)
        return context

    @property
    def device(self) -> str:
        """Where its tensors live and its kernels run, such as "cpu:0"."""
        info = self._describe()
        return _system.device_label(info.device_type, info.device_index)

    @property
    def threads(self) -> int:
        """How many threads share a kernel's work."""
        return int(self._describe().threads)

    @property
    def isa(self) -> str:
        """The instruction set of its kernels."""
        return str(_library.isa_name(self._describe().isa).decode())

    @property
    def cuda_stream(self) -> int | None:
        """The handle of the stream that its work is queued on, or None for the CPU."""
        return self._describe().stream or None

    def synchronize(self) -> None:
        """Waits for the work that is queued on its stream."""
        _library.context_synchronize(self._handle)

    @property
    def buffer_policy(self) -> BufferPolicy:
        """How its buffers grow and shrink, and those of new handles that are given no policy."""
        return read_policy(_library.context_buffer_policy, self._handle)

    def memory_statistics(self, kind: str = "host") -> MemoryStatistics:
        """Its use of "host", "pinned" or "device" memory, with that of all that was made in it."""
        return read_statistics(_library.context_memory_statistics, kind, self._handle)

    def reset_memory_peaks(self) -> None:
        """Lowers the peaks of its statistics to the present levels."""
        _library.context_reset_memory_peaks(self._handle)

    def release_unused_memory(self) -> None:
        """Frees what it and its handles keep only for reuse. Work under way is not disturbed."""
        _library.context_release_unused_memory(self._handle)

    def __repr__(self) -> str:
        return f"Context(threads={self.threads}, device={self.device!r}, isa={self.isa!r})"

    def _describe(self) -> _types.ContextInfo:
        info = _types.ContextInfo()
        _library.context_describe(self._handle, info)
        return info


def context_handle(context: Context | None) -> _types.ContextHandle | None:
    if context is None:
        return None
    if not isinstance(context, Context):
        raise _arguments.wrong_type(context, "context", "a tenon.Context or None")
    return context._handle


def context_on(device: str | None, context: Context | None) -> _types.ContextHandle | None:
    """`context`, which must be of `device` if both are given, or else that device's shared one."""
    if device is None:
        return context_handle(context)
    if context is None:
        return Context.shared(device)._handle
    handle = context_handle(context)
    if _system.device_codes(device) != _system.device_codes(context.device):
        raise InvalidArgumentError(f"device is {device!r}, but the context is of {context.device}")
    return handle
