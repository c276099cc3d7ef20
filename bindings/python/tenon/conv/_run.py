"""One run of a plan. Every step here is paid for by each call, so there are few."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict, Union

import numpy as np

from .. import _arguments, _dtypes, _library, _types
from .._context import Context
from .._errors import InvalidArgumentError
from .._tensor import Tensor, TensorLike, tensor_result
from ._names import ACTIVATIONS
from ._problem import Shape, refuse_unknown
from ._views import borrow, borrow_in_place, new_array

Activation = Union[str, Sequence[Union[str, float]], None]

_DEFAULT_ARGUMENTS = bytes(_types.ConvArguments())
_UINT8 = _dtypes.code_of("uint8", "workspace")


class Epilogue(TypedDict, total=False):
    """The keywords that say what becomes of the sums."""

    alpha: float
    beta: float | None
    c: TensorLike | None
    bias: TensorLike | None
    scales: TensorLike | None
    activation: Activation


class Result(NamedTuple):
    """What D is like."""

    shape: Shape
    dtype: int
    is_on_gpu: bool


def arguments_for(a: Tensor) -> _types.ConvArguments:
    arguments = _types.ConvArguments.from_buffer_copy(_DEFAULT_ARGUMENTS)
    arguments.a = a._handle
    return arguments


def set_epilogue(arguments: _types.ConvArguments, epilogue: Any) -> None:
    """Fills in what `Epilogue` has. The struct then holds the tensors that it points to."""
    arguments.tensors = tensors = []
    for name, value in epilogue.items():
        if name in ("bias", "c", "scales"):
            if value is not None:
                tensors.append(tensor := borrow(value, name))
                setattr(arguments, name, tensor._handle)
        elif name == "activation":
            _set_activation(arguments, value)
        elif name == "alpha":
            arguments.alpha = _arguments.real(value, name)
        elif name != "beta":
            refuse_unknown([name], [*Epilogue.__annotations__, "out", "workspace"])
    if (beta := epilogue.get("beta")) is not None:
        arguments.beta = _arguments.real(beta, "beta")
    elif epilogue.get("c") is not None:
        arguments.beta = 1


def run(plan: _types.ConvPlanHandle, arguments: _types.ConvArguments) -> Tensor:
    return tensor_result(_library.conv_plan_run, plan, arguments)


def run_in_workspace(
    plan: _types.ConvPlanHandle,
    arguments: _types.ConvArguments,
    d: Tensor,
    workspace: object,
    context: Context,
) -> None:
    scratch = borrow_in_place(workspace, "workspace")
    info, shape = scratch._info, scratch._shape
    is_bytes = info.dtype == _UINT8 and len(shape) == 1 and (info.strides[0] == 1 or shape[0] < 2)
    if not is_bytes or info.read_only:
        raise InvalidArgumentError(
            f"workspace is {'read-only ' if info.read_only else ''}{scratch.dtype} {list(shape)} "
            f"with strides {list(scratch.strides)}; expected a writable row of uint8, without gaps"
        )
    # C sees only an address, so it can neither tell its device nor order other uses of it.
    if scratch.__dlpack_device__() != d.__dlpack_device__():
        raise InvalidArgumentError(f"workspace is on {scratch.device}; expected {d.device}")
    stream = None if info.device_type == _types.TENON_DEVICE_CPU else context.cuda_stream
    if stream:
        scratch.hand_to_stream(stream)
    _library.conv_plan_run_into(plan, arguments, info.data, shape[0], d._handle)
    if stream:
        scratch.wait_for_stream(stream)


def new_result(result: Result, a: object) -> tuple[Any, Tensor]:
    """A numpy array and its view. For bfloat16 it is a `Tensor`, unless `a` is ml_dtypes' array."""
    dtype = _dtypes.NUMPY.get(result.dtype)
    if dtype is not None:
        return new_array(result.shape, dtype)
    if isinstance(a, np.ndarray) and _dtypes.code_of_numpy(a.dtype) == result.dtype:
        return new_array(result.shape, a.dtype)
    tensor = Tensor.zeros(result.shape, _dtypes.NAMES[result.dtype])
    return tensor, tensor


def _set_activation(arguments: _types.ConvArguments, activation: object) -> None:
    if isinstance(activation, str):
        arguments.activation = ACTIVATIONS.code(activation, "activation")
    elif activation is not None:
        parts = _arguments.items(activation, "activation")
        if not 1 <= len(parts) <= 3:
            raise InvalidArgumentError(
                f"activation is {activation!r}; expected a name and at most two numbers"
            )
        arguments.activation = ACTIVATIONS.code(parts[0], "activation")
        for field, value in zip(("activation_p", "activation_q"), parts[1:]):
            if value is not None:
                setattr(arguments, field, _arguments.real(value, "a parameter of activation"))
