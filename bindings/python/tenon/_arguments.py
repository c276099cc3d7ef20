"""Python values as C values. ctypes alone would cut a string at a NUL and wrap a large integer."""

from __future__ import annotations

import ctypes
import math
import numbers
import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, Union

from ._errors import InvalidArgumentError, InvalidTypeError

PathLike = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]


def wrong_type(value: object, what: str, expected: str) -> InvalidTypeError:
    return InvalidTypeError(f"{what} is of type {type(value).__name__}; expected {expected}")


def text(value: object, what: str) -> bytes:
    if not isinstance(value, str):
        raise wrong_type(value, what, "a str")
    if "\0" in value:
        raise InvalidArgumentError(f"{what} is {value!r}; expected no NUL in it")
    try:
        return value.encode()
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"{what} is {value!r}; expected valid Unicode") from None


def path(value: PathLike) -> bytes:
    try:
        encoded = os.fsencode(value)
    except TypeError:
        raise wrong_type(value, "path", "a str, bytes or os.PathLike") from None
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"path is {value!r}, which cannot be encoded") from None
    if b"\0" in encoded:
        raise InvalidArgumentError(f"path is {value!r}; expected no NUL in it")
    return encoded


def integer(value: Any, c_type: Any, what: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise wrong_type(value, what, "an integer") from None
    if c_type(number).value != number:
        kind = "a signed" if c_type(-1).value < 0 else "an unsigned"
        bits = 8 * ctypes.sizeof(c_type)
        raise InvalidArgumentError(f"{what} is {number}; expected {kind} {bits}-bit integer")
    return number


def flag(value: Any, what: str) -> bool:
    # A string such as "false" would count as true.
    if getattr(value, "ndim", 0) or value not in (False, True):
        raise wrong_type(value, what, "a bool")
    return bool(value)


def choice(name: object, codes: Mapping[str, int], what: str) -> int:
    if not isinstance(name, str) or name not in codes:
        raise InvalidArgumentError(f"{what} is {name!r}; expected one of {list(codes)}")
    return codes[name]


def real(value: Any, what: str) -> float:
    if not isinstance(value, numbers.Real):
        raise wrong_type(value, what, "a number")
    try:
        narrowed = ctypes.c_float(float(value)).value
    except OverflowError:
        narrowed = math.inf
    if math.isinf(narrowed) and narrowed != value:
        raise InvalidArgumentError(f"{what} is {value}; expected a number that float32 can hold")
    return narrowed


def double(value: Any, what: str) -> float:
    """As `real`, but with all of its digits."""
    real(value, what)
    return float(value)


def items(values: object, what: str) -> list[Any]:
    """A list of the values. A string is far more likely a mistake than a list of characters."""
    if isinstance(values, Iterable) and not isinstance(values, (str, bytes)):
        try:
            return list(values)
        except TypeError:  # An array with no axes has the method, but refuses.
            pass
    raise wrong_type(values, what, "a sequence")


def pairs(values: object, what: str) -> Iterable[tuple[Any, Any]]:
    if not isinstance(values, (dict, Mapping)):
        raise wrong_type(values, what, "a dict")
    return values.items()


def int64s(values: object, what: str) -> ctypes.Array[ctypes.c_int64]:
    checked = [integer(item, ctypes.c_int64, f"an item of {what}") for item in items(values, what)]
    return (ctypes.c_int64 * len(checked))(*checked)


def floats(values: object, what: str) -> ctypes.Array[ctypes.c_float]:
    checked = [real(item, f"an item of {what}") for item in items(values, what)]
    return (ctypes.c_float * len(checked))(*checked)


def texts(values: object, what: str) -> ctypes.Array[ctypes.c_char_p]:
    checked = [text(item, f"an item of {what}") for item in items(values, what)]
    return (ctypes.c_char_p * len(checked))(*checked)
