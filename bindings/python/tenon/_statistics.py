"""How much memory is in use, and the release of what is not."""

from __future__ import annotations

from typing import NamedTuple

from . import _arguments, _library, _types

_KINDS = {
    "host": _types.TENON_MEMORY_HOST,
    "pinned": _types.TENON_MEMORY_PINNED,
    "device": _types.TENON_MEMORY_DEVICE,
}


class MemoryStatistics(NamedTuple):
    """The blocks of one kind of memory, those that are kept for reuse included."""

    live_bytes: int
    peak_bytes: int
    """The most that `live_bytes` has been since the start, or since the peaks were reset."""
    live_allocations: int
    peak_allocations: int
    total_allocations: int
    """How many blocks have ever been allocated. It stands still while memory is only reused."""


def memory_statistics(kind: str = "host") -> MemoryStatistics:
    """The process's use of "host", "pinned" or "device" memory, over all contexts."""
    return read_statistics(_library.process_memory_statistics, kind)


def reset_memory_peaks() -> None:
    """Lowers the process's peaks to the present levels. Those of contexts and sessions stay."""
    _library.process_reset_memory_peaks()


def release_unused_memory() -> None:
    """Frees what any context or handle keeps only for reuse. Work under way is not disturbed."""
    _library.process_release_unused_memory()


def read_statistics(function: _library.Function, kind: str, *owner: object) -> MemoryStatistics:
    """Calls a function that takes any handle and a kind, and gives statistics."""
    struct = _types.MemoryStatistics()
    function(*owner, _arguments.choice(kind, _KINDS, "kind"), struct)
    return MemoryStatistics(*(getattr(struct, name) for name in MemoryStatistics._fields))
