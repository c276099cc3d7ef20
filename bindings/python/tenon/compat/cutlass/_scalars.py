"""Numbers of one element type. `get_tensor_ref` takes one to tell what a tensor holds."""

from __future__ import annotations

import numbers
from typing import ClassVar

import numpy as np

from ..._arguments import wrong_type


class Scalar:
    """A number, converted as C would. `storage` is the number, or the bits of a 16-bit one."""

    dtype: ClassVar[str]
    storage: float

    def __init__(self, value: float) -> None:
        if not isinstance(value, numbers.Real):
            raise wrong_type(value, "value", "a number")
        with np.errstate(all="ignore"):
            self.storage = self._store(value)

    def value(self) -> float:
        """The number, after its conversion to this type."""
        return self.storage

    def __float__(self) -> float:
        return float(self.value())

    def __repr__(self) -> str:
        return f"{self.dtype}({self.value()})"

    def _store(self, value: float) -> float:
        stored: float = np.array(value).astype(self.dtype).item()
        return stored


class int8(Scalar):
    """A signed 8-bit integer."""

    dtype = "int8"


class int32(Scalar):
    """A signed 32-bit integer."""

    dtype = "int32"


class float32(Scalar):
    """An IEEE single-precision number."""

    dtype = "float32"


class float64(Scalar):
    """An IEEE double-precision number."""

    dtype = "float64"


class float16(Scalar):
    """An IEEE half-precision number, stored as its bits."""

    dtype = "float16"

    def value(self) -> float:
        return float(np.uint16(self.storage).view(np.float16))

    def _store(self, value: float) -> float:
        return int(np.float16(value).view(np.uint16))


class bfloat16(Scalar):
    """The upper half of a float32, rounded, and stored as its bits."""

    dtype = "bfloat16"

    def value(self) -> float:
        return float(np.uint32(int(self.storage) << 16).view(np.float32))

    def _store(self, value: float) -> float:
        if value != value:
            return 0x7FFF
        bits = int(np.float32(value).view(np.uint32))
        return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16  # To the nearest, and ties to even.
