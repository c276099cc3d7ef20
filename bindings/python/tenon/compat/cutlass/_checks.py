"""Refusals, each of a class that both Tenon's users and CUTLASS's would catch."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from ctypes import c_int64
from typing import TypeVar

from ... import _arguments
from ..._errors import InvalidArgumentError, InvalidTypeError

T = TypeVar("T")


class InvalidProblemError(InvalidArgumentError, RuntimeError):
    """A problem or operand that cannot be run."""


def integer(value: object, what: str) -> int:
    try:
        return _arguments.integer(value, c_int64, what)
    except InvalidArgumentError as error:
        raise InvalidTypeError(str(error)) from None


def instance(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise _arguments.wrong_type(value, what, kind.__name__)
    return value


@contextlib.contextmanager
def as_runtime_errors() -> Iterator[None]:
    """PyCUTLASS reports a failed launch as a RuntimeError."""
    try:
        yield
    except (InvalidTypeError, InvalidProblemError):
        raise
    except InvalidArgumentError as error:
        raise InvalidProblemError(str(error)) from None
