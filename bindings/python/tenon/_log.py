"""The library's messages."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import logging
import threading
from collections.abc import Iterator
from ctypes import c_int, c_longlong, c_void_p
from typing import Callable

from . import _arguments, _library, _types
from ._errors import InvalidArgumentError

_LEVELS = {
    _types.TENON_LOG_DEBUG: logging.DEBUG,
    _types.TENON_LOG_INFO: logging.INFO,
    _types.TENON_LOG_WARNING: logging.WARNING,
}

_callback: Callable[[int, str], object] | None = None
_level = logging.INFO
_lock = threading.Lock()


def _forward(_user_data: object, level: int, message: bytes) -> None:
    callback = _callback
    if callback is not None:
        callback(_LEVELS[level], message.decode())


# The library only ever gets this one, so none is freed while another thread is calling it.
_FORWARD = _types.LogFn(_forward)

# Each time the library gets the callback it also gets a held lock of Python's C API, which it
# releases, without running any Python, once its last call to the callback has returned.
_in_use: list[int] = []
_new_lock = ctypes.CFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_free_lock = ctypes.CFUNCTYPE(None, c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_release_lock = ctypes.CFUNCTYPE(None, c_void_p)(("PyThread_release_lock", ctypes.pythonapi))
_acquire_lock = ctypes.CFUNCTYPE(c_int, c_void_p, c_longlong, c_int)(
    ("PyThread_acquire_lock_timed", ctypes.pythonapi)
)


def set_log_callback(
    callback: Callable[[int, str], object] | None, level: int = logging.INFO
) -> None:
    """Sends messages of at least `level` to `callback(level, message)`. None stops them.

    The levels are `logging.DEBUG`, `INFO` and `WARNING`, so a logger's `log` method is a callback.
    It may be called on any thread.
    """
    global _callback, _level
    if callback is not None and not callable(callback):
        raise _arguments.wrong_type(callback, "callback", "a function or None")
    code = next((code for code, known in _LEVELS.items() if known == level), None)
    if code is None:
        raise InvalidArgumentError(f"level is {level!r}; expected logging.DEBUG, INFO or WARNING")
    with _lock:
        _callback, _level = callback, level
        if callback is None:
            _library.log_set_callback(code, _types.LogFn(), None, None)
        else:
            _in_use.append(_new_lock())
            _acquire_lock(_in_use[-1], 0, False)
            _library.log_set_callback(code, _FORWARD, _in_use[-1], _release_lock)
        _free_released_locks(wait_microseconds=0)


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """For code that keeps the GIL while it waits for threads that may log, and so need the GIL."""
    callback, level = _callback, _level
    if callback is None:
        yield
        return
    set_log_callback(None)
    try:
        yield
    finally:
        set_log_callback(callback, level)


def _free_released_locks(wait_microseconds: int) -> None:
    for lock in list(_in_use):
        if _acquire_lock(lock, wait_microseconds, False):
            _in_use.remove(lock)
            _release_lock(lock)
            _free_lock(lock)


@atexit.register
def _stop() -> None:
    """Waits for the callback's last call.

    An interpreter that is exiting kills a daemon thread when it next wants the GIL. If that is
    inside the callback, with the library's frames on its stack, the process aborts.
    """
    if _in_use:
        set_log_callback(None)
        _free_released_locks(wait_microseconds=2_000_000)
