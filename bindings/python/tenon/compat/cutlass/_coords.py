"""Coordinates: short rows of integers."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ..._errors import InvalidArgumentError
from ._checks import integer


class _IndexError(InvalidArgumentError, IndexError):
    """A position that a coordinate does not have."""


class _Coord:
    def __init__(self, **values: int) -> None:
        self._values = tuple(integer(value, name) for name, value in values.items())

    def at(self, dim: int) -> int:
        """The number at a position."""
        if not 0 <= integer(dim, "dim") < len(self):
            raise _IndexError(f"dim is {dim}; expected 0 to {len(self) - 1}")
        return self._values[dim]

    __getitem__ = at

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[int]:
        return iter(self._values)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (type(self), tuple)):
            return NotImplemented
        return self._values == tuple(other)

    def __hash__(self) -> int:
        return hash(self._values)

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self._values}"


class Tensor4DCoord(_Coord):
    """The extent of a tensor, channels last, or the padding of an image."""

    def __init__(self, n: int, h: int, w: int, c: int) -> None:
        super().__init__(n=n, h=h, w=w, c=c)

    def size(self) -> int:
        """The product of the four, which does not wrap around."""
        return math.prod(self)


class Tensor3DCoord(_Coord):
    """A layout's strides, the fastest first."""

    def __init__(self, first: int, second: int, third: int) -> None:
        super().__init__(first=first, second=second, third=third)


class MatrixCoord(_Coord):
    """A stride or dilation, the vertical one first; or the extent of a matrix."""

    def __init__(self, row: int, column: int) -> None:
        super().__init__(row=row, column=column)

    def row(self) -> int:
        """The vertical number."""
        return self._values[0]

    def column(self) -> int:
        """The horizontal number."""
        return self._values[1]


class GemmCoord(_Coord):
    """The sizes of the product of an M x K matrix and a K x N one."""

    def __init__(self, m: int, n: int, k: int) -> None:
        super().__init__(m=m, n=n, k=k)

    def m(self) -> int:
        """How many rows the product has."""
        return self._values[0]

    def n(self) -> int:
        """How many columns the product has."""
        return self._values[1]

    def k(self) -> int:
        """How many terms each of its sums has."""
        return self._values[2]

    def mk(self) -> MatrixCoord:
        """The extent of A."""
        return MatrixCoord(self.m(), self.k())

    def kn(self) -> MatrixCoord:
        """The extent of B."""
        return MatrixCoord(self.k(), self.n())

    def mn(self) -> MatrixCoord:
        """The extent of the product."""
        return MatrixCoord(self.m(), self.n())
