"""Scheduling, planning and differentiating networks."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from ctypes import c_size_t, c_uint64
from typing import Any, NoReturn

import numpy as np

from . import _arguments, _custom, _dtypes, _library, _tensor_map, _types
from ._context import Context, context_handle
from ._errors import InvalidArgumentError, InvalidTypeError
from ._graph import Graph, Model
from ._schedule import Allocation, Entry, PlannedStep, Timing, records
from ._session import MemoryPlan, ValueInfo, choose_context, memory_plan_of, values_of
from ._tensor import TensorLike, may_move, optional_tensor_handle, placeholder

_ORDERS = {
    "low_memory": _types.TENON_ORDER_LOW_MEMORY,
    "earliest": _types.TENON_ORDER_EARLIEST,
    "latest": _types.TENON_ORDER_LATEST,
}
_DIAGRAMS = {
    "svg": _types.TENON_DIAGRAM_SVG,
    "gantt": _types.TENON_DIAGRAM_GANTT,
    "static_gantt": _types.TENON_DIAGRAM_STATIC_GANTT,
    "chrome_trace": _types.TENON_DIAGRAM_CHROME_TRACE,
}


class Scheduler:
    """Schedules, plans, runs and differentiates one network. Threads take turns at it.

    `model`, `threads`, `device`, `isa`, `context` and `winograd_budget_bytes` are as for a
    `Session`. The other options are:

    - `order`: "low_memory", or by each node's "earliest" or "latest" slot.
    - `parallel`: independent branches run side by side, which takes a larger arena.
    - `fuse`: one kernel may do the work of several nodes.
    - `reuse_memory`: values share the arena's memory over time.
    - `wrap_around`: an output may overwrite the part of its input that is used up.
    - `plan_weights`: weights and inputs are copied into the arena while they are needed.
    - `poison`: the arena's dead bytes are filled with NaN.
    - `timing`: each kernel call is timed, for `timings`.
    - `training`: there is a `backward`. It starts from the outputs named in `losses`, by default
      the first, and gives the gradients of the values in `variables`, by default all weights.
    - `seed`: for dropout.
    """

    inputs: tuple[ValueInfo, ...]
    """The values that each forward needs."""
    outputs: tuple[ValueInfo, ...]
    """The values that each forward gives."""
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
        order: str = "low_memory",
        parallel: bool = False,
        fuse: bool = True,
        reuse_memory: bool = True,
        wrap_around: bool = False,
        plan_weights: bool = False,
        poison: bool = False,
        timing: bool = False,
        training: bool = False,
        losses: Sequence[str] = (),
        variables: Sequence[str] = (),
        seed: int = 0,
        winograd_budget_bytes: int | None = None,
        allow_tf32: bool = False,
        **unknown: NoReturn,
    ) -> None:
        if unknown:
            raise InvalidTypeError(f"unknown options {list(unknown)}; see help(tenon.Scheduler)")
        options = _types.SchedulerOptions()
        options.order = _arguments.choice(order, _ORDERS, "order")
        options.parallel, options.fuse = bool(parallel), bool(fuse)
        options.reuse_memory, options.wrap_around = bool(reuse_memory), bool(wrap_around)
        options.plan_weights, options.poison = bool(plan_weights), bool(poison)
        options.timing, options.training = bool(timing), bool(training)
        options.allow_tf32 = bool(allow_tf32)
        options.losses = names = _arguments.texts(losses, "losses")
        options.loss_count = len(names)
        options.variables = names = _arguments.texts(variables, "variables")
        options.variable_count = len(names)
        options.seed = _arguments.integer(seed, c_uint64, "seed")
        if winograd_budget_bytes is not None:
            size = _arguments.integer(winograd_budget_bytes, c_size_t, "winograd_budget_bytes")
            options.winograd_budget_bytes = size
        self.context = choose_context(context, threads, device, isa)
        graph = model if isinstance(model, Graph) else Graph.load(model, context=self.context)
        self._create(graph, options)

    def _create(self, graph: Graph, options: _types.SchedulerOptions) -> None:
        self._handle = handle = _types.SchedulerHandle()
        self._lock = _Lock()
        with graph._lock:
            handle.keeps = {"operators": list(graph._operators)}
            _library.scheduler_create(context_handle(self.context), graph._handle, options, handle)
        self.inputs = values_of(handle, _library.scheduler_input_count, _library.scheduler_input_at)
        self.outputs = values_of(
            handle, _library.scheduler_output_count, _library.scheduler_output_at
        )

    def generate(self) -> None:
        """Appends a step to the static schedule. A step runs the whole graph once, with its loops.

        It needs no shapes, but takes account of them if they are fixed or a plan has been made.
        """
        with self._lock:
            _library.scheduler_generate(self._handle)

    def reset(self) -> None:
        """Drops all steps, shapes, plans and timings, and starts the random numbers again."""
        with self._lock:
            _library.scheduler_reset(self._handle)

    @property
    def steps(self) -> int:
        """How many steps have been generated. Planning or running generates one if need be."""
        with self._lock:
            return _library.get_count(_library.scheduler_step_count, self._handle)

    def entries(self, step: int = 0) -> list[Entry]:
        """A step's inputs, constants and runs of nodes, in order."""
        with self._lock:
            return records(Entry, self._handle, _arguments.integer(step, c_size_t, "step"))

    def plan(
        self,
        inputs: Mapping[str, TensorLike | Sequence[int]] | None = None,
        *,
        keep_shapes: bool = False,
        inference: bool = False,
    ) -> MemoryPlan:
        """Makes the plan that `forward` would, given a shape or a tensor for each open input."""
        pairs = _arguments.pairs({} if inputs is None else inputs, "inputs")
        tensors = {name: self._stand_in(name, given) for name, given in pairs}
        given, options = _tensor_map.from_dict(tensors, "inputs"), _options(keep_shapes, inference)
        with self._lock:
            return memory_plan_of(_library.scheduler_plan, self._handle, given, options)

    def memory_plan(self) -> MemoryPlan:
        """The memory of the plan that was last made or run."""
        with self._lock:
            return memory_plan_of(_library.scheduler_memory_plan, self._handle)

    def planned_steps(self) -> list[PlannedStep]:
        """The kernel calls of that plan, in order."""
        with self._lock:
            return records(PlannedStep, self._handle)

    def allocations(self) -> list[Allocation]:
        """Where that plan has each value in its arena."""
        with self._lock:
            return records(Allocation, self._handle)

    def timings(self) -> list[Timing]:
        """With `timing`, those of the last forward and its backward, in the order they ended."""
        with self._lock:
            return records(Timing, self._handle)

    def set_arena(self, arena: TensorLike | None) -> None:
        """Has runs use your memory as their arena, or with None, the scheduler's own again.

        It must start at a multiple of 64 bytes, as a `Tensor.zeros` does, and hold the plan's peak.
        """
        memory = optional_tensor_handle(arena, "the arena")
        if may_move(arena):
            raise InvalidArgumentError(
                "the arena is a torch tensor, whose memory may move; expected one in shared memory"
            )
        with self._lock:
            _library.scheduler_set_arena(self._handle, memory)
            self._handle.keeps["arena"] = memory

    def forward(
        self,
        inputs: Mapping[str, TensorLike],
        *,
        keep_shapes: bool = False,
        inference: bool = False,
    ) -> dict[str, Any]:
        """Computes the outputs. In training, change neither them nor the inputs before `backward`.

        `keep_shapes` refuses other shapes than the last, rather than planning anew. `inference`
        runs with no dropout and with stored statistics, and keeps nothing for `backward`.
        """
        given, outputs = _tensor_map.from_dict(inputs, "inputs"), _types.TensorMapHandle()
        options = _options(keep_shapes, inference)
        with self._lock:
            # Backward reads the inputs of the last forward that succeeded, and an interrupt may
            # come just after that. So the older ones are let go only when these are safe.
            kept = self._handle.keeps.setdefault("inputs", [])
            kept.append(given)
            try:
                _library.scheduler_forward(self._handle, given, options, outputs)
            finally:
                kept[:] = [given] if outputs.value else kept[:-1]
        return _tensor_map.to_dict(outputs, [output.name for output in self.outputs])

    def backward(self, loss_gradients: Mapping[str, TensorLike] | None = None) -> dict[str, Any]:
        """Gives the variables' gradients for the last forward, which it uses up.

        `loss_gradients` may leave out a loss of one element, whose gradient is then 1.
        """
        seeds = _seeds(loss_gradients)
        with self._lock:
            return _tensor_map.result(_library.scheduler_backward, self._handle, seeds)

    def backward_into(
        self, loss_gradients: Mapping[str, TensorLike] | None, gradients: Mapping[str, TensorLike]
    ) -> None:
        """The same, but it writes gradients into those of your tensors that have their names."""
        seeds, targets = _seeds(loss_gradients), _tensor_map.from_dict(gradients, "gradients")
        for (name, target), handle in zip(gradients.items(), targets.keeps):
            # An array that a tensor cannot describe has been copied, and the copy would be lost.
            is_numpy = isinstance(target, (np.ndarray, np.generic)) and target.size > 0
            if is_numpy and not np.may_share_memory(target, handle.keeps):
                raise InvalidArgumentError(f"the gradient of {name!r} cannot be written in place")
        with self._lock:
            _library.scheduler_backward_into(self._handle, seeds, targets)

    def weights(self) -> dict[str, Any]:
        """In training, a read-only snapshot of the weights, running statistics included."""
        with self._lock:
            return _tensor_map.result(_library.scheduler_weights, self._handle)

    def load_weights(self, weights: Mapping[str, TensorLike]) -> None:
        """In training, replaces some weights by copies of the tensors of their names."""
        given = _tensor_map.from_dict(weights, "weights")
        with self._lock:
            _library.scheduler_load_weights(self._handle, given)

    def save_diagram(self, diagram: str, path: _arguments.PathLike) -> None:
        """Draws one of these into a file:

        - "svg": the latest plan's memory map, above its kernel calls in order.
        - "static_gantt": a Mermaid chart of each entry's earliest and latest slot.
        - "gantt" or "chrome_trace": the timings, for Mermaid or for Chrome. They need `timing`.
        """
        code, c_path = _arguments.choice(diagram, _DIAGRAMS, "diagram"), _arguments.path(path)
        with self._lock:
            _library.scheduler_save_diagram(self._handle, code, c_path)

    def _stand_in(self, name: str, given: Any) -> Any:
        """For a shape, a tensor that has it and takes no memory."""
        if not isinstance(given, (tuple, list)):
            return given
        sizes = _arguments.int64s(given, f"the shape of {name!r}")
        dtype = next((value.dtype for value in self.inputs if value.name == name), "float32")
        return placeholder(_dtypes.code_of(dtype, f"input {name!r}"), sizes)


class _Lock:
    """Refuses an operator's call of the scheduler that is running it, which would never return."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=not _custom.is_in_callback()):
            raise InvalidArgumentError("an operator cannot use a scheduler that is running")

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def _options(keep_shapes: bool, inference: bool) -> _types.ForwardOptions:
    options = _types.ForwardOptions()
    options.keep_shapes, options.inference = bool(keep_shapes), bool(inference)
    return options


def _seeds(given: Mapping[str, TensorLike] | None) -> _types.TensorMapHandle | None:
    return None if given is None else _tensor_map.from_dict(given, "loss_gradients")
