"""ONNX's backend interface. Unlike the rest of the package, it needs the `onnx` package.

outputs = tenon.onnx_backend.prepare(model, "CPU").run(inputs)
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from ctypes import memmove
from typing import Any

import numpy as np

from . import _arguments
from ._context import Context
from ._errors import Error, InvalidArgumentError, UnsupportedError
from ._session import Session
from ._tensor import Tensor
from .compat._frameworks import MissingModuleError

try:
    import onnx
except ModuleNotFoundError as error:
    if error.name != "onnx":
        raise
    missing = MissingModuleError("onnx is not installed; run: pip install onnx")
    missing.name = error.name
    raise missing from None
from onnx import helper, numpy_helper
from onnx.backend import base

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    """A model made ready to run."""

    session: Session
    """The session that runs it."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._outputs = base.namedtupledict("Outputs", [output.name for output in session.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Runs on a dict of inputs, a list of them in the model's order, or a lone array.

        The outputs are numpy arrays, in a tuple that their names index too.
        """
        if kwargs:
            raise InvalidArgumentError(f"unknown options {list(kwargs)}; a run takes none")
        named = _named([value.name for value in self.session.inputs], inputs)
        outputs = self.session.run(named).values()
        return self._outputs(*map(_to_numpy, outputs))


class Backend(base.Backend):
    """The module's functions, as the class that ONNX describes."""

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether Tenon has the device, and all that the model is seen to need before a run."""
        if not cls.supports_device(device):
            return False
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Takes a model, or its path or bytes. The keywords are those of `tenon.Session`."""
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return BackendRep(Session(source, device=_device_name(device), **kwargs))

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        """Prepares a model and runs it once."""
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, as the keyword `opset_version` or else the newest operator set defines it.

        Tenon infers what `outputs_info` would tell it.
        """
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        names = [name for name in node.input if name]
        arrays = {name: np.asarray(value) for name, value in _named(names, inputs).items()}
        graph = helper.make_graph(
            [node],
            "node",
            [_describe(name, array) for name, array in arrays.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        return cls.run_model(model, arrays, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether a device, such as "CPU" or "CUDA:1", can run models here."""
        try:
            Context(1, _device_name(device))
        except Error:
            return False
        return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device


def _device_name(device: object) -> str:
    if not isinstance(device, str):
        raise _arguments.wrong_type(device, "device", "a string")
    return device.lower()


def _named(names: Sequence[str], inputs: Any) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        values = inputs if isinstance(inputs, (list, tuple)) else [inputs]
        if len(values) != len(names):
            raise InvalidArgumentError(f"{len(values)} inputs are given; expected {list(names)}")
        inputs = dict(zip(names, values))
    return {
        name: numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
        for name, value in inputs.items()
    }


def _describe(name: str, array: np.ndarray[Any, Any]) -> onnx.ValueInfoProto:
    try:
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    except (KeyError, ValueError):
        raise UnsupportedError(
            f"input {name!r} has dtype {array.dtype}, which ONNX lacks"
        ) from None
    return helper.make_tensor_value_info(name, dtype, array.shape)


def _to_numpy(output: Any) -> Any:
    """Brings a GPU's tensor to the host, and gives bfloat16 the dtype that onnx uses for it."""
    if not isinstance(output, Tensor):
        return output
    on_host = output.to("cpu")
    if output.dtype != "bfloat16":
        return on_host.numpy()
    array = np.empty(output.shape, helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))
    if array.size:
        memmove(array.ctypes.data, on_host.address, array.nbytes)
    return array
