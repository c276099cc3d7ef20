"""A device with its threads."""

from __future__ import annotations

from ctypes import c_size_t

from . import _arguments, _library, _system, _types
from ._policy import BufferPolicy, policy_pointer, read_policy
from ._statistics import MemoryStatistics, read_statistics


class Context:
    """A device with its threads, which any number of sessions may share.

    `threads` counts the calling one, and defaults to as many as the process may run at once. `isa`
    is one of `isas()`, and defaults to the one that TENON_ISA names, or else the fastest.
    `buffer_policy` is for its own buffers and for handles that are given none.
    """

    def __init__(
        self,
        threads: int | None = None,
        device: str = "cpu",
        *,
        isa: str | None = None,
        buffer_policy: BufferPolicy | None = None,
    ) -> None:
        options = _types.ContextOptions()
        options.device_type, options.device_index = _system.device_codes(device)
        options.isa = _system.isa_code(isa)
        options.buffer_policy = policy_pointer(buffer_policy)
        if threads is not None:
            options.threads = _arguments.integer(threads, c_size_t, "threads")
        self._handle = _types.ContextHandle()
        _library.context_create(options, self._handle)

    @classmethod
    def shared(cls) -> Context:
        """The process's own context, which is used wherever none is given."""
        context = cls.__new__(cls)
        context._handle = _types.ContextHandle()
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
