"""A device with its threads."""

from __future__ import annotations

from ctypes import c_size_t

from . import _arguments, _library, _system, _types


class Context:
    """A device with its threads, which any number of sessions may share.

    `threads` counts the calling one, and defaults to as many as the process may run at once. `isa`
    is one of `isas()`, and defaults to the one that TENON_ISA names, or else the fastest.
    """

    def __init__(
        self, threads: int | None = None, device: str = "cpu", *, isa: str | None = None
    ) -> None:
        options = _types.ContextOptions()
        options.device_type, options.device_index = _system.device_codes(device)
        options.isa = _system.isa_code(isa)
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
