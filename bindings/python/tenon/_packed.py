"""Sends or receives a whole message in one call, since a small one costs mostly Python's time."""

from __future__ import annotations

import ctypes
import functools
import math
import numbers
from ctypes import addressof, c_char, c_int64
from time import monotonic
from typing import Any, Callable

import numpy as np

from . import _arguments, _dtypes, _library, _types
from ._errors import InterruptedCallError, InvalidArgumentError, TimedOutError

Convert = Callable[[Any], Any]

# A signal that comes just before the library sleeps, or on another thread, does not wake it.
# Python gets a chance to run its handlers this often all the same.
_LONGEST_CALL_MS = 250

_CODES = {dtype: code for code, dtype in _dtypes.NUMPY.items()}
_BLANK_INFO = bytes(_types.PackedMessageInfo())


class _Block(ctypes.Array):  # type: ignore[type-arg]
    """The memory from a message's first tensor on, which numpy takes as a buffer.

    It has no true length, since ctypes would make a new class for each.
    """

    _type_ = ctypes.c_ubyte
    _length_ = 1 << 56
    __slots__ = ("message",)
    message: _types.PackedMessageHandle


@functools.lru_cache(maxsize=256)
def _words(count: int) -> Any:
    """ctypes itself forgets such a class at each garbage collection."""
    return c_int64 * count


def layout_of_array(array: Any) -> tuple[int, ...]:
    """The address, dtype, rank and sizes of what can be copied as it lies, or else nothing."""
    code = _CODES.get(array.dtype) if type(array) is np.ndarray else None
    if code is None:
        return ()
    try:
        address = addressof(c_char.from_buffer(array))
    except (TypeError, ValueError):  # That way is the fastest, but not for read-only or empty ones.
        if not array.flags.c_contiguous:
            return ()
        address = array.ctypes.data
    return (address, code, array.ndim, *array.shape)


def send(
    queue: _types.SampleQueueHandle,
    message: Any,
    timeout_ms: float | None,
    layout_of: Callable[[Any], tuple[int, ...]],
) -> bool:
    """Sends a dict of row-major tensors. For anything else, it does nothing and gives False."""
    if type(message) is not dict:
        return False
    tensors = message.copy()  # Another thread may empty the dict while they are copied.
    layouts: list[int] = []
    for tensor in tensors.values():
        if not (layout := layout_of(tensor)):
            return False
        layouts += layout
    try:
        names = ("\0".join(tensors) + "\0").encode()
    except (TypeError, UnicodeEncodeError):
        return False
    if names.count(0) != len(tensors):
        return False
    words = _words(len(layouts))()
    words[:] = layouts
    arguments = (queue, words, len(layouts), names, len(names))
    wait(_library.sample_queue_send_packed, timeout_ms, arguments)
    return True


def receive(
    queue: _types.SampleQueueHandle,
    timeout_ms: float | None,
    as_bfloat16: Convert,
    convert: Convert | None = None,
) -> dict[str, Any]:
    """`as_bfloat16` gets each such tensor as an int16 array, and `convert` the other arrays."""
    info, message = (
        _types.PackedMessageInfo.from_buffer_copy(_BLANK_INFO),
        _types.PackedMessageHandle(),
    )
    wait(_library.sample_queue_receive_packed, timeout_ms, (queue,), (info, message))
    layouts = info.layouts[: info.layout_count]
    tensors: dict[str, Any] = {}
    if not layouts:
        return tensors
    start, end = layouts[0], 0
    block: Any = _Block.from_address(start)
    block.message = message
    for name in info.names[: info.names_bytes - 1].decode().split("\0"):
        address, code, rank = layouts[end : end + 3]
        end += 3 + rank
        shape, dtype = layouts[end - rank : end], _dtypes.NUMPY.get(code)
        if dtype is None:
            tensors[name] = as_bfloat16(np.ndarray(shape, np.int16, block, address - start))
        else:
            array = np.ndarray(shape, dtype, block, address - start)
            tensors[name] = convert(array) if convert else array
    return tensors


def wait(
    function: _library.Function,
    timeout_ms: float | None,
    before: tuple[Any, ...],
    after: tuple[Any, ...] = (),
) -> None:
    """Calls `function(*before, timeout, *after)` until it succeeds or a signal's handler raises."""
    left = math.inf if timeout_ms is None else _checked_timeout(timeout_ms)
    start = monotonic()
    while True:
        is_last = left <= _LONGEST_CALL_MS
        try:
            function(*before, math.ceil(left) if is_last else _LONGEST_CALL_MS, *after)
            return
        except TimedOutError:
            if is_last:
                raise
        except InterruptedCallError:
            pass
        now = monotonic()
        left, start = max(left - 1000 * (now - start), 0), now


def _checked_timeout(timeout_ms: Any) -> float:
    is_number = isinstance(timeout_ms, (int, float, numbers.Real))
    if not is_number:
        raise _arguments.wrong_type(timeout_ms, "timeout_ms", "a number or None")
    if not timeout_ms >= 0:
        raise InvalidArgumentError(f"timeout_ms is {timeout_ms}; expected 0 or more, or None")
    return float(min(timeout_ms, 1e30))
