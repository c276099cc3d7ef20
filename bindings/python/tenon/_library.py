"""Loads the library and declares its functions, without their prefix.

A function that returns a status raises instead. A test holds the declarations to tenon.h.
"""

from __future__ import annotations

import ctypes
from ctypes import POINTER as Ptr
from ctypes import (
    c_bool,
    c_char_p,
    c_double,
    c_float,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from typing import Any, Callable

from . import _errors, _paths, _types
from ._types import (
    ContextHandle,
    ContextInfo,
    ContextOptions,
    ConvArguments,
    ConvOptions,
    ConvPlanHandle,
    ConvPlanInfo,
    ConvProblem,
    ConvWeightsHandle,
    CsrBuildOptions,
    CsrHandle,
    CsrInfo,
    CsrOptions,
    GraphHandle,
    LogFn,
    MemoryPlan,
    NodeHandle,
    ProfileHandle,
    SessionHandle,
    SessionOptions,
    StepInfo,
    TensorHandle,
    TensorInfo,
    TensorMapHandle,
    ValueInfo,
)

Function = Callable[..., Any]

_ERRORS: dict[int, type[_errors.Error]] = {
    _types.TENON_INVALID_ARGUMENT: _errors.InvalidArgumentError,
    _types.TENON_UNSUPPORTED: _errors.UnsupportedError,
    _types.TENON_OUT_OF_MEMORY: _errors.OutOfMemoryError,
    _types.TENON_IO_ERROR: _errors.FileError,
    _types.TENON_INVALID_DATA: _errors.InvalidDataError,
    _types.TENON_HARDWARE_ERROR: _errors.DeviceError,
    _types.TENON_INTERNAL_ERROR: _errors.InternalError,
    _types.TENON_TIMED_OUT: _errors.TimedOutError,
    _types.TENON_INTERRUPTED: _errors.InterruptedCallError,
    _types.TENON_CANCELLED: _errors.CancelledError,
}


def _load() -> tuple[ctypes.CDLL, ctypes.PyDLL]:
    """The library twice: with calls that release the GIL, and with calls that keep it."""
    path = _paths.get_library()
    try:
        return ctypes.CDLL(path), ctypes.PyDLL(path)
    except OSError as error:
        raise ImportError(
            f"cannot load Tenon's library: {error}. "
            "Install the package with pip, or set TENON_LIBRARY to the path of libtenon.so."
        ) from None


_releasing, _holding = _load()


def _declare(library: ctypes.CDLL, name: str, result: Any, parameters: tuple[Any, ...]) -> Any:
    try:
        function = library[f"tenon_{name}"]
    except AttributeError as error:
        raise ImportError(f"Tenon's library does not match its package: {error}") from None
    function.restype = result
    function.argtypes = parameters
    return function


def _raise_on_failure(status: int, *_: object) -> None:
    if status == _types.TENON_CALLBACK_ERROR:
        raise _errors.from_callback(last_error().decode())
    if status:
        raise _ERRORS.get(status, _errors.Error)(last_error().decode())


def _query(name: str, result: Any, *parameters: Any) -> Function:
    """A function that cannot fail."""
    function: Function = _declare(_holding, name, result, parameters)
    return function


def _fallible(library: ctypes.CDLL, name: str, parameters: tuple[Any, ...]) -> Function:
    function = _declare(library, name, c_int32, parameters)
    function.errcheck = _raise_on_failure
    checked: Function = function
    return checked


def _work(name: str, *parameters: Any) -> Function:
    """A function that may take a while, and so releases the GIL."""
    return _fallible(_releasing, name, parameters)


def _quick(name: str, *parameters: Any) -> Function:
    """A function that keeps the GIL, since getting that back could take far longer than it does."""
    return _fallible(_holding, name, parameters)


for _library, _name, _handle in (
    (_releasing, "context", ContextHandle),
    (_holding, "tensor", TensorHandle),
    (_holding, "buffer", _types.BufferHandle),
    (_holding, "tensor_map", TensorMapHandle),
    (_releasing, "sample_queue", _types.SampleQueueHandle),
    (_holding, "packed_message", _types.PackedMessageHandle),
    (_holding, "node", NodeHandle),
    (_releasing, "graph", GraphHandle),
    (_releasing, "session", SessionHandle),
    (_holding, "cancel_token", _types.CancelTokenHandle),
    (_holding, "profile", ProfileHandle),
    (_releasing, "scheduler", _types.SchedulerHandle),
    (_releasing, "optimizer", _types.OptimizerHandle),
    (_holding, "conv_plan", ConvPlanHandle),
    (_holding, "conv_weights", ConvWeightsHandle),
    (_releasing, "csr", CsrHandle),
    (_releasing, "hetero_csr", _types.HeteroCsrHandle),
    (_releasing, "neighbor_sampler", _types.NeighborSamplerHandle),
    (_releasing, "negative_sampler", _types.NegativeSamplerHandle),
    (_releasing, "inducer", _types.InducerHandle),
    (_releasing, "hetero_inducer", _types.HeteroInducerHandle),
    (_releasing, "feature_table", _types.FeatureTableHandle),
    (_releasing, "loader", _types.LoaderHandle),
    (_releasing, "epoch", _types.EpochHandle),
):
    _handle.destroy = _declare(_library, f"{_name}_destroy", None, (_handle,))

for _name, _struct in (
    ("context_options", ContextOptions),
    ("context_info", ContextInfo),
    ("buffer_policy", _types.BufferPolicy),
    ("memory_statistics", _types.MemoryStatistics),
    ("buffer_options", _types.BufferOptions),
    ("buffer_info", _types.BufferInfo),
    ("tensor_info", TensorInfo),
    ("sample_queue_info", _types.SampleQueueInfo),
    ("packed_message_info", _types.PackedMessageInfo),
    ("session_options", SessionOptions),
    ("run_options", _types.RunOptions),
    ("run_statistics", _types.RunStatistics),
    ("value_info", ValueInfo),
    ("memory_plan", MemoryPlan),
    ("step_info", StepInfo),
    ("custom_operator", _types.CustomOperator),
    ("scheduler_options", _types.SchedulerOptions),
    ("forward_options", _types.ForwardOptions),
    ("entry_info", _types.EntryInfo),
    ("planned_step_info", _types.PlannedStepInfo),
    ("allocation_info", _types.AllocationInfo),
    ("timing_info", _types.TimingInfo),
    ("sgd_options", _types.SgdOptions),
    ("adam_options", _types.AdamOptions),
    ("conv_problem", ConvProblem),
    ("conv_options", ConvOptions),
    ("conv_plan_info", ConvPlanInfo),
    ("conv_arguments", ConvArguments),
    ("csr_options", CsrOptions),
    ("csr_build_options", CsrBuildOptions),
    ("csr_read_options", _types.CsrReadOptions),
    ("csr_info", CsrInfo),
    ("neighbor_sampler_options", _types.NeighborSamplerOptions),
    ("negative_sampler_options", _types.NegativeSamplerOptions),
    ("negative_pair_options", _types.NegativePairOptions),
    ("packer_options", _types.PackerOptions),
    ("hetero_hop", _types.HeteroHop),
    ("loader_options", _types.LoaderOptions),
):
    _struct.init = _query(f"{_name}_init", None, Ptr(_struct), c_size_t)

last_error = _query("last_error", c_char_p)
set_last_error = _query("set_last_error", None, c_char_p)
version = _query("version", c_char_p)
operator_count = _query("operator_count", c_size_t)
operator_name_at = _query("operator_name_at", c_char_p, c_size_t)
pass_count = _query("pass_count", c_size_t)
pass_name_at = _query("pass_name_at", c_char_p, c_size_t)
pass_summary_at = _query("pass_summary_at", c_char_p, c_size_t)
isa_name = _query("isa_name", c_char_p, c_int32)
isa_is_available = _query("isa_is_available", c_bool, c_int32)
dtype_name = _query("dtype_name", c_char_p, c_int32)

log_set_callback = _work("log_set_callback", c_int32, LogFn, c_void_p, c_void_p)
device_count = _work("device_count", c_int32, Ptr(c_size_t))
device_name = _work("device_name", c_int32, c_int32, Ptr(c_char_p))
device_of_address = _work("device_of_address", c_void_p, Ptr(c_int32), Ptr(c_int32))
cuda_current_device = _work("cuda_current_device", Ptr(c_int32))
cuda_set_current_device = _work("cuda_set_current_device", c_int32)
cuda_stream_device = _work("cuda_stream_device", c_void_p, Ptr(c_int32))
context_create = _work("context_create", Ptr(ContextOptions), Ptr(ContextHandle))
context_shared = _work("context_shared", c_int32, c_int32, Ptr(ContextHandle))
context_synchronize = _work("context_synchronize", ContextHandle)
context_describe = _quick("context_describe", ContextHandle, Ptr(ContextInfo))

_Policy, _Statistics = Ptr(_types.BufferPolicy), (c_int32, Ptr(_types.MemoryStatistics))
buffer_policy_check = _quick("buffer_policy_check", _Policy)
process_buffer_policy = _quick("process_buffer_policy", _Policy)
process_set_buffer_policy = _quick("process_set_buffer_policy", _Policy)
process_apply_buffer_policy = _quick("process_apply_buffer_policy", _Policy)
process_memory_statistics = _quick("process_memory_statistics", *_Statistics)
process_reset_memory_peaks = _quick("process_reset_memory_peaks")
process_release_unused_memory = _work("process_release_unused_memory")
context_buffer_policy = _quick("context_buffer_policy", ContextHandle, _Policy)
context_memory_statistics = _quick("context_memory_statistics", ContextHandle, *_Statistics)
context_reset_memory_peaks = _quick("context_reset_memory_peaks", ContextHandle)
context_release_unused_memory = _work("context_release_unused_memory", ContextHandle)

_Buffer = _types.BufferHandle
buffer_create = _quick("buffer_create", ContextHandle, Ptr(_types.BufferOptions), Ptr(_Buffer))
buffer_resize = _quick("buffer_resize", _Buffer, c_size_t)
buffer_reserve = _quick("buffer_reserve", _Buffer, c_size_t)
buffer_reset = _quick("buffer_reset", _Buffer)
buffer_borrow = _quick("buffer_borrow", _Buffer, TensorHandle)
buffer_describe = _quick("buffer_describe", _Buffer, Ptr(_types.BufferInfo))
buffer_tensor = _quick("buffer_tensor", _Buffer, Ptr(TensorHandle))

_OutTensor = Ptr(TensorHandle)
tensor_create = _work("tensor_create", ContextHandle, c_int32, Ptr(c_int64), c_size_t, _OutTensor)
tensor_wrap = _quick("tensor_wrap", Ptr(TensorInfo), c_void_p, c_void_p, _OutTensor)
tensor_copy = _work("tensor_copy", ContextHandle, TensorHandle, _OutTensor)
tensor_cast = _work("tensor_cast", ContextHandle, TensorHandle, c_int32, _OutTensor)
tensor_copy_into = _work("tensor_copy_into", ContextHandle, TensorHandle, TensorHandle)
tensor_describe = _quick("tensor_describe", TensorHandle, Ptr(TensorInfo))
tensor_from_dlpack = _quick("tensor_from_dlpack", c_void_p, _OutTensor)
tensor_from_dlpack_legacy = _quick("tensor_from_dlpack_legacy", c_void_p, _OutTensor)
tensor_to_dlpack = _quick("tensor_to_dlpack", TensorHandle, Ptr(c_void_p))
tensor_synchronize = _work("tensor_synchronize", TensorHandle)
tensor_wait_for_stream = _work("tensor_wait_for_stream", TensorHandle, c_void_p)
tensor_hand_to_stream = _work("tensor_hand_to_stream", TensorHandle, c_void_p)
_NewTensor = c_int32, Ptr(c_int64), c_size_t, _OutTensor
tensor_create_shareable = _work("tensor_create_shareable", ContextHandle, *_NewTensor)
tensor_ipc_handle = _work("tensor_ipc_handle", TensorHandle, c_char_p)
tensor_open_ipc = _work("tensor_open_ipc", ContextHandle, c_char_p, *_NewTensor)
cuda_can_access_peer = _work("cuda_can_access_peer", c_int32, c_int32, Ptr(c_bool))
tensor_load_npy = _work("tensor_load_npy", ContextHandle, c_char_p, c_int32, _OutTensor)
tensor_save_npy = _work("tensor_save_npy", TensorHandle, c_char_p)

_Map = TensorMapHandle
tensor_map_create = _quick("tensor_map_create", Ptr(_Map))
tensor_map_set = _quick("tensor_map_set", _Map, c_char_p, TensorHandle)
tensor_map_count = _quick("tensor_map_count", _Map, Ptr(c_size_t))
tensor_map_name_at = _quick("tensor_map_name_at", _Map, c_size_t, Ptr(c_char_p))
tensor_map_get_at = _quick("tensor_map_get_at", _Map, c_size_t, _OutTensor)
tensor_map_set_metadata = _quick("tensor_map_set_metadata", _Map, c_char_p, c_char_p)
tensor_map_metadata_count = _quick("tensor_map_metadata_count", _Map, Ptr(c_size_t))
tensor_map_metadata_at = _quick("tensor_map_metadata_at", _Map, c_size_t, *[Ptr(c_char_p)] * 2)
tensor_map_load_safetensors = _work(
    "tensor_map_load_safetensors", ContextHandle, c_char_p, c_int32, Ptr(_Map)
)
tensor_map_save_safetensors = _work("tensor_map_save_safetensors", _Map, c_char_p)

_Queue = _types.SampleQueueHandle
sample_queue_create = _work("sample_queue_create", ContextHandle, c_size_t, c_size_t, Ptr(_Queue))
sample_queue_attach = _work("sample_queue_attach", ContextHandle, ctypes.c_uint64, Ptr(_Queue))
sample_queue_describe = _work("sample_queue_describe", _Queue, Ptr(_types.SampleQueueInfo))
sample_queue_pin = _work("sample_queue_pin", ContextHandle, _Queue)
sample_queue_send = _work("sample_queue_send", _Queue, _Map, c_int64)
sample_queue_send_packed = _work(
    "sample_queue_send_packed", _Queue, Ptr(c_int64), c_size_t, c_char_p, c_size_t, c_int64
)
sample_queue_receive_packed = _work(
    "sample_queue_receive_packed",
    _Queue,
    c_int64,
    Ptr(_types.PackedMessageInfo),
    Ptr(_types.PackedMessageHandle),
)

node_create = _quick("node_create", c_char_p, c_char_p, Ptr(NodeHandle))
node_set_inputs = _quick("node_set_inputs", NodeHandle, Ptr(c_char_p), c_size_t)
node_set_outputs = _quick("node_set_outputs", NodeHandle, Ptr(c_char_p), c_size_t)
node_set_int = _quick("node_set_int", NodeHandle, c_char_p, c_int64)
node_set_ints = _quick("node_set_ints", NodeHandle, c_char_p, Ptr(c_int64), c_size_t)
node_set_float = _quick("node_set_float", NodeHandle, c_char_p, c_float)
node_set_floats = _quick("node_set_floats", NodeHandle, c_char_p, Ptr(c_float), c_size_t)
node_set_string = _quick("node_set_string", NodeHandle, c_char_p, c_char_p)
node_set_strings = _quick("node_set_strings", NodeHandle, c_char_p, Ptr(c_char_p), c_size_t)
node_set_graph = _quick("node_set_graph", NodeHandle, c_char_p, GraphHandle)
node_set_tensor = _quick("node_set_tensor", NodeHandle, c_char_p, TensorHandle)

graph_create = _quick("graph_create", c_int64, Ptr(GraphHandle))
graph_load = _work("graph_load", ContextHandle, c_char_p, Ptr(GraphHandle))
graph_load_onnx = _work("graph_load_onnx", ContextHandle, c_char_p, Ptr(GraphHandle))
graph_load_onnx_bytes = _work(
    "graph_load_onnx_bytes", ContextHandle, c_void_p, c_size_t, Ptr(GraphHandle)
)
graph_load_paddle = _work("graph_load_paddle", ContextHandle, c_char_p, c_char_p, Ptr(GraphHandle))
graph_load_paddle_bytes = _work(
    "graph_load_paddle_bytes",
    ContextHandle,
    c_void_p,
    c_size_t,
    c_void_p,
    c_size_t,
    Ptr(GraphHandle),
)
graph_metadata_count = _quick("graph_metadata_count", GraphHandle, Ptr(c_size_t))
graph_metadata_at = _quick("graph_metadata_at", GraphHandle, c_size_t, Ptr(c_char_p), Ptr(c_char_p))
graph_add_input = _quick("graph_add_input", GraphHandle, c_char_p, c_int32, Ptr(c_int64), c_size_t)
graph_add_constant = _quick("graph_add_constant", GraphHandle, c_char_p, TensorHandle)
graph_add_node = _quick("graph_add_node", GraphHandle, NodeHandle)
graph_add_output = _quick("graph_add_output", GraphHandle, c_char_p)
graph_replace_constants = _quick("graph_replace_constants", GraphHandle, _Map)

session_create = _work(
    "session_create", ContextHandle, GraphHandle, Ptr(SessionOptions), Ptr(SessionHandle)
)
session_run = _work("session_run", SessionHandle, _Map, Ptr(_Map))
session_run_with = _work("session_run_with", SessionHandle, _Map, Ptr(_types.RunOptions), Ptr(_Map))
session_allocate_outputs = _work("session_allocate_outputs", SessionHandle, _Map, Ptr(_Map))
session_intermediates = _work("session_intermediates", SessionHandle, _Map, Ptr(_Map))
session_run_statistics = _work("session_run_statistics", SessionHandle, Ptr(_types.RunStatistics))
session_memory_statistics = _quick(
    "session_memory_statistics", SessionHandle, c_int32, Ptr(_types.MemoryStatistics)
)
session_reset_memory_peaks = _quick("session_reset_memory_peaks", SessionHandle)
session_release_unused_memory = _work("session_release_unused_memory", SessionHandle)
session_save_shape_ranges = _work("session_save_shape_ranges", SessionHandle, c_char_p)
cancel_token_create = _quick("cancel_token_create", Ptr(_types.CancelTokenHandle))
cancel_token_cancel = _quick("cancel_token_cancel", _types.CancelTokenHandle)
cancel_token_reset = _quick("cancel_token_reset", _types.CancelTokenHandle)
session_input_count = _quick("session_input_count", SessionHandle, Ptr(c_size_t))
session_input_at = _quick("session_input_at", SessionHandle, c_size_t, Ptr(ValueInfo))
session_output_count = _quick("session_output_count", SessionHandle, Ptr(c_size_t))
session_output_at = _quick("session_output_at", SessionHandle, c_size_t, Ptr(ValueInfo))
session_memory_plan = _work("session_memory_plan", SessionHandle, Ptr(MemoryPlan))
session_profile = _work("session_profile", SessionHandle, _Map, Ptr(ProfileHandle))
profile_step_count = _quick("profile_step_count", ProfileHandle, Ptr(c_size_t))
profile_step_at = _quick("profile_step_at", ProfileHandle, c_size_t, Ptr(StepInfo))

node_set_custom_operator = _quick(
    "node_set_custom_operator", NodeHandle, Ptr(_types.CustomOperator)
)
call_count = _quick("call_count", c_void_p, c_int32, Ptr(c_size_t))
call_describe = _quick("call_describe", c_void_p, c_int32, c_size_t, Ptr(TensorInfo))
call_set_output = _quick("call_set_output", c_void_p, c_size_t, c_int32, Ptr(c_int64), c_size_t)

_Scheduler, _Forward, _Count = _types.SchedulerHandle, Ptr(_types.ForwardOptions), Ptr(c_size_t)
scheduler_create = _work(
    "scheduler_create", ContextHandle, GraphHandle, Ptr(_types.SchedulerOptions), Ptr(_Scheduler)
)
scheduler_input_count = _quick("scheduler_input_count", _Scheduler, _Count)
scheduler_input_at = _quick("scheduler_input_at", _Scheduler, c_size_t, Ptr(ValueInfo))
scheduler_output_count = _quick("scheduler_output_count", _Scheduler, _Count)
scheduler_output_at = _quick("scheduler_output_at", _Scheduler, c_size_t, Ptr(ValueInfo))
scheduler_generate = _work("scheduler_generate", _Scheduler)
scheduler_reset = _work("scheduler_reset", _Scheduler)
scheduler_plan = _work("scheduler_plan", _Scheduler, _Map, _Forward, Ptr(MemoryPlan))
scheduler_memory_plan = _quick("scheduler_memory_plan", _Scheduler, Ptr(MemoryPlan))
scheduler_set_arena = _work("scheduler_set_arena", _Scheduler, TensorHandle)
scheduler_forward = _work("scheduler_forward", _Scheduler, _Map, _Forward, Ptr(_Map))
scheduler_backward = _work("scheduler_backward", _Scheduler, _Map, Ptr(_Map))
scheduler_backward_into = _work("scheduler_backward_into", _Scheduler, _Map, _Map)
scheduler_weights = _quick("scheduler_weights", _Scheduler, Ptr(_Map))
scheduler_load_weights = _work("scheduler_load_weights", _Scheduler, _Map)
scheduler_save_diagram = _work("scheduler_save_diagram", _Scheduler, c_int32, c_char_p)
scheduler_step_count = _quick("scheduler_step_count", _Scheduler, _Count)
scheduler_entry_count = _quick("scheduler_entry_count", _Scheduler, c_size_t, _Count)
scheduler_entry_at = _quick(
    "scheduler_entry_at", _Scheduler, c_size_t, c_size_t, Ptr(_types.EntryInfo)
)
scheduler_planned_step_count = _quick("scheduler_planned_step_count", _Scheduler, _Count)
scheduler_planned_step_at = _quick(
    "scheduler_planned_step_at", _Scheduler, c_size_t, Ptr(_types.PlannedStepInfo)
)
scheduler_allocation_count = _quick("scheduler_allocation_count", _Scheduler, _Count)
scheduler_allocation_at = _quick(
    "scheduler_allocation_at", _Scheduler, c_size_t, Ptr(_types.AllocationInfo)
)
scheduler_timing_count = _quick("scheduler_timing_count", _Scheduler, _Count)
scheduler_timing_at = _quick("scheduler_timing_at", _Scheduler, c_size_t, Ptr(_types.TimingInfo))

_Problem, _Plan, _Sizes = Ptr(ConvProblem), ConvPlanHandle, Ptr(c_int64)
conv_problem_output_size = _quick("conv_problem_output_size", _Problem, _Sizes)
conv_problem_gemm_size = _quick("conv_problem_gemm_size", _Problem, c_int32, _Sizes)
conv_problem_extent = _quick("conv_problem_extent", _Problem, c_int32, c_int32, _Sizes)
conv_problem_element_count = _quick(
    "conv_problem_element_count", _Problem, c_int32, c_int32, Ptr(c_size_t)
)
conv_can_implement = _quick("conv_can_implement", ContextHandle, _Problem, Ptr(ConvOptions))
conv_plan_create = _quick("conv_plan_create", ContextHandle, _Problem, Ptr(ConvOptions), Ptr(_Plan))
conv_plan_describe = _quick("conv_plan_describe", _Plan, Ptr(ConvPlanInfo))
conv_plan_pack_weights = _work(
    "conv_plan_pack_weights", _Plan, TensorHandle, Ptr(ConvWeightsHandle)
)
conv_weights_bytes = _quick("conv_weights_bytes", ConvWeightsHandle, Ptr(c_size_t))
conv_plan_run = _work("conv_plan_run", _Plan, Ptr(ConvArguments), _OutTensor)
conv_plan_run_into = _work(
    "conv_plan_run_into", _Plan, Ptr(ConvArguments), c_void_p, c_size_t, TensorHandle
)
conv_reference = _work(
    "conv_reference", ContextHandle, _Problem, c_int32, TensorHandle, TensorHandle, _OutTensor
)
conv_interleave = _work(
    "conv_interleave", ContextHandle, TensorHandle, c_int32, c_size_t, _OutTensor
)
conv_deinterleave = _work("conv_deinterleave", ContextHandle, TensorHandle, c_int32, _OutTensor)
conv_reorder_filters = _work("conv_reorder_filters", ContextHandle, TensorHandle, _OutTensor)

csr_create = _work(
    "csr_create", ContextHandle, TensorHandle, TensorHandle, Ptr(CsrOptions), Ptr(CsrHandle)
)
csr_from_edges = _work(
    "csr_from_edges",
    ContextHandle,
    TensorHandle,
    TensorHandle,
    Ptr(CsrBuildOptions),
    Ptr(CsrHandle),
)
csr_read_edges = _work(
    "csr_read_edges", ContextHandle, c_char_p, Ptr(_types.CsrReadOptions), Ptr(CsrHandle)
)
csr_load = _work("csr_load", ContextHandle, c_char_p, c_int32, Ptr(CsrHandle))
csr_save = _work("csr_save", CsrHandle, c_char_p)
csr_place = _work("csr_place", ContextHandle, CsrHandle, c_int32, Ptr(CsrHandle))
csr_describe = _quick("csr_describe", CsrHandle, Ptr(CsrInfo))
csr_arrays = _quick("csr_arrays", CsrHandle, Ptr(_Map))

_Context, _Tensor, _OutMap, _Fanouts = (
    ContextHandle,
    TensorHandle,
    Ptr(_Map),
    (Ptr(c_int64), c_size_t),
)
csr_subgraph = _work("csr_subgraph", _Context, CsrHandle, _Tensor, c_int32, _OutMap)
csr_neighbor_probabilities = _work(
    "csr_neighbor_probabilities", _Context, CsrHandle, _Tensor, *_Fanouts, _OutTensor
)
csr_spread_probabilities = _work(
    "csr_spread_probabilities", _Context, *(CsrHandle, _Tensor) * 2, c_int64, _OutTensor
)

_Hetero, _Sampler = _types.HeteroCsrHandle, _types.NeighborSamplerHandle
_SamplerSetup = (*_Fanouts, Ptr(_types.NeighborSamplerOptions), Ptr(_Sampler))
hetero_csr_create = _quick("hetero_csr_create", Ptr(_Hetero))
hetero_csr_add = _quick("hetero_csr_add", _Hetero, c_char_p, c_char_p, c_char_p, CsrHandle)
neighbor_sampler_create = _work("neighbor_sampler_create", _Context, CsrHandle, *_SamplerSetup)
neighbor_sampler_from_hetero_csr = _work(
    "neighbor_sampler_from_hetero_csr", _Context, _Hetero, *_SamplerSetup
)
neighbor_sampler_set_seed = _quick("neighbor_sampler_set_seed", _Sampler, c_uint64)
neighbor_sampler_sample = _work("neighbor_sampler_sample", _Sampler, _Tensor, _Tensor, _OutMap)
neighbor_sampler_sample_by_type = _work(
    "neighbor_sampler_sample_by_type", _Sampler, _Map, _Map, _OutMap
)
neighbor_sampler_draw = _work("neighbor_sampler_draw", _Sampler, _Tensor, _Tensor, c_int64, _OutMap)

_Negative, _NegativeCall = (
    _types.NegativeSamplerHandle,
    (c_size_t, Ptr(_types.NegativePairOptions), _OutMap),
)
negative_sampler_create = _work(
    "negative_sampler_create",
    _Context,
    CsrHandle,
    Ptr(_types.NegativeSamplerOptions),
    Ptr(_Negative),
)
negative_sampler_set_seed = _quick("negative_sampler_set_seed", _Negative, c_uint64)
negative_sampler_sample = _work("negative_sampler_sample", _Negative, *_NegativeCall)
negative_sampler_sample_for = _work(
    "negative_sampler_sample_for", _Negative, _Tensor, *_NegativeCall
)

_Inducer, _HeteroInducer = _types.InducerHandle, _types.HeteroInducerHandle
stitch = _work("stitch", _Context, c_size_t, Ptr(_Map), c_size_t, _OutMap)
inducer_create = _quick("inducer_create", _Context, Ptr(_Inducer))
inducer_start = _work("inducer_start", _Inducer, _Tensor, _OutTensor)
inducer_induce = _work("inducer_induce", _Inducer, _Tensor, _Tensor, _Tensor, _OutMap)
hetero_inducer_create = _quick("hetero_inducer_create", _Context, Ptr(_HeteroInducer))
hetero_inducer_start = _work("hetero_inducer_start", _HeteroInducer, _Map, _OutMap)
hetero_inducer_induce = _work(
    "hetero_inducer_induce", _HeteroInducer, Ptr(Ptr(_types.HeteroHop)), c_size_t, _OutMap
)

plan_memory = _work(
    "plan_memory",
    *[Ptr(c_int64)] * 3,
    c_size_t,
    Ptr(_types.PackerOptions),
    Ptr(c_int64),
    Ptr(c_size_t),
)

_Table = _types.FeatureTableHandle
gather = _work("gather", _Context, _Tensor, _Tensor, _OutTensor)
gather_into = _work("gather_into", _Context, _Tensor, _Tensor, _Tensor)
feature_table_create = _work(
    "feature_table_create", _Context, Ptr(_Tensor), c_size_t, _Tensor, Ptr(_Table)
)
feature_table_gather = _work("feature_table_gather", _Table, _Tensor, _OutTensor)
feature_table_gather_into = _work("feature_table_gather_into", _Table, _Tensor, _Tensor)

_Loader = _types.LoaderHandle
loader_create = _work("loader_create", _Sampler, _Tensor, Ptr(_types.LoaderOptions), Ptr(_Loader))
loader_add_features = _work("loader_add_features", _Loader, c_char_p, _Table, c_char_p)
loader_batch_count = _quick("loader_batch_count", _Loader, Ptr(c_size_t))
epoch_create = _work("epoch_create", _Loader, Ptr(_types.EpochHandle))
epoch_next = _work("epoch_next", _types.EpochHandle, _OutMap)

_Optimizer = _types.OptimizerHandle
optimizer_create_sgd = _quick("optimizer_create_sgd", Ptr(_types.SgdOptions), Ptr(_Optimizer))
optimizer_create_adam = _quick("optimizer_create_adam", Ptr(_types.AdamOptions), Ptr(_Optimizer))
optimizer_learning_rate = _quick("optimizer_learning_rate", _Optimizer, Ptr(c_double))
optimizer_set_learning_rate = _quick("optimizer_set_learning_rate", _Optimizer, c_double)
optimizer_step = _work("optimizer_step", _Optimizer, _Scheduler, _Map)
optimizer_state = _quick("optimizer_state", _Optimizer, _OutMap)
optimizer_load_state = _work("optimizer_load_state", _Optimizer, _Scheduler, _Map)


def get_count(function: Function, *arguments: object) -> int:
    """Calls a function that gives a count through its last parameter."""
    count = c_size_t()
    function(*arguments, count)
    return count.value


def get_string(function: Function, *arguments: object) -> str:
    """Calls a function that gives a string through its last parameter."""
    string = c_char_p()
    function(*arguments, string)
    return (string.value or b"").decode()


def get_pairs(count: Function, at: Function, handle: _types.Handle) -> dict[str, str]:
    """Reads metadata through the functions that count its pairs and give each."""
    key, value, pairs = c_char_p(), c_char_p(), {}
    for index in range(get_count(count, handle)):
        at(handle, index, key, value)
        pairs[(key.value or b"").decode()] = (value.value or b"").decode()
    return pairs
