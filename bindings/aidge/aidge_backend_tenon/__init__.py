"""Importing this adds the backend "tenon" to Aidge: then call `graph.set_backend("tenon")`."""

from __future__ import annotations

import operator

import tenon

from ._load import load

__all__ = ["get_threads", "set_threads"]

_native = load()


def set_threads(threads: int | None) -> None:
    """Sets how many threads share each operator's work, from its next forward on.

    The default, None, is as many as the process's affinity mask and CPU quota allow.
    """
    if threads is not None and operator.index(threads) < 1:
        raise tenon.InvalidArgumentError(f"threads is {threads}; expected at least 1, or None")
    _native.set_threads(threads or 0)


def get_threads() -> int:
    """How many threads share each operator's work."""
    return int(_native.get_threads())
