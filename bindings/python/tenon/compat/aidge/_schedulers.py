"""Aidge's three schedulers."""

from __future__ import annotations

import contextlib
import enum
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ... import _arguments
from ..._errors import Error, InvalidArgumentError
from ..._graph import Graph
from . import _gantt
from ._memory import MemoryManager
from ._network import Network, SchedulerError, Span, StaticSchedulingElement, TenonNetwork
from ._view import ViewNetwork, bind

_ALIGNMENT = 64


class SchedulingPolicy(enum.Enum):
    """The order in which a `SequentialScheduler` runs its nodes."""

    Default = 0
    AsSoonAsPossible = 1
    AsLateAsPossible = 2
    ShortestBranchFirst = 3
    LonguestBranchFirst = 4  # As Aidge spells it.
    LowestMemoryFirst = 5
    ReduceForkMemory = 6


_ORDERS = {
    "Default": "low_memory",
    "AsSoonAsPossible": "earliest",
    "AsLateAsPossible": "latest",
    "LowestMemoryFirst": "low_memory",
    "ReduceForkMemory": "low_memory",
}


class StepError(InvalidArgumentError, IndexError):
    """A step that has not been generated."""


@contextlib.contextmanager
def _as_runtime_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        if isinstance(error, RuntimeError):
            raise
        raise SchedulerError(str(error)) from error


class Scheduler:
    """Shares a `GraphView` or a `tenon.Graph`, and schedules nothing yet.

    Its counters are its own, so there are none for `reset_cp_model` to reset.
    """

    _is_parallel = False

    def __init__(self, graph_view: Any, reset_cp_model: bool = True) -> None:
        if not isinstance(graph_view, Graph) and not hasattr(graph_view, "get_ordered_inputs"):
            raise _arguments.wrong_type(graph_view, "graph_view", "a GraphView or a tenon.Graph")
        self._graph, self._order, self._steps = graph_view, "low_memory", 0
        self._cached: Network | None = None
        self._inputs: dict[str, Any] = {}

    def graph_view(self) -> Any:
        """The graph that this was made for."""
        return self._graph

    def generate_scheduling(self) -> None:
        """Appends one step."""
        with _as_runtime_errors():
            self._network().elements()
        self._steps += 1

    def reset_scheduling(self) -> None:
        """Drops all steps and timings."""
        self._steps, self._cached = 0, None

    resetScheduling = clear_scheduling = reset_scheduling

    def get_static_scheduling(self, step: int = 0) -> list[StaticSchedulingElement]:
        """A step's runs of nodes, in order, with their earliest and latest slots."""
        if not 0 <= step < self._steps:
            raise StepError(f"step {step} is out of range: {self._steps} have been generated")
        with _as_runtime_errors():
            return self._network().elements()

    def get_sequential_static_scheduling(
        self, step: int = 0, sorting: Any = SchedulingPolicy.Default
    ) -> list[Any]:
        """A step's nodes: in order, or sorted by their earliest or latest slots."""
        elements, order = self.get_static_scheduling(step), _order_of(sorting, "sorting")
        if order != "low_memory":
            elements = sorted(elements, key=lambda at: at.early if order == "earliest" else at.late)
        return [element.node for element in elements]

    def generate_memory(
        self,
        inc_producers: bool = False,
        wrap_around_buffer: bool = False,
        memory_alignment: int = 1,
    ) -> MemoryManager:
        """Plans the outputs' memory. It allocates nothing, and is empty with no schedule."""
        if memory_alignment < 1 or _ALIGNMENT % memory_alignment:
            raise SchedulerError(
                f"memory_alignment is {memory_alignment}; expected a divisor of {_ALIGNMENT}"
            )
        if not self._steps:
            return MemoryManager(0, {})
        with _as_runtime_errors():
            # As in Aidge, the plan is for one node at a time, whatever the scheduler.
            plan = self._network().plan(
                plan_weights=inc_producers, wrap_around=wrap_around_buffer, parallel=False
            )
        return MemoryManager(*plan)

    def connect_inputs(self, data: Sequence[Any]) -> None:
        """Binds tensors, by position, to the graph's ordered inputs."""
        with _as_runtime_errors():
            network = self._network() if isinstance(self._graph, Graph) else None
        if isinstance(network, TenonNetwork):
            network.bind(data)
        else:
            bind(self._graph, data)

    def save_scheduling_diagram(self, file_name: str, ignore_producers: bool = False) -> None:
        """Writes the last run's timings: to NAME.mmd, and to NAME_forward.mmd and so on."""
        spans = self._cached.spans if self._cached else {}
        forward, backward = spans.get("forward", []), spans.get("backward", [])
        files = {"": forward, "_forward": forward, **({"_backward": backward} if backward else {})}
        for suffix, of_phase in files.items():
            path = f"{os.fspath(file_name)}{suffix}.mmd"
            _gantt.save(path, "%Q µs", _in_microseconds(of_phase), ignore_producers)

    def save_static_scheduling_diagram(
        self, file_name: str, ignore_producers: bool = False
    ) -> None:
        """Writes each entry's earliest and latest slot to NAME.mmd."""
        elements = self.get_static_scheduling() * self._steps if self._steps else []
        tasks = [
            (one.node, f"{'milestone, ' if one.early == one.late else ''}{one.early}, {one.late}")
            for one in elements
        ]
        _gantt.save(f"{os.fspath(file_name)}.mmd", "%Q", tasks, ignore_producers)

    def _network(self) -> Network:
        """The graph as it is now, so that no schedule outlives an edit."""
        if not (self._cached and self._cached.order == self._order and self._cached.is_current()):
            settings = self._order, self._is_parallel
            if isinstance(self._graph, Graph):
                self._cached = TenonNetwork(self._graph, self._inputs, *settings)
            else:
                self._cached = ViewNetwork(self._graph, *settings)
        return self._cached


class _Runner(Scheduler):
    def forward(self, forward_dims: bool = True, data: Sequence[Any] = ()) -> list[Any]:
        """Runs one step and gives the outputs. Without `forward_dims`, shapes may not change."""
        if len(data):
            self.connect_inputs(data)
        with _as_runtime_errors():
            outputs = self._network().forward(keep_shapes=not forward_dims)
        self._steps = max(self._steps, 1)
        return outputs

    def backward(
        self, instanciate_grad: bool = True, *, loss_gradients: Mapping[str, Any] | None = None
    ) -> Any:
        """Adds to a view's gradients: with `instanciate_grad` off, only to those that exist.

        A Tenon graph holds none, so it takes `loss_gradients` and returns its weights' gradients.
        """
        with _as_runtime_errors():
            return self._network().backward(instanciate_grad, loss_gradients)


class SequentialScheduler(_Runner):
    """Runs one node at a time, each on all threads."""

    def set_scheduling_policy(self, policy: Any) -> None:
        """Chooses the order, by a `SchedulingPolicy` of this module or of Aidge."""
        self._order = _order_of(policy, "policy")


class ParallelScheduler(_Runner):
    """Runs independent branches side by side."""

    _is_parallel = True


def _order_of(policy: Any, what: str) -> str:
    """By name, so that Aidge's own enumeration serves too."""
    name = getattr(policy, "name", None)
    if name not in _ORDERS:
        raise SchedulerError(f"{what} is {policy!r}; expected one of {list(_ORDERS)}")
    return _ORDERS[name]


def _in_microseconds(spans: Sequence[Span]) -> Iterator[tuple[Any, str]]:
    first = min((span.start for span in spans), default=0.0)
    for node, start, end in spans:
        yield node, f"{int((start - first) * 1e6)}, {int((end - first) * 1e6)}"
