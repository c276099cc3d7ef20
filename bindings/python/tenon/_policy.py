"""How buffers grow and shrink."""

from __future__ import annotations

import ctypes
import dataclasses
from typing import Any

from . import _arguments, _library, _types


@dataclasses.dataclass(frozen=True, init=False)
class BufferPolicy:
    """How buffers grow and shrink. A setting that is left out is that of `buffer_policy()`."""

    host_growth_factor: float
    """From 1 to 4. A host buffer that is too small grows by at least this factor."""
    device_growth_factor: float
    """The same for a buffer on a device."""
    shrink_threshold: float
    """From 0, which never shrinks, to 1. A use of less than this share of a buffer is a low one."""
    shrink_delay: int
    """An arena or a workspace shrinks after this many low uses in a row."""
    restrict_pinned_memory: bool
    """Whether transfers to and from devices avoid pinned memory."""

    def __init__(
        self,
        *,
        host_growth_factor: float | None = None,
        device_growth_factor: float | None = None,
        shrink_threshold: float | None = None,
        shrink_delay: int | None = None,
        restrict_pinned_memory: bool | None = None,
    ) -> None:
        struct = _types.BufferPolicy()
        _library.process_buffer_policy(struct)
        for name, value in (
            ("host_growth_factor", host_growth_factor),
            ("device_growth_factor", device_growth_factor),
            ("shrink_threshold", shrink_threshold),
        ):
            if value is not None:
                setattr(struct, name, _arguments.double(value, name))
        if shrink_delay is not None:
            struct.shrink_delay = _arguments.integer(shrink_delay, ctypes.c_size_t, "shrink_delay")
        if restrict_pinned_memory is not None:
            struct.restrict_pinned_memory = _arguments.flag(
                restrict_pinned_memory, "restrict_pinned_memory"
            )
        _library.buffer_policy_check(struct)
        vars(self).update(_settings(struct))


def buffer_policy() -> BufferPolicy:
    """The process's default, which at first comes from the TENON_ environment variables."""
    return read_policy(_library.process_buffer_policy)


def set_buffer_policy(policy: BufferPolicy, *, existing: bool = False) -> None:
    """Sets the policy of new contexts and handles that are given none.

    With `existing`, those that took an earlier default change too, from their next resize on.
    """
    if existing:
        _library.process_apply_buffer_policy(_struct(policy, "policy"))
    else:
        _library.process_set_buffer_policy(_struct(policy, "policy"))


def read_policy(function: _library.Function, *arguments: object) -> BufferPolicy:
    """Calls a function that gives a policy through its last parameter."""
    struct, policy = _types.BufferPolicy(), BufferPolicy.__new__(BufferPolicy)
    function(*arguments, struct)
    vars(policy).update(_settings(struct))
    return policy


def policy_pointer(policy: BufferPolicy | None) -> Any:
    """A value for the `buffer_policy` field of some options."""
    return None if policy is None else ctypes.pointer(_struct(policy, "buffer_policy"))


def _settings(struct: _types.BufferPolicy) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(BufferPolicy)]
    settings = {name: getattr(struct, name) for name in names}
    return {**settings, "restrict_pinned_memory": bool(struct.restrict_pinned_memory)}


def _struct(policy: BufferPolicy, what: str) -> _types.BufferPolicy:
    if not isinstance(policy, BufferPolicy):
        raise _arguments.wrong_type(policy, what, "a tenon.BufferPolicy")
    struct = _types.BufferPolicy()
    for field in dataclasses.fields(BufferPolicy):
        setattr(struct, field.name, getattr(policy, field.name))
    return struct
