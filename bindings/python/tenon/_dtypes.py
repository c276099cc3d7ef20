"""Tenon's dtypes and numpy's, which have the same names."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from . import _library, _types
from ._errors import InvalidTypeError, UnsupportedError

# The codes are ONNX's, which are small and have gaps.
NAMES: dict[int, str] = {
    code: name.decode() for code in range(64) if (name := _library.dtype_name(code))
}
_CODES = {name: code for code, name in NAMES.items()}

NUMPY: dict[int, np.dtype[Any]] = {
    code: np.dtype(name) for code, name in NAMES.items() if code != _types.TENON_DTYPE_BF16
}


@functools.lru_cache(maxsize=64)
def code_of_numpy(dtype: np.dtype[Any]) -> int | None:
    """The code whatever the byte order, if there is one. A dtype's name is slow to get."""
    return _CODES.get(dtype.name)


def unsupported(dtype: object, what: str) -> UnsupportedError:
    return UnsupportedError(f"{what} has dtype {dtype}; expected one of {list(_CODES)}")


def code_of(dtype: Any, what: str) -> int:
    """The code for a dtype's name, or for anything else that numpy takes as a dtype."""
    if isinstance(dtype, str) and dtype in _CODES:
        return _CODES[dtype]
    if dtype is None:  # numpy would take it for float64.
        raise InvalidTypeError(f"{what} has dtype None; expected one of {list(_CODES)}")
    try:
        code = code_of_numpy(np.dtype(dtype))
    except (TypeError, ValueError):
        code = None
    if code is None:
        raise unsupported(dtype, what)
    return code
