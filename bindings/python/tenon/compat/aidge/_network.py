"""What the schedulers need of a graph, and how a Tenon graph gives it."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._errors import Error
from ..._graph import Graph
from ..._schedule import Allocation, PlannedStep
from ..._scheduler import Scheduler


class SchedulerError(Error, RuntimeError):
    """What Aidge reports as a RuntimeError."""


@dataclass(frozen=True)
class Node:
    """A node, input or constant of a Tenon graph, in the manner of Aidge's."""

    label: str
    op_type: str

    def name(self) -> str:
        """The node's name in its graph."""
        return self.label

    def type(self) -> str:
        """The operator's type, which is "Producer" for an input or a constant."""
        return "Producer" if self.op_type in ("Input", "Constant") else self.op_type


@dataclass(frozen=True, eq=False)
class StaticSchedulingElement:
    """A run of a node. It also stands for that node, which early versions of Aidge listed."""

    node: Any
    early: int
    late: int

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "node"), name)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, StaticSchedulingElement):
            return (self.node, self.early, self.late) == (other.node, other.early, other.late)
        return bool(self.node == other)

    def __hash__(self) -> int:
        return hash(self.node)


class Span(NamedTuple):
    """When a node ran, in seconds."""

    node: Any
    start: float
    end: float


class Network(abc.ABC):
    """A graph as it was at one moment, with the Tenon schedulers that run it."""

    def __init__(self, order: str, parallel: bool) -> None:
        self.order = order
        self.options: dict[str, Any] = {"order": order, "parallel": parallel, "fuse": False}
        self.spans: dict[str, list[Span]] = {}
        """Those of the last "forward" and "backward"."""

    @abc.abstractmethod
    def is_current(self) -> bool:
        """Whether the graph has not been edited since."""

    @abc.abstractmethod
    def elements(self) -> list[StaticSchedulingElement]:
        """One step of the static schedule."""

    @abc.abstractmethod
    def forward(self, keep_shapes: bool) -> list[Any]: ...

    @abc.abstractmethod
    def backward(self, create_gradients: bool, loss_gradients: Mapping[str, Any] | None) -> Any: ...

    @abc.abstractmethod
    def plan(self, **options: bool) -> tuple[int, dict[Any, list[Allocation]]]:
        """The arena's size, and where each node has its outputs."""

    def record(self, phase: str, scheduler: Scheduler, owner: Callable[[PlannedStep], Any]) -> None:
        """Keeps a phase's timings. Successive calls for one node become one span."""
        if phase == "forward":
            self.spans.clear()
        spans = self.spans[phase] = []
        steps = scheduler.planned_steps()
        for timing in scheduler.timings():
            step = steps[timing.planned_step]
            node = owner(step) if step.is_backward == (phase == "backward") else None
            if node is not None:
                is_same = bool(spans) and spans[-1].node is node
                start = spans.pop().start if is_same else timing.start_seconds
                spans.append(Span(node, start, timing.end_seconds))


def ensure_count(data: Sequence[object], inputs: Sequence[object]) -> None:
    if len(data) > len(inputs):
        raise SchedulerError(f"data has {len(data)} tensors; the graph has {len(inputs)} inputs")


class TenonNetwork(Network):
    def __init__(self, graph: Graph, inputs: dict[str, Any], order: str, parallel: bool) -> None:
        super().__init__(order, parallel)
        self._graph, self._edits, self._inputs = graph, graph._edits, inputs
        self._runner = Scheduler(graph, timing=True, **self.options)
        self._trainer: Scheduler | None = None

    def is_current(self) -> bool:
        return self._edits == self._graph._edits

    def bind(self, data: Sequence[Any]) -> None:
        ensure_count(data, self._runner.inputs)
        self._inputs.update(zip((value.name for value in self._runner.inputs), data))

    def elements(self) -> list[StaticSchedulingElement]:
        if not self._runner.steps:
            self._runner.generate()
        return [
            StaticSchedulingElement(Node(entry.name, entry.op_type), entry.early, entry.late)
            for entry in self._runner.entries()
        ]

    def forward(self, keep_shapes: bool) -> list[Any]:
        outputs = self._runner.forward(self._inputs, keep_shapes=keep_shapes)
        self.record("forward", self._runner, _node_of)
        return list(outputs.values())

    def backward(self, create_gradients: bool, loss_gradients: Mapping[str, Any] | None) -> Any:
        if not create_gradients:
            raise SchedulerError("a Tenon graph holds no gradients, so they must be created")
        if "forward" not in self.spans:
            raise SchedulerError(f"backward from {self._runner.outputs[0].name!r} needs a forward")
        if self._trainer is None:
            self._trainer = Scheduler(self._graph, training=True, timing=True, **self.options)
        self._trainer.forward(self._inputs)
        gradients = self._trainer.backward(loss_gradients)
        self.record("backward", self._trainer, _node_of)
        return gradients

    def plan(self, **options: bool) -> tuple[int, dict[Any, list[Allocation]]]:
        scheduler = Scheduler(self._graph, **{**self.options, **options})
        peak_bytes = scheduler.plan(self._inputs).peak_bytes
        return peak_bytes, dict(_makers(scheduler))


def _node_of(step: PlannedStep) -> Node:
    return Node(step.name, step.op_type)


def _makers(scheduler: Scheduler) -> Iterator[tuple[Node, list[Allocation]]]:
    """Each node with the values that begin their lives in its first kernel call."""
    nodes = {entry.name: Node(entry.name, entry.op_type) for entry in scheduler.entries()}
    born: dict[int, list[Allocation]] = {}
    for allocation in scheduler.allocations():
        born.setdefault(allocation.start, []).append(allocation)
    for step in scheduler.planned_steps():
        if step.name in nodes and step.time in born:
            yield nodes.pop(step.name), born[step.time]
