"""`Runtime`, which runs a model."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ... import _arguments
from ..._errors import InvalidArgumentError
from ..._session import Session, ValueInfo
from ._engine import Engine
from ._option import RuntimeOption
from ._reports import as_assertions, at_least
from ._tensors import FDTensor, TensorInfo, elements, holding, tensor_info


class Runtime:
    """A model made ready to run. Threads may share `infer`; to bind tensors, each needs a clone."""

    @as_assertions()
    def __init__(self, runtime_option: RuntimeOption) -> None:
        self.runtime_option = runtime_option
        self._engine = Engine(runtime_option)
        self._inputs: dict[str, FDTensor] = {}
        self._outputs: dict[str, FDTensor] = {}
        self._results: dict[str, FDTensor] = {}

    @property
    def session(self) -> Session:
        """Tenon's own session, for its profile and statistics."""
        return self._engine.session

    @property
    def shape_ranges_path(self) -> Path | None:
        """The file of `collect_trt_shape`."""
        return self._engine.ranges_path

    def num_inputs(self) -> int:
        """How many inputs the model has."""
        return len(self.session.inputs)

    def num_outputs(self) -> int:
        """How many outputs the model has."""
        return len(self.session.outputs)

    @as_assertions()
    def get_input_info(self, index: int) -> TensorInfo:
        """The name, shape and dtype of the input at a position."""
        return _info_at(self.session.inputs, index)

    @as_assertions()
    def get_output_info(self, index: int) -> TensorInfo:
        """The name, shape and dtype of the output at a position."""
        return _info_at(self.session.outputs, index)

    @as_assertions()
    def infer(self, data: Mapping[str, Any] | list[FDTensor]) -> list[Any]:
        """Gives the outputs in order: arrays for arrays, and `FDTensor`s for those."""
        if isinstance(data, list):
            data = {_checked(tensor).name: tensor for tensor in data}
        given = dict(_arguments.pairs(data, "data"))
        tensors = {name: value for name, value in given.items() if isinstance(value, FDTensor)}
        results = self._engine.run(given | _arrays(tensors))
        return [holding(*result) for result in results.items()] if tensors else [*results.values()]

    @as_assertions()
    def bind_input_tensor(self, name: str, fdtensor: FDTensor) -> None:
        """Has `zero_copy_infer` read that input from the tensor, as it is at each run."""
        self._inputs[_known(name, self.session.inputs)] = _checked(fdtensor)

    @as_assertions()
    def bind_output_tensor(self, name: str, fdtensor: FDTensor) -> None:
        """Has `zero_copy_infer` leave that output in the tensor.

        One that shares an array is written in place, and must have the output's shape and dtype.
        """
        self._outputs[_known(name, self.session.outputs)] = _checked(fdtensor)

    @as_assertions()
    def zero_copy_infer(self) -> None:
        """Runs on the bound tensors."""
        shared = {name: tensor for name, tensor in self._outputs.items() if tensor._is_shared}
        results = self._engine.run(_arrays(self._inputs), _arrays(shared) or None)
        for name, tensor in self._outputs.items():
            tensor._array = results[name]
        self._results = {name: holding(name, array) for name, array in results.items()}

    @as_assertions()
    def get_output_tensor(self, name: str) -> FDTensor:
        """An output of the latest `zero_copy_infer`."""
        if _known(name, self.session.outputs) not in self._results:
            raise InvalidArgumentError(
                f"output {name!r} has no value until zero_copy_infer has run"
            )
        return self._results[name]

    def clone(self) -> Runtime:
        """A runtime with no tensors bound, which shares this one's weights and plans."""
        clone = copy.copy(self)
        clone._inputs, clone._outputs, clone._results = {}, {}, {}
        return clone


def _info_at(values: Sequence[ValueInfo], index: int) -> TensorInfo:
    if at_least(0, index, "index") >= len(values):
        raise InvalidArgumentError(f"index is {index}; expected less than {len(values)}")
    return tensor_info(values[index])


def _known(name: str, values: Sequence[ValueInfo]) -> str:
    names = [value.name for value in values]
    if name not in names:
        raise InvalidArgumentError(f"name is {name!r}; expected one of {names}")
    return name


def _checked(tensor: object) -> FDTensor:
    if not isinstance(tensor, FDTensor):
        raise _arguments.wrong_type(tensor, "a tensor", "an FDTensor")
    return tensor


def _arrays(tensors: Mapping[str, FDTensor]) -> dict[str, Any]:
    return {name: elements(tensor, name) for name, tensor in tensors.items()}
