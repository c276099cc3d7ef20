"""Aidge's schedulers, for an `aidge_core.GraphView` or a `tenon.Graph`.

from tenon.compat.aidge import SequentialScheduler
"""

from ._memory import MemoryManager, MemoryPlane, MemorySpace, OptimizeStrategy
from ._network import Node, SchedulerError, StaticSchedulingElement
from ._schedulers import ParallelScheduler, Scheduler, SchedulingPolicy, SequentialScheduler

__all__ = [
    "MemoryManager",
    "MemoryPlane",
    "MemorySpace",
    "Node",
    "OptimizeStrategy",
    "ParallelScheduler",
    "Scheduler",
    "SchedulerError",
    "SchedulingPolicy",
    "SequentialScheduler",
    "StaticSchedulingElement",
]
