"""Reads a GraphView into a flat list of operations on named values."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _tensors
from ._network import SchedulerError

# Tenon's own operators pad, which saves these a copy.
_PADDED = {"PaddedConv2D", "PaddedConvDepthWise2D", "PaddedMaxPooling2D"}
# The counters that Aidge's own schedulers leave in an operator.
_COUNTERS = {"schedule_step", "forward_step", "backward_step"}


@dataclass
class Operation:
    name: str
    type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    operator: Any
    owner: Any
    """The node of the view that it is, or is a part of."""


@dataclass
class Reading:
    """Two are equal if the same Tenon graph serves for both."""

    nodes: list[Operation] = field(default_factory=list)
    """The view's own, Producers included."""
    operations: list[Operation] = field(default_factory=list)
    """The same without Producers, and with meta-operators expanded."""
    results: list[str] = field(default_factory=list)
    """The view's ordered outputs."""
    types: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Each source's dtype and rank."""
    constants: dict[str, Any] = field(default_factory=dict)
    """The elements of those sources that may decide a shape."""
    sources: dict[str, Any] = field(default_factory=dict, compare=False)
    """The tensors that Producers hold, and those that are set on inputs."""


def read(view: Any) -> Reading:
    reading = Reading()
    reader = _Reader(reading)
    reading.nodes, reading.results = reader.read(view, "", {}, {}, None)
    return reading


class _Reader:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._uses: dict[str, int] = {}

    def read(
        self, view: Any, prefix: str, inputs: dict[Any, str], outputs: dict[Any, str], owner: Any
    ) -> tuple[list[Operation], list[str]]:
        """`inputs` and `outputs` name some ports, as a meta-operator does those of its parts."""
        names = {node: self._unique(prefix + (node.name() or node.type())) for node in _nodes(view)}

        def value(node: Any, index: int) -> str:
            return outputs.get((node, index), f"{names[node]}:{index}")

        operations = []
        for node, name in names.items():
            reads = [
                value(parent, port)
                if parent in names
                else inputs[node, index]
                if (node, index) in inputs
                else self._loose_input(node, name, index)
                for index, (parent, port) in enumerate(node.inputs())
            ]
            defines = [value(node, index) for index in range(node.get_nb_outputs())]
            operator = node.get_operator()
            operation = Operation(
                name, node.type(), reads, defines, _attributes(operator), operator, owner or node
            )
            operations.append(operation)
            self._add(operation, node)
        return operations, [value(node, index) for node, index in view.get_ordered_outputs()]

    def _add(self, operation: Operation, node: Any) -> None:
        operator = operation.operator
        if operation.type == "Producer":
            self._add_source(operation.outputs[0], operator.get_output(0))
        elif not hasattr(operator, "get_micro_graph") or _absorb_padding(operation):
            self._reading.operations.append(operation)
        else:
            parts = operator.get_micro_graph()
            ports = [(part, index) for part, index in parts.get_ordered_inputs()]
            for index, name in enumerate(operation.inputs):
                if not name and not node.is_optional_input(index):
                    raise _unconnected(operation.name, index)
            inputs = dict(zip(ports, operation.inputs))
            ports = [(part, index) for part, index in parts.get_ordered_outputs()]
            outputs = dict(zip(ports, operation.outputs))
            self.read(parts, f"{operation.name}/", inputs, outputs, operation.owner)

    def _loose_input(self, node: Any, name: str, index: int) -> str:
        tensor = node.get_operator().get_input(index)
        if tensor is None or (node.is_optional_input(index) and not _tensors.is_set(tensor)):
            if node.is_optional_input(index):
                return ""
            raise _unconnected(name, index)
        self._add_source(f"{name}:input {index}", tensor)
        return f"{name}:input {index}"

    def _add_source(self, name: str, tensor: Any) -> None:
        dtype = _tensors.dtype_of(tensor)
        self._reading.sources[name] = tensor
        self._reading.types[name] = (dtype, len(tensor.dims))
        if (
            dtype == "int64"
            and _tensors.is_set(tensor)
            and tensor.has_impl()
            and len(tensor.dims) < 2
        ):
            self._reading.constants[name] = np.asarray(tensor).tolist()

    def _unique(self, name: str) -> str:
        while name in self._uses:
            self._uses[name] += 1
            name = f"{name}#{self._uses[name]}"
        self._uses[name] = 0
        return name


def _nodes(view: Any) -> list[Any]:
    """Aidge's own orders depend on addresses, so names decide where they can."""
    ordered = dict.fromkeys([*view.get_ordered_nodes(), *view.get_nodes()])
    return sorted(ordered, key=lambda node: node.name())


def _unconnected(name: str, index: int) -> SchedulerError:
    return SchedulerError(f"node {name!r}: input {index} has neither a parent nor a tensor")


def _attributes(operator: Any) -> dict[str, Any]:
    if hasattr(operator, "get_micro_graph") or operator.attr is None:
        return {}
    given = operator.attr.dict()
    return {name: _plain(value) for name, value in given.items() if name not in _COUNTERS}


def _plain(value: Any) -> Any:
    if isinstance(value, _tensors.core().Tensor):
        return np.asarray(value).tolist() if _tensors.is_set(value) else None
    return value.name if hasattr(type(value), "__members__") else value


def _absorb_padding(operation: Operation) -> bool:
    """Makes one operation of a padded convolution or pool, if it is padded in the usual way."""
    if operation.type not in _PADDED or any(operation.inputs[-3:]):
        return False
    nodes = operation.operator.get_micro_graph().get_nodes()
    parts = {node.type(): _attributes(node.get_operator()) for node in nodes}
    pad, plain_type = parts.pop("Pad", {}), operation.type.removeprefix("Padded")
    mode = "CONSTANT_LOWEST" if plain_type == "MaxPooling2D" else "CONSTANT"
    is_usual = (
        pad.get("mode") == mode and pad["axes"] == [-2, -1] and not np.any(pad["constant_value"])
    )
    if not is_usual or list(parts) != [plain_type]:
        return False
    operation.type, operation.inputs = plain_type, operation.inputs[:-3]
    operation.attributes = {**parts[plain_type], "pads": pad["pads"]}
    return True
