"""A Tenon memory plan, behind the getters of Aidge's MemoryManager."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._schedule import Allocation
from ._network import SchedulerError


class OptimizeStrategy(enum.Enum):
    """Aidge's orders for packing. Each gives the plan that Tenon's packer found."""

    vars()["None"] = 0
    OptimizeMaxLifetimeMinSizeFirst = 1
    OptimizeMaxLifetimeMaxSizeFirst = 2
    OptimizeMaxHoleMaxLifetimeFirst = 3


@dataclass(frozen=True)
class MemorySpace:
    """Bytes of the arena, with the first and the last tick at which they are in use."""

    offset: int
    size: int
    allocated: int
    released: int


@dataclass(frozen=True)
class MemoryPlane:
    """An output. It fills its space, and is never cut in two."""

    mem_space: MemorySpace
    allocated: int
    size: int
    stride: int
    offset: int = 0
    length: int = 1
    count: int = 1

    def get_size(self) -> int:
        """The output's size in bytes."""
        return self.size

    def get_contiguous_offset(self) -> int:
        """Where the output starts in the arena."""
        return self.mem_space.offset

    def get_wrapped_size(self) -> int:
        """Always 0, since no output wraps around its space."""
        return 0

    get_useful_size = get_contiguous_size = get_limit = get_size
    get_wrapped_offset = get_contiguous_offset


class MemoryManager:
    """Where each node has its outputs, in bytes."""

    def __init__(self, peak_bytes: int, places: Mapping[Any, Sequence[Allocation]]) -> None:
        self._peak_bytes = peak_bytes
        self._planes = {node: list(map(_plane, outputs)) for node, outputs in places.items()}

    def get_peak_usage(self) -> int:
        """The size of the arena."""
        return self._peak_bytes

    def get_max_lifetime(self) -> int:
        """The last tick at which any output is in use."""
        planes = [plane for planes in self._planes.values() for plane in planes]
        return max((plane.mem_space.released for plane in planes), default=0)

    def get_planes(self, node: Any = None) -> Any:
        """A node's planes, or else a dict of every node's."""
        if node is None:
            return {node: list(planes) for node, planes in self._planes.items()}
        if node not in self._planes:
            raise SchedulerError(f"node {node.name()!r} has no memory in the plan")
        return list(self._planes[node])

    def get_nb_planes(self, node: Any) -> int:
        """How many of a node's outputs are in the arena."""
        return len(self._planes.get(node, ()))

    def get_offset(self, node: Any, plane: int = 0) -> int:
        """Where one of a node's outputs starts in the arena."""
        return self._plane(node, plane).get_contiguous_offset()

    def get_size(self, node: Any, plane: int | None = None) -> int:
        """That of one plane, or of them all."""
        planes = self.get_planes(node) if plane is None else [self._plane(node, plane)]
        return sum(plane.get_size() for plane in planes)

    def optimize(self, strategy: Any) -> None:
        """Keeps the plan, which Tenon's packer has already searched for the least peak."""
        if getattr(strategy, "name", None) not in OptimizeStrategy.__members__:
            raise SchedulerError(f"strategy is {strategy!r}; expected an OptimizeStrategy")

    def _plane(self, node: Any, index: int) -> MemoryPlane:
        planes: list[MemoryPlane] = self.get_planes(node)
        if not 0 <= index < len(planes):
            raise SchedulerError(f"plane is {index}, but node {node.name()!r} has {len(planes)}")
        return planes[index]


def _plane(allocation: Allocation) -> MemoryPlane:
    space = MemorySpace(allocation.offset, allocation.size, allocation.start, allocation.end - 1)
    return MemoryPlane(space, allocation.start, allocation.size, allocation.size)
