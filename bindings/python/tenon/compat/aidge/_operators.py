"""Aidge's operators as Tenon's. One that has no match keeps its own kernel."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._custom import CustomOperator, TensorType
from ..._errors import InvalidArgumentError, UnsupportedError
from ..._graph import Graph
from . import _tensors
from ._network import SchedulerError
from ._reading import Operation

OPSET = 18

_SAME = "Abs Add Ceil Div Erf Exp Floor Identity MatMul Mul Neg Pow Reciprocal Sigmoid Softplus"
_TYPES = {
    **{name: name for name in f"{_SAME} Sqrt Sub Tanh Concat Flatten Softmax LogSoftmax".split()},
    "GlobalAveragePooling": "GlobalAveragePool",
    "HardSigmoid": "HardSigmoid",
    "LeakyReLU": "LeakyRelu",
    "Ln": "Log",
    "Memorize": "tenon.Memorize",
    "Pop": "tenon.Pop",
    "ReLU": "Relu",
    "Stack": "tenon.Stack",
    "Transpose": "Transpose",
    "MaxPooling2D": "MaxPool",
    "AvgPooling2D": "AveragePool",
    "Conv2D": "Conv",
    "ConvDepthWise2D": "Conv",
    "BatchNorm2D": "BatchNormalization",
    "FC": "Gemm",
    "Clip": "Clip",
    "Dropout": "Dropout",
    "Reshape": "Reshape",
    "Squeeze": "Squeeze",
    "Unsqueeze": "Unsqueeze",
    "ReduceMean": "ReduceMean",
    "ReduceSum": "ReduceSum",
}

_SAME_ATTRIBUTES = "alpha axis beta ceil_mode end_step epsilon momentum noop_with_empty_axes pads"
_ATTRIBUTES = {
    **{name: name for name in _SAME_ATTRIBUTES.split()},
    "allow_zero": "allowzero",
    "dilation_dims": "dilations",
    "dilations": "dilations",
    "keep_dims": "keepdims",
    "kernel_dims": "kernel_shape",
    "negative_slope": "alpha",
    "output_dims_order": "perm",
    "stride_dims": "strides",
}

# The attributes that ONNX takes as its second input and on, with their dtypes.
_AS_INPUTS = {
    "Clip": {"min": "float32", "max": "float32"},
    "Dropout": {"probability": "float32", "training_mode": "bool"},
    "Reshape": {"shape": "int64"},
    **{name: {"axes": "int64"} for name in ("Squeeze", "Unsqueeze", "ReduceMean", "ReduceSum")},
}


def is_training(operation: Operation) -> bool:
    is_known = operation.type in ("BatchNorm2D", "Dropout")
    return is_known and bool(operation.attributes["training_mode"])


def statistics(operation: Operation) -> dict[str, str]:
    """For each running statistic that the operation updates, the name of its next value."""
    if operation.type != "BatchNorm2D" or not is_training(operation):
        return {}
    return {name: f"{operation.name}:next {name}" for name in operation.inputs[3:]}


@contextlib.contextmanager
def explaining_groups(operations: Sequence[Operation]) -> Iterator[None]:
    """Aidge imports a channel multiplier as a ConvDepthWise, and drops the model's own groups."""
    try:
        yield
    except InvalidArgumentError as error:
        nodes = [f'Conv node "{one.name}"' for one in operations if one.type == "ConvDepthWise2D"]
        if not (str(error).startswith(tuple(nodes)) and "with group" in str(error)):
            raise
        raise SchedulerError(
            f"{error}. Aidge's ConvDepthWise has one filter for each channel, and no channel "
            "multiplier; a tenon.Session runs a model that has one"
        ) from None


class Builder:
    """Adds operations to a graph, and remembers whose each of its nodes is."""

    def __init__(
        self, graph: Graph, needed: set[str], sizes: Callable[[str], Sequence[int]]
    ) -> None:
        """`needed` has the values that something reads, and `sizes` gives a source's shape."""
        self.graph, self._needed, self._sizes = graph, needed, sizes
        self.owners: list[Any] = []
        self.defined: list[str] = []

    def add(self, operation: Operation) -> None:
        kept = 2 if operation.type == "Memorize" else 1
        ignores_pads = any(operation.attributes.get("ignore_pads", ()))
        if (
            operation.type not in _TYPES
            or ignores_pads
            or self._needed & {*operation.outputs[kept:]}
        ):
            self.add_custom(_Borrowed(operation), operation)
            return
        inputs, given = self._inputs(operation), operation.attributes
        attributes = {_ATTRIBUTES[key]: given[key] for key in given if key in _ATTRIBUTES}
        attributes = {key: value for key, value in attributes.items() if value != []}
        attributes.update(self._further_attributes(operation))
        if operation.type == "FC":
            inputs[0] = self._flatten(operation)
        outputs = [*operation.outputs[:kept], *statistics(operation).values()]
        self.graph.add_node(_TYPES[operation.type], inputs, outputs, operation.name, **attributes)
        self.owners.append(operation.owner)
        self.defined.append(outputs[0])

    def add_custom(self, operator: CustomOperator, operation: Operation) -> None:
        self.graph.add_custom_node(operator, operation.inputs, operation.outputs, operation.name)
        self.owners.append(operation.owner)
        self.defined.extend(operation.outputs)

    def _inputs(self, operation: Operation) -> list[str]:
        inputs = list(operation.inputs[: 1 if operation.type == "Stack" else None])
        for index, (key, dtype) in enumerate(_AS_INPUTS.get(operation.type, {}).items(), 1):
            if not inputs[index] and operation.attributes[key] != []:
                inputs[index] = f"{operation.name}:{key}"
                self.graph.add_constant(inputs[index], np.array(operation.attributes[key], dtype))
        while inputs and not inputs[-1]:
            inputs.pop()
        return inputs

    def _further_attributes(self, operation: Operation) -> dict[str, int]:
        if operation.type == "ConvDepthWise2D":
            return {"group": self._sizes(operation.inputs[1])[0]}
        if operation.type == "BatchNorm2D":
            return {"training_mode": is_training(operation)}
        return {"transB": 1} if operation.type == "FC" else {}

    def _flatten(self, operation: Operation) -> str:
        """An FC takes rows as long as its weights', whatever its input's shape."""
        rows, shape = f"{operation.name}:rows", f"{operation.name}:shape"
        if len(sizes := self._sizes(operation.inputs[1])) == 2:
            self.graph.add_constant(shape, np.array([-1, sizes[1]], np.int64))
            self.graph.add_node("Reshape", [operation.inputs[0], shape], [rows], operation.name)
        else:
            self.graph.add_node("Flatten", operation.inputs[:1], [rows], operation.name)
        self.owners.append(operation.owner)
        return rows


class Placeholder(CustomOperator):
    """A node that is scheduled or planned, but never run. Its outputs are empty."""

    def infer(self, inputs: Sequence[TensorType | None], outputs: int) -> list[TensorType]:
        return [TensorType("float32", (0,))] * outputs

    def forward(self, *inputs: Any) -> Any:
        raise UnsupportedError("it has no kernel")


class _Borrowed(CustomOperator):
    """Runs Aidge's own kernel, on Aidge's own tensors."""

    # Two nodes may read one tensor.
    _lock = threading.Lock()

    def __init__(self, operation: Operation) -> None:
        self._type, self._operator = operation.type, operation.operator

    @property
    def op_type(self) -> str:
        return self._type

    def infer(self, inputs: Sequence[TensorType | None], outputs: int) -> list[TensorType]:
        with self._lock:
            for index, given in enumerate(inputs):
                if given is not None:
                    _tensors.shape(self._input(index), *given)
            if not self._operator.forward_dims(True):
                raise SchedulerError("Aidge cannot tell its outputs' shapes")
            tensors = self._operator.get_outputs()
            return [TensorType(_tensors.dtype_of(one), tuple(one.dims)) for one in tensors]

    def forward(self, *inputs: Any) -> Any:
        with self._lock:
            for index, array in enumerate(inputs):
                if array is not None:
                    _tensors.store(self._input(index), array)
            self._operator.forward_dims(True)
            self._operator.forward()
            return [np.array(tensor) for tensor in self._operator.get_outputs()]

    def _input(self, index: int) -> Any:
        """A meta-operator's parts have no inputs until Aidge has run it."""
        if self._operator.get_input(index) is None:
            self._operator.associate_input(index, _tensors.core().Tensor())
        return self._operator.get_input(index)
