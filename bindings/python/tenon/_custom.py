"""Operators written in Python."""

from __future__ import annotations

import abc
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

import numpy as np

from . import _arguments, _dtypes, _errors, _library, _types
from ._errors import InvalidArgumentError, UnsupportedError
from ._tensor import array_or_tensor, array_result

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


class TensorType(NamedTuple):
    """A value's dtype and shape."""

    dtype: str
    shape: tuple[int, ...]


class CustomOperator(abc.ABC):
    """The base of your own operators, for `Graph.add_custom_node`.

    Its methods get copies, as numpy arrays, with None for an input that the node leaves out. They
    return one result, or a tuple or list of them. Any threads may call them, several at once, and a
    node that no output depends on does not run.
    """

    @property
    def op_type(self) -> str:
        """What messages and diagrams call it: by default, the name of its class."""
        return type(self).__name__

    def infer(
        self, inputs: Sequence[TensorType | None], outputs: int
    ) -> Sequence[tuple[DTypeLike, Sequence[int]]]:
        """Lists the dtype and shape of that many outputs. By default they are the first input's."""
        if not inputs or inputs[0] is None:
            raise InvalidArgumentError("an operator with no first input must define infer")
        return [inputs[0]] * outputs

    @abc.abstractmethod
    def forward(self, *inputs: Any) -> Any:
        """Computes the outputs."""

    def backward(
        self, inputs: Sequence[Any], outputs: Sequence[Any], output_gradients: Sequence[Any]
    ) -> Any:
        """Computes a gradient for each input, where None stands for zeros. It is optional."""
        raise UnsupportedError(f"{self.op_type} has no gradient")


class _Thread(threading.local):
    callbacks = 0
    """How many callbacks the thread is inside."""


_thread = _Thread()


def is_in_callback() -> bool:
    return _thread.callbacks > 0


def callbacks_of(operator: CustomOperator) -> _types.CustomOperator:
    """Whatever may call the operator in the library must keep this struct."""
    callbacks = _types.CustomOperator()
    callbacks.infer = _callback(_infer, operator)
    callbacks.forward = _callback(_forward, operator)
    if getattr(operator.backward, "__func__", None) is not CustomOperator.backward:
        callbacks.backward = _callback(_backward, operator)
    return callbacks


def _callback(method: Callable[[CustomOperator, int], None], operator: CustomOperator) -> Any:
    def guarded(_user_data: object, call: int) -> int:
        _thread.callbacks += 1
        try:
            method(operator, call)
        except BaseException as error:
            _library.set_last_error(_errors.hold(error).encode())
            return _types.TENON_CALLBACK_ERROR
        finally:
            _thread.callbacks -= 1
        return 0

    return _types.OperatorFn(guarded)


def _infer(operator: CustomOperator, call: int) -> None:
    inputs = [_type_of(info) for info in _describe(call, _types.TENON_ROLE_INPUT)]
    count = _library.get_count(_library.call_count, call, _types.TENON_ROLE_OUTPUT)
    outputs = _arguments.items(operator.infer(inputs, count), "the result")
    _ensure_count(outputs, count)
    for index, (dtype, shape) in enumerate(outputs):
        code, sizes = _dtypes.code_of(dtype, f"output {index}"), _arguments.int64s(shape, "shape")
        _library.call_set_output(call, index, code, sizes, len(sizes))


def _forward(operator: CustomOperator, call: int) -> None:
    results = _listed(operator.forward(*_read(call, _types.TENON_ROLE_INPUT)))
    if any(result is None for result in results):
        raise InvalidArgumentError("it returned None; expected an array for each output")
    _write(call, _types.TENON_ROLE_OUTPUT, results)


def _backward(operator: CustomOperator, call: int) -> None:
    roles = _types.TENON_ROLE_INPUT, _types.TENON_ROLE_OUTPUT, _types.TENON_ROLE_OUTPUT_GRADIENT
    results = operator.backward(*(_read(call, role) for role in roles))
    _write(call, _types.TENON_ROLE_INPUT_GRADIENT, _listed(results))


def _listed(results: Any) -> list[ArrayLike | None]:
    return list(results) if isinstance(results, (tuple, list)) else [results]


def _ensure_count(results: Sequence[object], count: int) -> None:
    if len(results) != count:
        raise InvalidArgumentError(f"it returned {len(results)} results; expected {count}")


def _describe(call: int, role: int) -> list[_types.TensorInfo | None]:
    described = []
    for index in range(_library.get_count(_library.call_count, call, role)):
        info = _types.TensorInfo()
        _library.call_describe(call, role, index, info)
        described.append(info if info.dtype in _dtypes.NAMES else None)
    return described


def _type_of(info: _types.TensorInfo | None) -> TensorType | None:
    if info is None:
        return None
    return TensorType(_dtypes.NAMES[info.dtype], tuple(info.shape[: info.rank]))


def _borrow(info: _types.TensorInfo) -> _types.TensorHandle:
    handle = _types.TensorHandle()
    _library.tensor_wrap(info, None, None, handle)
    return handle


def _read(call: int, role: int) -> list[Any]:
    """Copies, since a view that the operator or a traceback kept would outlive its memory."""
    return [
        None if info is None else array_result(_library.tensor_copy, None, _borrow(info))
        for info in _describe(call, role)
    ]


def _write(call: int, role: int, results: Sequence[ArrayLike | None]) -> None:
    places = _describe(call, role)
    _ensure_count(results, len(places))
    for index, (info, result) in enumerate(zip(places, results)):
        if info is None:
            continue
        shape, dtype = tuple(info.shape[: info.rank]), np.dtype(_dtypes.NAMES[info.dtype])
        array = np.zeros(shape, dtype) if result is None else np.asarray(result)
        if array.shape != shape or not np.can_cast(array.dtype, dtype, "same_kind"):
            raise InvalidArgumentError(
                f"result {index} is {array.dtype} {list(array.shape)}; "
                f"expected {dtype} {list(shape)}"
            )
        array_or_tensor(_borrow(info))[...] = array
