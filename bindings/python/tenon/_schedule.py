"""What a scheduler runs when, and where it keeps each value."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, TypeVar

from . import _library, _types


@dataclass(frozen=True)
class Entry:
    """One run of a node, or one of the graph's inputs or constants."""

    name: str
    op_type: str
    """The node's, or else "Input" or "Constant"."""
    node: int | None
    """The node's position in the graph."""
    run: int
    """How often the node has run before in this step, which only those in a loop have."""
    early: int
    """The first slot after all that it waits for, if each entry takes one slot."""
    late: int
    """The last slot that delays nothing. An entry is critical if the two are equal."""


@dataclass(frozen=True)
class PlannedStep:
    """One call of a kernel. Views need none, and fusion gives several nodes one."""

    name: str
    op_type: str
    kernel: str
    node: int | None
    """The position of its first node, or of the node that it is the gradient of."""
    flops: int
    time: int
    """Its place in time. Only those that a parallel scheduler may run together share one."""
    is_backward: bool


@dataclass(frozen=True)
class Allocation:
    """A value's bytes in the arena. It is live from time `start` up to, but not at, `end`."""

    name: str
    offset: int
    size: int
    start: int
    end: int


@dataclass(frozen=True)
class Timing:
    """When, from the start of forward, and where a kernel call ran."""

    planned_step: int
    """Its position among the planned steps."""
    thread: int
    """The caller's is 0."""
    start_seconds: float
    end_seconds: float


Record = TypeVar("Record", Entry, PlannedStep, Allocation, Timing)

_SOURCES: dict[type, tuple[type[_types.Struct], _library.Function, _library.Function]] = {
    Entry: (_types.EntryInfo, _library.scheduler_entry_count, _library.scheduler_entry_at),
    PlannedStep: (
        _types.PlannedStepInfo,
        _library.scheduler_planned_step_count,
        _library.scheduler_planned_step_at,
    ),
    Allocation: (
        _types.AllocationInfo,
        _library.scheduler_allocation_count,
        _library.scheduler_allocation_at,
    ),
    Timing: (_types.TimingInfo, _library.scheduler_timing_count, _library.scheduler_timing_at),
}


def records(kind: type[Record], *arguments: object) -> list[Record]:
    """Reads one of a scheduler's lists, whose structs have the fields of `kind`."""
    struct, count, at = _SOURCES[kind]
    info, names, found = struct(), [field.name for field in fields(kind)], []
    for index in range(_library.get_count(count, *arguments)):
        at(*arguments, index, info)
        found.append(kind(*[_field(info, name) for name in names]))
    return found


def _field(info: _types.Struct, name: str) -> Any:
    value = getattr(info, "size_bytes" if name == "size" else name)
    if name == "node" and value == _types.TENON_NO_NODE:
        return None
    if name == "is_backward":
        return bool(value)
    return value.decode() if isinstance(value, bytes) else value
