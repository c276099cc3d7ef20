"""The library's messages."""

from __future__ import annotations

import atexit
import logging
import threading
from typing import Callable

from . import _arguments, _library, _types
from ._errors import InvalidArgumentError

_LEVELS = {
    _types.TENON_LOG_DEBUG: logging.DEBUG,
    _types.TENON_LOG_INFO: logging.INFO,
    _types.TENON_LOG_WARNING: logging.WARNING,
}

_callback: Callable[[int, str], object] | None = None
_lock = threading.Lock()


def _forward(_user_data: object, level: int, message: bytes) -> None:
    callback = _callback
    if callback is not None:
        callback(_LEVELS[level], message.decode())


# The library only ever gets this one, so none is freed while another thread is calling it.
_FORWARD = _types.LogFn(_forward)


def set_log_callback(
    callback: Callable[[int, str], object] | None, level: int = logging.INFO
) -> None:
    """Sends messages of at least `level` to `callback(level, message)`. None stops them.

    The levels are `logging.DEBUG`, `INFO` and `WARNING`, so a logger's `log` method is a callback.
    It may be called on any thread.
    """
    global _callback
    if callback is not None and not callable(callback):
        raise _arguments.wrong_type(callback, "callback", "a function or None")
    code = next((code for code, known in _LEVELS.items() if known == level), None)
    if code is None:
        raise InvalidArgumentError(f"level is {level!r}; expected logging.DEBUG, INFO or WARNING")
    with _lock:
        _callback = callback
        forward = _types.LogFn() if callback is None else _FORWARD
        _library.log_set_callback(code, forward, None, None)


@atexit.register
def _stop() -> None:
    """The library outlives the interpreter, and must not call into it afterwards."""
    if _callback is not None:
        _library.log_set_callback(_types.TENON_LOG_WARNING, _types.LogFn(), None, None)
