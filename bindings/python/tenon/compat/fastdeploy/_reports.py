"""Notices, and errors of a class that both Tenon's users and FastDeploy's would catch."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Iterator
from ctypes import c_int64

from ... import _arguments
from ..._errors import Error, InvalidArgumentError

notice = logging.getLogger(__package__).warning


class UnknownFieldError(InvalidArgumentError, AttributeError):
    """An option's name is misspelt."""


@functools.cache
def _assertion_class(kind: type) -> type[Error]:
    return type(kind.__name__, (kind, AssertionError), {"__module__": __package__})


@contextlib.contextmanager
def as_assertions() -> Iterator[None]:
    """Where FastDeploy raises at all, it is by `assert`."""
    try:
        yield
    except AssertionError:
        raise
    except Error as error:
        kind: type = type(error)
        raise _assertion_class(kind)(*error.args) from error.__cause__


def at_least(least: int, value: object, what: str) -> int:
    number = _arguments.integer(value, c_int64, what)
    if number < least:
        raise InvalidArgumentError(f"{what} is {number}; expected at least {least}")
    return number
