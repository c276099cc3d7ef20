"""Layouts: where each element of a tensor lies."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import TypeVar

from ._checks import InvalidProblemError, instance
from ._coords import Tensor3DCoord, Tensor4DCoord

WIDTH = 32
"""How many channels the interleaved layouts keep together."""

Shape = tuple[int, ...]
L = TypeVar("L", bound="Layout")


class Layout(abc.ABC):
    """Three strides in elements, the fastest first."""

    def __init__(self, first: int, second: int, third: int) -> None:
        self._stride = Tensor3DCoord(first, second, third)

    @classmethod
    def packed(cls: type[L], extent: Tensor4DCoord) -> L:
        """The layout without gaps for a tensor of this extent."""
        return cls(*cls._packed_strides(*instance(extent, Tensor4DCoord, "extent")))

    def stride(self) -> Tensor3DCoord:
        """The three strides, in elements."""
        return self._stride

    def __repr__(self) -> str:
        return f"{type(self).__name__}{tuple(self._stride)}"

    @staticmethod
    @abc.abstractmethod
    def _packed_strides(n: int, h: int, w: int, c: int) -> Shape: ...

    @abc.abstractmethod
    def _axes(self, extent: Sequence[int]) -> tuple[Shape, Shape]:
        """The shape and strides of an array that has each element in its place."""


class TensorNHWC(Layout):
    """Channels last, for images, outputs and (as KRSC) filters."""

    @staticmethod
    def _packed_strides(n: int, h: int, w: int, c: int) -> Shape:
        return c, w * c, h * w * c

    def _axes(self, extent: Sequence[int]) -> tuple[Shape, Shape]:
        column, row, image = self._stride
        return tuple(extent), (image, row, column, 1)


class TensorNC32HW32(Layout):
    """For int8 images and outputs: N, C/32, H, W, 32."""

    @staticmethod
    def _packed_strides(n: int, h: int, w: int, c: int) -> Shape:
        return WIDTH * w, WIDTH * w * h, h * w * c

    def _axes(self, extent: Sequence[int]) -> tuple[Shape, Shape]:
        (n, h, w, c), (row, block, image) = extent, self._stride
        return (n, blocks(c, "the count of channels"), h, w, WIDTH), (image, block, row, WIDTH, 1)


class TensorC32RSK32(Layout):
    """For int8 filters: C/32, R, S, K, 32."""

    @staticmethod
    def _packed_strides(n: int, h: int, w: int, c: int) -> Shape:
        return WIDTH * n, WIDTH * n * w, WIDTH * n * w * h

    def _axes(self, extent: Sequence[int]) -> tuple[Shape, Shape]:
        (k, r, s, c), (column, row, block) = extent, self._stride
        return (blocks(c, "the count of channels"), r, s, k, WIDTH), (block, row, column, WIDTH, 1)


def blocks(count: int, what: str) -> int:
    if count <= 0 or count % WIDTH:
        raise InvalidProblemError(
            f"{what} is {count}; expected a multiple of {WIDTH} for an interleaved layout"
        )
    return count // WIDTH
