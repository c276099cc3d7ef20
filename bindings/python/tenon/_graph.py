"""Networks, read from files or built by hand."""

from __future__ import annotations

import contextlib
import numbers
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from ctypes import c_int64
from typing import TYPE_CHECKING, Union

from . import _arguments, _dtypes, _library, _tensor_map
from ._context import Context, context_handle
from ._custom import CustomOperator, callbacks_of
from ._tensor import TensorLike, lasting_handle
from ._types import TENON_ANY_SIZE, GraphHandle, NodeHandle

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Model = Union[str, "os.PathLike[str]", "os.PathLike[bytes]", bytes, bytearray, memoryview]
Attribute = Union[int, float, str, Sequence[int], Sequence[float], TensorLike, "Graph"]

_BYTES = (bytes, bytearray, memoryview)


class Graph:
    """A network: nodes joined by the names of their values, which may be added in any order.

    Its nodes mean what version `opset` of ONNX's operator set says. Their connections, attributes
    and shapes are checked when a session is made.
    """

    def __init__(self, opset: int = 17) -> None:
        handle = GraphHandle()
        _library.graph_create(_arguments.integer(opset, c_int64, "opset"), handle)
        self._adopt(handle)

    @classmethod
    def load(cls, model: Model, *, context: Context | None = None) -> Graph:
        """Loads a Paddle model from a folder or a `.pdmodel` or `.json` file, and else ONNX."""
        if isinstance(model, _BYTES):
            return cls.load_onnx(model, context=context)
        return cls._loaded(_library.graph_load, context, _path(model, "the model"))

    @classmethod
    def load_onnx(cls, model: Model, *, context: Context | None = None) -> Graph:
        """Loads a model from a path or from its bytes.

        A file stays mapped, and must not be changed in place, while the graph lives.
        """
        if isinstance(model, _BYTES):
            return cls._loaded(_library.graph_load_onnx_bytes, context, *_sized(model))
        return cls._loaded(_library.graph_load_onnx, context, _path(model, "the model"))

    @classmethod
    def load_paddle(
        cls, model: Model, parameters: Model | None = None, *, context: Context | None = None
    ) -> Graph:
        """Loads a Paddle inference model from its two files' paths, or from their bytes.

        `model` is a `.pdmodel` or `.json` file, or a folder that holds just one. By default
        `parameters` is the `.pdiparams` file of its name. That stays mapped, and must not be
        changed in place, while the graph lives.
        """
        if parameters is not None and isinstance(parameters, _BYTES) != isinstance(model, _BYTES):
            raise _arguments.wrong_type(
                parameters, "parameters", "a path or bytes, as the model is"
            )
        if isinstance(model, _BYTES):
            weights = _sized(parameters if isinstance(parameters, _BYTES) else b"")
            return cls._loaded(_library.graph_load_paddle_bytes, context, *_sized(model), *weights)
        named = None if parameters is None else _path(parameters, "parameters")
        return cls._loaded(_library.graph_load_paddle, context, _path(model, "the model"), named)

    @property
    def metadata(self) -> dict[str, str]:
        """What the model's file says about itself, such as a text recogniser's alphabet."""
        count, at = _library.graph_metadata_count, _library.graph_metadata_at
        with self._lock:
            return _library.get_pairs(count, at, self._handle)

    def add_input(self, name: str, dtype: DTypeLike, shape: Sequence[int | None]) -> None:
        """Declares a value that each run supplies. A size of None may change from run to run."""
        c_name, code = _arguments.text(name, "name"), _dtypes.code_of(dtype, f"input {name!r}")
        sizes = [TENON_ANY_SIZE if s is None else s for s in _arguments.items(shape, "shape")]
        c_shape = _arguments.int64s(sizes, "shape")
        with self._editing():
            _library.graph_add_input(self._handle, c_name, code, c_shape, len(c_shape))

    def add_constant(self, name: str, tensor: TensorLike) -> None:
        """Defines a value such as a layer's weights. The graph shares the tensor's memory.

        A torch tensor that is not in shared memory is copied, since torch may move it.
        """
        c_name, handle = _arguments.text(name, "name"), lasting_handle(tensor, f"constant {name!r}")
        with self._editing():
            _library.graph_add_constant(self._handle, c_name, handle)
            self._handle.keeps[name] = handle

    def add_node(
        self,
        op_type: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        name: str = "",
        **attributes: Attribute,
    ) -> None:
        """Adds a node, as in `add_node("Conv", ["x", "w"], ["y"], strides=[2, 2])`.

        An attribute's Python type decides its ONNX type, so write a float as 1.0. "" leaves an
        optional input or output out.
        """
        node = _new_node(op_type, inputs, outputs, name)
        for key, value in attributes.items():
            _set_attribute(node, key, value)
        with self._editing():
            _library.graph_add_node(self._handle, node)
            self._handle.keeps.update((id(tensor), tensor) for tensor in node.keeps)
            for body in attributes.values():
                self._operators.extend(body._operators if isinstance(body, Graph) else ())

    def add_custom_node(
        self,
        operator: CustomOperator,
        inputs: Sequence[str],
        outputs: Sequence[str],
        name: str = "",
    ) -> None:
        """Adds a node that runs an operator of your own."""
        if not isinstance(operator, CustomOperator):
            raise _arguments.wrong_type(operator, "operator", "a tenon.CustomOperator")
        node, callbacks = _new_node(operator.op_type, inputs, outputs, name), callbacks_of(operator)
        _library.node_set_custom_operator(node, callbacks)
        with self._editing():
            self._operators.append(callbacks)
            _library.graph_add_node(self._handle, node)

    def add_output(self, name: str) -> None:
        """Marks a value as a result of each run."""
        with self._editing():
            _library.graph_add_output(self._handle, _arguments.text(name, "name"))

    def replace_constants(self, tensors: Mapping[str, TensorLike]) -> None:
        """Puts tensors, such as trained weights, in the place of the constants of their names.

        Each must have its constant's dtype and shape. They are shared as by `add_constant`.
        """
        given = _tensor_map.from_dict(tensors, "tensors", lasting_handle)
        with self._editing():
            _library.graph_replace_constants(self._handle, given)
            self._handle.keeps.update(zip(tensors, given.keeps))

    @classmethod
    def _loaded(cls, load: _library.Function, context: Context | None, *source: object) -> Graph:
        handle = GraphHandle()
        load(context_handle(context), *source, handle)
        graph = cls.__new__(cls)
        graph._adopt(handle)
        return graph

    @contextlib.contextmanager
    def _editing(self) -> Iterator[None]:
        with self._lock:
            yield
            self._edits += 1

    def _adopt(self, handle: GraphHandle) -> None:
        handle.keeps = {}
        self._handle = handle
        self._edits = 0
        self._operators: list[object] = []
        # The library's graph must not change while another thread is making a session of it.
        self._lock = threading.Lock()


def _path(file: object, what: str) -> bytes:
    if not isinstance(file, (str, os.PathLike)):
        raise _arguments.wrong_type(file, what, "a path, or a file's bytes")
    return _arguments.path(file)


def _sized(file: bytes | bytearray | memoryview) -> tuple[bytes, int]:
    contents = bytes(file)
    return contents, len(contents)


def _new_node(op_type: str, inputs: Sequence[str], outputs: Sequence[str], name: str) -> NodeHandle:
    node = NodeHandle()
    node.keeps = []
    _library.node_create(_arguments.text(op_type, "op_type"), _arguments.text(name, "name"), node)
    reads, defines = _arguments.texts(inputs, "inputs"), _arguments.texts(outputs, "outputs")
    _library.node_set_inputs(node, reads, len(reads))
    _library.node_set_outputs(node, defines, len(defines))
    return node


def _set_attribute(node: NodeHandle, key: str, value: object) -> None:
    name, what = _arguments.text(key, "an attribute's name"), f"attribute {key}"
    if isinstance(value, numbers.Integral):
        _library.node_set_int(node, name, _arguments.integer(value, c_int64, what))
    elif isinstance(value, numbers.Real):
        _library.node_set_float(node, name, _arguments.real(value, what))
    elif isinstance(value, str):
        _library.node_set_string(node, name, _arguments.text(value, what))
    elif isinstance(value, Graph):
        with value._lock:
            node.keeps.extend(value._handle.keeps.values())
            _library.node_set_graph(node, name, value._handle)
    elif hasattr(value, "__dlpack__"):
        node.keeps.append(lasting_handle(value, what))
        _library.node_set_tensor(node, name, node.keeps[-1])
    elif not isinstance(value, Sequence):
        raise _arguments.wrong_type(value, what, "a number, a str, a list, a tensor or a Graph")
    elif all(isinstance(item, numbers.Integral) for item in value):
        _library.node_set_ints(node, name, _arguments.int64s(value, what), len(value))
    elif all(isinstance(item, str) for item in value):
        _library.node_set_strings(node, name, _arguments.texts(value, what), len(value))
    else:
        _library.node_set_floats(node, name, _arguments.floats(value, what), len(value))
