"""Running networks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from . import _arguments, _dtypes, _library, _tensor_map, _types
from ._context import Context, context_handle
from ._errors import InvalidArgumentError
from ._graph import Graph, Model
from ._session_options import SessionOptions, options_struct
from ._statistics import MemoryStatistics, read_statistics
from ._tensor import TensorLike, output_handle

if TYPE_CHECKING:
    from typing_extensions import Unpack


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
    start_seconds: float
    """When it began, from the start of the run."""
    micro_batch: int
    replica: int
    stage: int


@dataclass(frozen=True)
class SessionStatistics:
    """Counts of a session's work."""

    runs: int
    """The runs that have succeeded."""
    plans_made: int
    """It stands still while every run finds its plans in the cache."""
    plans_kept: int
    graphs_captured: int = 0
    graphs_replayed: int = 0


class CancelToken:
    """A switch that any thread can throw to stop the runs that were given it."""

    def __init__(self) -> None:
        self._handle = _types.CancelTokenHandle()
        _library.cancel_token_create(self._handle)

    def cancel(self) -> None:
        """Has those runs, and any given it later, raise `CancelledError` before their next step."""
        _library.cancel_token_cancel(self._handle)

    def reset(self) -> None:
        """Lets later runs go on."""
        _library.cancel_token_reset(self._handle)


class Session:
    """A network made ready to run. Many threads may run it at once.

    `model` is a `Graph`, or what `Graph.load` takes. `threads`, `device` and `isa` are as for
    a `Context`; give `context` instead to share threads with other sessions.

    - `plan_cache_size`: how many sets of input shapes keep their plans, by default 16.
    - `winograd_budget_bytes`: caps the memory of filters that are transformed for Winograd
      convolution. It is 128 MiB by default, and 0 forbids Winograd.
    - `memory_limit_bytes`: a run that needs more raises `OutOfMemoryError`.
    - `buffer_policy`: how its arenas grow and shrink, in place of the context's.
    - `reuse_memory`: values share the arena over time. Turn it off for `intermediates`.
    - `fixed_size`: the first run's shapes are the only ones, and later runs allocate nothing.
    - `collect_shape_ranges`, `shape_ranges_path`: record shapes for `save_shape_ranges`, and
      prepare for those of such a file.
    - `verbose`: log passes, kernels and memory, to standard error if there is no log callback.
    - `micro_batch_size`, `replicas`, `stages`, `micro_batches_in_flight`: split a batch along its
      first axis, and share its rows and its steps among groups of threads.
    - `kernels`: "tuned", or "reference" for plain loops with no packing and no fusion.
    - `disabled_passes`: the names of those of `passes()` to skip.
    - `half_storage`, `half_partial_sums`: hold the weights of convolutions and matrix products as
      float16, and round those layers' running sums to it.
    - `workspace_limit_bytes`, `workspace_proportion`: choose kernels that need no more workspace
      than this many bytes, or than this share of what the fastest need.

    On a GPU, `stages` are further GPUs, and there are these too:

    - `cuda_graphs`: capture runs of steps as CUDA graphs, and queue each with one call.
    - `excluded_operators`: operator types, or names of nodes, that run unfused on the CPU.
    - `device_reserve_bytes`: what the pool of each GPU takes at the start.
    - `allow_tf32`: let convolutions and matrix products round to tf32, and so use tensor cores.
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
        **options: Unpack[SessionOptions],
    ) -> None:
        struct = options_struct(options)
        self.context = choose_context(context, threads, device, isa)
        graph = model if isinstance(model, Graph) else Graph.load(model, context=self.context)
        self._handle = handle = _types.SessionHandle()
        with graph._lock:
            handle.keeps = list(graph._operators)
            _library.session_create(context_handle(self.context), graph._handle, struct, handle)
        self.inputs = values_of(handle, _library.session_input_count, _library.session_input_at)
        self.outputs = values_of(handle, _library.session_output_count, _library.session_output_at)
        self._output_names = [output.name for output in self.outputs]

    def run(
        self,
        inputs: Mapping[str, TensorLike],
        *,
        outputs: Mapping[str, TensorLike] | None = None,
        cancel_token: CancelToken | None = None,
    ) -> dict[str, Any]:
        """Runs the network on named numpy arrays or DLPack tensors.

        The outputs are new numpy arrays, with a `Tensor` in place of each bfloat16 one. Those that
        `outputs` has a contiguous array for are written there, and that array is given back.
        If any input is on a GPU, the new outputs are `Tensor`s there.
        """
        given, made = _tensor_map.from_dict(inputs, "inputs"), _types.TensorMapHandle()
        if outputs is None and cancel_token is None:
            _library.session_run(self._handle, given, made)
            return _tensor_map.to_dict(made, self._output_names)
        outputs = {} if outputs is None else outputs
        options, bound = (
            _types.RunOptions(),
            _tensor_map.from_dict(outputs, "outputs", output_handle),
        )
        options.outputs = bound
        if cancel_token is not None:
            if not isinstance(cancel_token, CancelToken):
                raise _arguments.wrong_type(cancel_token, "cancel_token", "a tenon.CancelToken")
            options.cancel_token = cancel_token._handle
        _library.session_run_with(self._handle, given, options, made)
        results = {**outputs, **_tensor_map.to_dict(made, _tensor_map.names(made))}
        return {name: results[name] for name in self._output_names}

    def allocate_outputs(self, inputs: Mapping[str, TensorLike]) -> dict[str, Any]:
        """Plans for such inputs, and gives arrays for `run` to write to, without running."""
        given = _tensor_map.from_dict(inputs, "inputs")
        return _tensor_map.result(_library.session_allocate_outputs, self._handle, given)

    def intermediates(self, inputs: Mapping[str, TensorLike]) -> dict[str, Any]:
        """Runs the network, and gives every value that it computes. `reuse_memory` must be off.

        That leaves out constants, and values within fused steps.
        """
        given = _tensor_map.from_dict(inputs, "inputs")
        return _tensor_map.result(_library.session_intermediates, self._handle, given)

    def profile(self, inputs: Mapping[str, TensorLike]) -> list[StepInfo]:
        """Runs the network once, and gives each step's time instead of the outputs."""
        profile = _types.ProfileHandle()
        _library.session_profile(self._handle, _tensor_map.from_dict(inputs, "inputs"), profile)
        count = _library.get_count(_library.profile_step_count, profile)
        return [_step_at(profile, index) for index in range(count)]

    def memory_plan(self) -> MemoryPlan:
        """The plan of the latest run. Before any, every input must have a fixed shape."""
        return memory_plan_of(_library.session_memory_plan, self._handle)

    def statistics(self) -> SessionStatistics:
        """Counts its runs and plans."""
        counts = _types.RunStatistics()
        _library.session_run_statistics(self._handle, counts)
        return SessionStatistics(*(getattr(counts, it.name) for it in fields(SessionStatistics)))

    def memory_statistics(self, kind: str = "host") -> MemoryStatistics:
        """Its use of "host", "pinned" or "device" memory: weights, arenas and live outputs."""
        return read_statistics(_library.session_memory_statistics, kind, self._handle)

    def reset_memory_peaks(self) -> None:
        """Lowers the peaks of its statistics to the present levels."""
        _library.session_reset_memory_peaks(self._handle)

    def release_unused_memory(self) -> None:
        """Frees the arenas that no run is using. The weights and the plans stay."""
        _library.session_release_unused_memory(self._handle)

    def save_shape_ranges(self, path: _arguments.PathLike) -> None:
        """Writes the least, commonest and greatest shapes so far, for `shape_ranges_path`."""
        _library.session_save_shape_ranges(self._handle, _arguments.path(path))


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
        step.name.decode(),
        step.op_type.decode(),
        step.kernel.decode(),
        step.flops,
        step.seconds,
        step.start_seconds,
        step.micro_batch,
        step.replica,
        step.stage,
    )
