"""Running networks."""

from __future__ import annotations

from collections.abc import Mapping
from ctypes import c_size_t
from dataclasses import dataclass
from typing import Any, NoReturn

from . import _arguments, _dtypes, _library, _tensor_map, _types
from ._context import Context, context_handle
from ._errors import InvalidArgumentError, InvalidTypeError
from ._graph import Graph, Model
from ._tensor import TensorLike


@dataclass(frozen=True)
class ValueInfo:
    """What is known of an input or output before a run. None stands for whatever is not."""

    name: str
    dtype: str | None
    shape: tuple[int | None, ...] | None


@dataclass(frozen=True)
class MemoryPlan:
    """The memory that one run needs."""

    peak_bytes: int
    """The size of the arena that holds the values between the inputs and the outputs."""
    lower_bound_bytes: int
    """The greatest sum of those values that are live at once."""
    workspace_bytes: int
    """The kernels' scratch memory, which is counted in neither."""
    weight_bytes: int
    """The packed weights and other constants, which all runs share."""


@dataclass(frozen=True)
class StepInfo:
    """One step of a run: a node, with any that were fused into it."""

    name: str
    op_type: str
    kernel: str
    flops: int
    seconds: float


class Session:
    """A network made ready to run. Many threads may run it at once.

    `model` is an ONNX file's path or bytes, or a `Graph`. `threads`, `device` and `isa` are as for
    a `Context`; give `context` instead to share threads with other sessions. Each set of input
    shapes needs a plan, and `plan_cache_size` of them are kept, by default 16.
    `winograd_budget_bytes` caps the memory of filters that are transformed for Winograd
    convolution. It is 128 MiB by default, and 0 forbids Winograd.
    """

    inputs: tuple[ValueInfo, ...]
    """The values that each run needs."""
    outputs: tuple[ValueInfo, ...]
    """The values that each run gives."""
    context: Context
    """The device and threads that it runs on."""

    def __init__(
        self,
        model: Model | Graph,
        threads: int | None = None,
        device: str = "cpu",
        *,
        isa: str | None = None,
        context: Context | None = None,
        plan_cache_size: int | None = None,
        winograd_budget_bytes: int | None = None,
        **unknown: NoReturn,
    ) -> None:
        if unknown:
            raise InvalidTypeError(
                f"unknown options {list(unknown)}; "
                "expected threads, device, isa, context, plan_cache_size or winograd_budget_bytes"
            )
        options = _types.SessionOptions()
        if plan_cache_size is not None:
            size = _arguments.integer(plan_cache_size, c_size_t, "plan_cache_size")
            options.plan_cache_size = size
        if winograd_budget_bytes is not None:
            size = _arguments.integer(winograd_budget_bytes, c_size_t, "winograd_budget_bytes")
            options.winograd_budget_bytes = size
        self.context = choose_context(context, threads, device, isa)
        graph = model if isinstance(model, Graph) else Graph.load_onnx(model, context=self.context)
        self._handle = handle = _types.SessionHandle()
        with graph._lock:
            handle.keeps = list(graph._operators)
            _library.session_create(context_handle(self.context), graph._handle, options, handle)
        self.inputs = values_of(handle, _library.session_input_count, _library.session_input_at)
        self.outputs = values_of(handle, _library.session_output_count, _library.session_output_at)
        self._output_names = [output.name for output in self.outputs]

    def run(self, inputs: Mapping[str, TensorLike]) -> dict[str, Any]:
        """Runs the network on named numpy arrays or DLPack tensors.

        The outputs are new numpy arrays, with a `Tensor` in place of each bfloat16 one.
        """
        outputs = _types.TensorMapHandle()
        _library.session_run(self._handle, _tensor_map.from_dict(inputs, "inputs"), outputs)
        return _tensor_map.to_dict(outputs, self._output_names)

    def profile(self, inputs: Mapping[str, TensorLike]) -> list[StepInfo]:
        """Runs the network once, and gives each step's time instead of the outputs."""
        profile = _types.ProfileHandle()
        _library.session_profile(self._handle, _tensor_map.from_dict(inputs, "inputs"), profile)
        count = _library.get_count(_library.profile_step_count, profile)
        return [_step_at(profile, index) for index in range(count)]

    def memory_plan(self) -> MemoryPlan:
        """The plan of the latest run. Before any, every input must have a fixed shape."""
        return memory_plan_of(_library.session_memory_plan, self._handle)


def memory_plan_of(function: _library.Function, *arguments: object) -> MemoryPlan:
    plan = _types.MemoryPlan()
    function(*arguments, plan)
    return MemoryPlan(
        plan.peak_bytes, plan.lower_bound_bytes, plan.workspace_bytes, plan.weight_bytes
    )


def values_of(
    handle: _types.Handle, count: _library.Function, at: _library.Function
) -> tuple[ValueInfo, ...]:
    values, info = [], _types.ValueInfo()
    for index in range(_library.get_count(count, handle)):
        at(handle, index, info)
        sizes = info.shape[: info.rank]
        shape = tuple(None if size == _types.TENON_ANY_SIZE else size for size in sizes)
        dtype = _dtypes.NAMES.get(info.dtype)
        values.append(ValueInfo(info.name.decode(), dtype, shape if info.has_shape else None))
    return tuple(values)


def choose_context(
    context: Context | None, threads: int | None, device: str, isa: str | None
) -> Context:
    if threads is None and device == "cpu" and isa is None:
        return Context.shared() if context is None else context
    if context is not None:
        raise InvalidArgumentError("give either context, or threads, device and isa, not both")
    return Context(threads, device, isa=isa)


def _step_at(profile: _types.ProfileHandle, index: int) -> StepInfo:
    step = _types.StepInfo()
    _library.profile_step_at(profile, index, step)
    return StepInfo(
        step.name.decode(), step.op_type.decode(), step.kernel.decode(), step.flops, step.seconds
    )
