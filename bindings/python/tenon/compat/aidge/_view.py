"""Schedules, plans and runs a GraphView, whose tensors receive the results."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._errors import Error, UnsupportedError
from ..._graph import Graph
from ..._schedule import Allocation, PlannedStep
from ..._scheduler import Scheduler
from . import _operators, _tensors
from ._network import Network, SchedulerError, StaticSchedulingElement, ensure_count
from ._operators import Builder, Placeholder
from ._reading import Operation, read

_LOOPS = ("Memorize", "Pop", "Stack")
_CHANNELS_LAST = ("nhwc", "nwc", "ndhwc", "hwc", "chwn", "hwnc", "cdhwn")


def bind(view: Any, data: Sequence[Any]) -> None:
    ports = list(view.get_ordered_inputs())
    ensure_count(data, ports)
    for (node, index), tensor in zip(ports, data):
        node.get_operator().set_input(index, tensor)


class ViewNetwork(Network):
    """Weights are inputs of the Tenon graph, since the program may change them at any time."""

    def __init__(self, view: Any, order: str, parallel: bool) -> None:
        super().__init__(order, parallel)
        self._view, self._reading = view, read(view)
        self._owners: list[Any] = []
        self._sizes_used: dict[str, list[int]] = {}
        self._runner: Scheduler | None = None
        self._trainer: Scheduler | None = None
        self._is_training = any(map(_operators.is_training, self._reading.operations))
        self._has_loops = any(one.type in _LOOPS for one in self._reading.operations)
        self._values: dict[str, Any] = {}
        self._is_pending = False

    def is_current(self) -> bool:
        now = read(self._view)
        if now != self._reading:
            return False
        self._reading = now
        return all(now.sources[name].dims == sizes for name, sizes in self._sizes_used.items())

    def elements(self) -> list[StaticSchedulingElement]:
        elements = _slots(self._reading.nodes, self.order)
        # Where shapes and kernels allow a memory plan, the order is that plan's.
        with contextlib.suppress(Error):
            if self.order == "low_memory" and not self._has_loops:
                return self._in_planned_order(elements)
        return elements

    def forward(self, keep_shapes: bool) -> list[Any]:
        self._is_pending = False
        if self._runner is None:
            self._runner = Scheduler(self._graph_to_run(), timing=True, **self.options)
        scheduler = self._runner
        with _operators.explaining_groups(self._reading.operations):
            if self._is_training:
                # Only a forward for inference can tell which values are floats, and have gradients.
                scheduler = self._trainer or self._make_trainer(scheduler.forward(self._inputs()))
            self._values = scheduler.forward(self._inputs())
        self._store(keep_shapes)
        self._is_pending = self._is_training
        self.record("forward", scheduler, self._owner)
        tensors = self._output_tensors()
        return [tensors[name] for name in self._reading.results]

    def backward(self, create_gradients: bool, loss_gradients: Mapping[str, Any] | None) -> None:
        if loss_gradients is not None:
            raise SchedulerError("a GraphView takes its losses' gradients from its output tensors")
        # A forward in training mode cannot be repeated: it would draw other random numbers.
        if "forward" not in self.spans or (self._is_training and not self._is_pending):
            raise SchedulerError(f"backward from {self._reading.results} needs a new forward")
        trainer = self._trainer or self._make_trainer(self._values)
        if not self._is_pending:
            trainer.forward(self._inputs())
        self._is_pending = False
        tensors = {**self._output_tensors(), **self._reading.sources}
        seeds = {name: np.asarray(tensors[name].grad) for name in self._losses(self._values)}
        for name, gradient in trainer.backward(seeds).items():
            if create_gradients or tensors[name].has_grad():
                total = tensors[name].grad
                is_kept = _tensors.is_set(total) and tuple(total.dims) == gradient.shape
                _tensors.store(total, gradient + np.asarray(total) if is_kept else gradient)
        self.record("backward", trainer, self._owner)

    def plan(self, **options: bool) -> tuple[int, dict[Any, list[Allocation]]]:
        scheduler = self._planner(options)
        places = {one.name: one for one in reversed(scheduler.allocations())}
        _share_places(places, self._reading.operations, scheduler.planned_steps())
        nodes = {
            one.owner: [places[name] for name in one.outputs if name in places]
            for one in self._reading.nodes
        }
        peak_bytes = scheduler.memory_plan().peak_bytes
        return peak_bytes, {node: found for node, found in nodes.items() if found}

    def _build(self) -> Builder:
        reading, graph = self._reading, Graph(_operators.OPSET)
        for name, (dtype, rank) in reading.types.items():
            if name in reading.constants:
                graph.add_constant(name, np.array(reading.constants[name], dtype))
            else:
                graph.add_input(name, dtype, [None] * rank)
        needed = {name for one in reading.operations for name in one.inputs if name}
        builder = Builder(graph, needed, self._sizes)
        for operation in reading.operations:
            builder.add(operation)
        self._owners = builder.owners
        return builder

    def _sizes(self, name: str) -> list[int]:
        if name not in self._reading.sources:
            return []
        return self._sizes_used.setdefault(name, self._reading.sources[name].dims)

    def _graph_to_run(self) -> Graph:
        builder, tensors = self._build(), self._output_tensors()
        for name in [*(name for name in builder.defined if name in tensors), *self._statistics()]:
            builder.graph.add_output(name)
        return builder.graph

    def _planner(self, options: Mapping[str, Any]) -> Scheduler:
        """A last node reads the results, which keeps them in the arena to the end."""
        graph = self._build().graph
        graph.add_custom_node(Placeholder(), self._reading.results, [":end"])
        graph.add_output(":end")
        scheduler = Scheduler(graph, **{**self.options, **options})
        with _operators.explaining_groups(self._reading.operations):
            scheduler.plan({name: tensor.dims for name, tensor in self._sources().items()})
        return scheduler

    def _in_planned_order(
        self, elements: list[StaticSchedulingElement]
    ) -> list[StaticSchedulingElement]:
        producers = {one.outputs[0]: one.owner for one in self._reading.nodes if not one.inputs}
        places = {}
        for place, entry in enumerate(self._planner({}).entries()):
            is_node = entry.node is not None and entry.node < len(self._owners)
            places[self._owners[entry.node or 0] if is_node else producers.get(entry.name)] = place
        if any(element.node not in places for element in elements):
            return elements
        return sorted(elements, key=lambda element: places[element.node])

    def _make_trainer(self, values: Mapping[str, Any]) -> Scheduler:
        reading, losses = self._reading, self._losses(values)
        norms = [one for one in reading.operations if one.type == "BatchNorm2D"]
        left_out = {
            *losses,
            *self._statistics(),
            *(name for one in norms for name in one.inputs[3:]),
        }
        variables = [name for name, (dtype, _) in reading.types.items() if dtype == "float32"]
        # A value in a loop has a gradient for each turn, and its tensor can hold only one.
        if not self._has_loops:
            variables += [name for name, value in values.items() if value.dtype == np.float32]
        variables = [name for name in variables if name not in left_out]
        options = {"losses": losses, "variables": variables, **self.options}
        self._trainer = Scheduler(self._graph_to_run(), training=True, timing=True, **options)
        return self._trainer

    def _losses(self, values: Mapping[str, Any]) -> list[str]:
        results = [name for name in self._reading.results if name in values]
        return [name for name in results if values[name].dtype == np.float32]

    def _sources(self) -> dict[str, Any]:
        sources = self._reading.sources
        for name, tensor in sources.items():
            if not _tensors.is_set(tensor):
                raise SchedulerError(f"the tensor {name!r} has no shape")
            if tensor.dformat.name in _CHANNELS_LAST:
                raise UnsupportedError(
                    f"{name!r} is {tensor.dformat.name}; expected channels first"
                )
        return {name: sources[name] for name in sources if name not in self._reading.constants}

    def _inputs(self) -> dict[str, Any]:
        for name, tensor in self._sources().items():
            if not tensor.has_impl():
                raise SchedulerError(f"the tensor {name!r} has no backend, and so no elements")
        return {name: np.asarray(tensor) for name, tensor in self._sources().items()}

    def _output_tensors(self) -> dict[str, Any]:
        nodes = self._reading.nodes
        return {
            name: t for one in nodes for name, t in zip(one.outputs, one.operator.get_outputs())
        }

    def _statistics(self) -> dict[str, Any]:
        """The tensors of the running statistics, by the names of their next values."""
        updates = [_operators.statistics(one).items() for one in self._reading.operations]
        sources = self._reading.sources
        return {new: sources[old] for pairs in updates for old, new in pairs if old in sources}

    def _store(self, keep_shapes: bool) -> None:
        tensors = {**self._output_tensors(), **self._statistics()}
        for one in self._reading.nodes:
            value, wanted = self._values.get(one.outputs[0]), one.attributes.get("max_elements")
            if value is None:
                continue
            tensor, sizes = tensors[one.outputs[0]], list(value.shape)
            if one.type == "Stack" and wanted and sizes[0] != wanted:
                raise UnsupportedError(f"node {one.name!r} stacks {sizes[0]}; expected {wanted}")
            if keep_shapes and _tensors.is_set(tensor) and tensor.dims != sizes:
                raise SchedulerError(f"node {one.name!r} gives {sizes}, but has dims {tensor.dims}")
        for name, value in self._values.items():
            _tensors.store(tensors[name], value)

    def _owner(self, step: PlannedStep) -> Any:
        return None if step.node is None else self._owners[step.node]


def _slots(nodes: Sequence[Operation], order: str) -> list[StaticSchedulingElement]:
    """Schedules an outline, in which each node takes one slot and needs no shape or kernel."""
    graph, defined = Graph(), {name for node in nodes for name in node.outputs}
    graph.add_input(":outside", "float32", [None])
    for node in nodes:
        if node.type in _LOOPS:
            inputs = [name if name in defined else ":outside" for name in node.inputs]
            limit = {"end_step": node.attributes["end_step"]} if node.type == "Memorize" else {}
            inputs = inputs[: 2 if limit else 1]
            graph.add_node(f"tenon.{node.type}", inputs, node.outputs, node.name, **limit)
        else:
            inputs = [name for name in node.inputs if name in defined]
            graph.add_custom_node(Placeholder(), inputs, node.outputs, node.name)
        graph.add_output(node.outputs[0])
    scheduler = Scheduler(graph, order=order)
    scheduler.generate()
    runs = [(nodes[one.node].owner, one) for one in scheduler.entries() if one.node is not None]
    first = min((entry.early for _, entry in runs), default=0)
    return [
        StaticSchedulingElement(node, one.early - first, one.late - first) for node, one in runs
    ]


def _share_places(
    places: dict[str, Allocation], operations: Sequence[Operation], steps: Sequence[PlannedStep]
) -> None:
    """Gives a view, and a part of a concatenation, the place that it lies within."""
    computed = {step.name for step in steps}
    links = [
        (name, one.outputs[0]) for one in operations if one.type == "Concat" for name in one.inputs
    ]
    for view in (one for one in operations if one.name not in computed and one.inputs):
        links += [(view.inputs[0], name) for name in view.outputs]
    while new := [link for link in links if (link[0] in places) != (link[1] in places)]:
        for first, second in new:
            places.setdefault(first, places.get(second) or places[first])
            places.setdefault(second, places[first])
