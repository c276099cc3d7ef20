"""The exceptions. Each is also the built-in one that a Python programmer would expect."""

from __future__ import annotations

import contextlib
import traceback
from collections import deque


class Error(Exception):
    """The base of every exception that Tenon raises."""


class InvalidArgumentError(Error, ValueError):
    """A wrong shape, name, dtype or option."""


class InvalidTypeError(InvalidArgumentError, TypeError):
    """An argument of the wrong Python type, or an unknown keyword."""


class UnsupportedError(Error, NotImplementedError):
    """The request is valid, but Tenon or this machine cannot do it."""


class ExportError(UnsupportedError, BufferError):
    """A tensor cannot be given out as a DLPack consumer asked."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


class FileError(Error, OSError):
    """The system refused to read or write a file."""


class InvalidDataError(Error, ValueError):
    """A file or byte string is truncated, damaged or of another format."""


class DeviceError(Error, RuntimeError):
    """A device is absent, or it or its driver failed."""


class TimedOutError(Error, TimeoutError):
    """The time allowed for a wait has passed."""


class InterruptedCallError(Error, InterruptedError):
    """A signal cut a call short. The package deals with this itself."""


class CancelledError(Error, RuntimeError):
    """A run was stopped through its `CancelToken`."""


class InternalError(Error, RuntimeError):
    """A bug in Tenon."""


class CallbackError(Error, RuntimeError):
    """A custom operator failed. The exception that it raised is the cause."""


# What callbacks raised, on any thread, with each one's reason. Few are kept, since of those that
# fail side by side only one is ever asked for.
_held: deque[tuple[str, BaseException]] = deque(maxlen=32)


def hold(exception: BaseException) -> str:
    """Keeps an exception while the library unwinds, and gives a reason for its message."""
    text = "".join(traceback.format_exception_only(type(exception), exception)).strip()
    reason = text.replace("\0", "\\0").encode(errors="backslashreplace").decode()
    _held.append((reason, exception))
    return reason


def from_callback(message: str) -> BaseException:
    """The error for a failed callback, or else the interrupt or exit that stopped it."""
    error = CallbackError(message)
    for held in reversed(_held.copy()):
        if message.endswith(held[0]):
            with contextlib.suppress(ValueError):  # Another thread has taken it too.
                _held.remove(held)
            if not isinstance(held[1], Exception):
                return held[1]
            error.__cause__ = held[1]
            break
    return error
