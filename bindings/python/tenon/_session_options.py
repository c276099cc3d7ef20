"""A session's keywords, as the C struct."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from ctypes import c_size_t
from typing import Any, Callable, TypedDict

from . import _arguments, _types
from ._errors import InvalidArgumentError, InvalidTypeError
from ._policy import BufferPolicy, policy_pointer


class SessionOptions(TypedDict, total=False):
    """The further keywords of `Session`. None stands for the default."""

    plan_cache_size: int | None
    winograd_budget_bytes: int | None
    memory_limit_bytes: int | None
    buffer_policy: BufferPolicy | None
    shape_ranges_path: _arguments.PathLike | None
    micro_batch_size: int | None
    replicas: int | None
    stages: int | None
    micro_batches_in_flight: int | None
    reuse_memory: bool | None
    fixed_size: bool | None
    collect_shape_ranges: bool | None
    verbose: bool | None
    kernels: str | None
    disabled_passes: Sequence[str] | None
    half_storage: bool | None
    half_partial_sums: bool | None
    workspace_limit_bytes: int | None
    workspace_proportion: float | None
    cuda_graphs: bool | None
    excluded_operators: Sequence[str] | None
    device_reserve_bytes: int | None
    allow_tf32: bool | None


_KERNELS = {"tuned": _types.TENON_KERNELS_TUNED, "reference": _types.TENON_KERNELS_REFERENCE}


def _size(value: object, name: str) -> int:
    return _arguments.integer(value, c_size_t, name)


def _positive(value: object, name: str) -> int:
    """For a field in which C takes 0 for "none"."""
    if _size(value, name) == 0:
        raise InvalidArgumentError(f"{name} is 0; expected at least 1, or None")
    return _size(value, name)


_CONVERTERS: dict[str, Callable[[Any, str], Any]] = {
    "plan_cache_size": _size,
    "winograd_budget_bytes": _size,
    "memory_limit_bytes": _positive,
    "buffer_policy": lambda policy, _: policy_pointer(policy),
    "shape_ranges_path": lambda path, _: _arguments.path(path),
    "micro_batch_size": _positive,
    "replicas": _size,
    "stages": _size,
    "micro_batches_in_flight": _positive,
    "reuse_memory": _arguments.flag,
    "fixed_size": _arguments.flag,
    "collect_shape_ranges": _arguments.flag,
    "verbose": _arguments.flag,
    "kernels": lambda value, name: _arguments.choice(value, _KERNELS, name),
    "disabled_passes": _arguments.texts,
    "half_storage": _arguments.flag,
    "half_partial_sums": _arguments.flag,
    "workspace_limit_bytes": _positive,
    "workspace_proportion": _arguments.double,
    "cuda_graphs": _arguments.flag,
    "excluded_operators": _arguments.texts,
    "device_reserve_bytes": _size,
    "allow_tf32": _arguments.flag,
}
_COUNTS = {
    "disabled_passes": "disabled_pass_count",
    "excluded_operators": "excluded_operator_count",
}


def options_struct(keywords: Mapping[str, Any]) -> _types.SessionOptions:
    unknown = [name for name in keywords if name not in _CONVERTERS]
    if unknown:
        known = ", ".join(["threads", "device", "isa", "context", *_CONVERTERS])
        raise InvalidTypeError(f"unknown options {unknown}; expected some of {known}")
    options = _types.SessionOptions()
    for name, value in keywords.items():
        if value is not None:
            converted = _CONVERTERS[name](value, name)
            setattr(options, name, converted)
            if name in _COUNTS:
                setattr(options, _COUNTS[name], len(converted))
    return options
