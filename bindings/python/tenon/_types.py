"""The types and constants of tenon.h. A test holds them to the header."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import (
    POINTER,
    c_char_p,
    c_double,
    c_float,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from typing import Any, Callable, ClassVar, NoReturn

from ._errors import UnsupportedError

TENON_INVALID_ARGUMENT = 1
TENON_UNSUPPORTED = 2
TENON_OUT_OF_MEMORY = 3
TENON_IO_ERROR = 4
TENON_INVALID_DATA = 5
TENON_HARDWARE_ERROR = 6
TENON_INTERNAL_ERROR = 7
TENON_TIMED_OUT = 8
TENON_INTERRUPTED = 9
TENON_CALLBACK_ERROR = 10
TENON_CANCELLED = 11
TENON_LOG_DEBUG = 1
TENON_LOG_INFO = 2
TENON_LOG_WARNING = 3
TENON_DEVICE_CPU = 1
TENON_DEVICE_CUDA = 2
TENON_ISA_AUTO = 0
TENON_MEMORY_HOST = 0
TENON_MEMORY_PINNED = 1
TENON_MEMORY_DEVICE = 2
TENON_DTYPE_BF16 = 16
TENON_ACCESS_COPY = 0
TENON_ACCESS_MAP = 1
TENON_ANY_SIZE = -1
TENON_ROLE_INPUT = 0
TENON_ROLE_OUTPUT = 1
TENON_ROLE_OUTPUT_GRADIENT = 2
TENON_ROLE_INPUT_GRADIENT = 3
TENON_KERNELS_TUNED = 0
TENON_KERNELS_REFERENCE = 1
TENON_ORDER_LOW_MEMORY = 0
TENON_ORDER_EARLIEST = 1
TENON_ORDER_LATEST = 2
TENON_NO_NODE = -1
TENON_DIAGRAM_SVG = 0
TENON_DIAGRAM_GANTT = 1
TENON_DIAGRAM_STATIC_GANTT = 2
TENON_DIAGRAM_CHROME_TRACE = 3
TENON_AUTO = -1
TENON_UNKNOWN_BYTES = -1
TENON_CSR_MODE_DMA = 0
TENON_CSR_MODE_ZERO_COPY = 1

TENON_EDGE_IDS_IF_STORED = 0
TENON_EDGE_IDS_NEVER = 1
TENON_EDGE_IDS_ALWAYS = 2

LogFn = ctypes.CFUNCTYPE(None, c_void_p, c_int32, c_char_p)
OperatorFn = ctypes.CFUNCTYPE(c_int32, c_void_p, c_void_p)
ProgressFn = ctypes.CFUNCTYPE(c_int32, c_void_p, c_int64, c_int64)


class Handle(c_void_p):
    """Owns what a C function puts in it. A call that is using it keeps it alive."""

    # On the class, it outlasts the module's globals when the interpreter exits.
    destroy: ClassVar[Callable[[Any], None]]

    keeps: Any = None
    """The Python objects whose memory the handle points into."""

    def __del__(self) -> None:
        type(self).destroy(self)

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError("Tenon's objects cannot be pickled or deep-copied")


class ContextHandle(Handle): ...


class TensorHandle(Handle): ...


class BufferHandle(Handle): ...


class TensorMapHandle(Handle): ...


class SampleQueueHandle(Handle): ...


class PackedMessageHandle(Handle): ...


class NodeHandle(Handle): ...


class GraphHandle(Handle): ...


class SessionHandle(Handle): ...


class CancelTokenHandle(Handle): ...


class ProfileHandle(Handle): ...


class SchedulerHandle(Handle): ...


class ConvPlanHandle(Handle): ...


class ConvWeightsHandle(Handle): ...


class CsrHandle(Handle): ...


class HeteroCsrHandle(Handle): ...


class NeighborSamplerHandle(Handle): ...


class NegativeSamplerHandle(Handle): ...


class InducerHandle(Handle): ...


class HeteroInducerHandle(Handle): ...


class FeatureTableHandle(Handle): ...


class LoaderHandle(Handle): ...


class EpochHandle(Handle): ...


class OptimizerHandle(Handle): ...


def handle_array(kind: type[Handle], handles: Sequence[Handle]) -> Any:
    """A C array of the handles, which stay their own owners. Never read an item back."""
    return (kind * len(handles))(*[handle.value for handle in handles])


class Struct(ctypes.Structure):
    """A struct that starts out with its defaults."""

    init: ClassVar[Callable[[Any, int], None]]

    def __init__(self) -> None:
        type(self).init(self, ctypes.sizeof(self))


class BufferPolicy(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("host_growth_factor", c_double),
        ("device_growth_factor", c_double),
        ("shrink_threshold", c_double),
        ("shrink_delay", c_size_t),
        ("restrict_pinned_memory", c_int32),
        ("reserved", c_int32),
    )


class MemoryStatistics(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("live_bytes", c_size_t),
        ("peak_bytes", c_size_t),
        ("live_allocations", c_size_t),
        ("peak_allocations", c_size_t),
        ("total_allocations", c_size_t),
    )


class BufferOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("buffer_policy", POINTER(BufferPolicy)),
        ("delay_shrinking", c_int32),
        ("reserved", c_int32),
    )


class BufferInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("data", c_void_p),
        ("size_bytes", c_size_t),
        ("capacity_bytes", c_size_t),
        ("is_borrowed", c_int32),
        ("reserved", c_int32),
    )


class ContextOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("device_type", c_int32),
        ("device_index", c_int32),
        ("threads", c_size_t),
        ("isa", c_int32),
        ("reserved", c_int32),
        ("thread_pool", c_void_p),
        ("allocator", c_void_p),
        ("buffer_policy", POINTER(BufferPolicy)),
        ("stream", c_void_p),
        ("device_reserve_bytes", c_size_t),
    )


class ContextInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("device_type", c_int32),
        ("device_index", c_int32),
        ("threads", c_size_t),
        ("isa", c_int32),
        ("reserved", c_int32),
        ("stream", c_void_p),
    )


class TensorInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("data", c_void_p),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("rank", c_size_t),
        ("dtype", c_int32),
        ("read_only", c_int32),
        ("device_type", c_int32),
        ("device_index", c_int32),
    )


class SampleQueueInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("id", c_uint64),
        ("capacity", c_size_t),
        ("buffer_bytes", c_size_t),
        ("sending", c_size_t),
        ("ready", c_size_t),
        ("held", c_size_t),
        ("used_bytes", c_size_t),
    )


class PackedMessageInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("layouts", POINTER(c_int64)),
        ("layout_count", c_size_t),
        ("names", POINTER(ctypes.c_char)),  # As a c_char_p, it would end at the first NUL.
        ("names_bytes", c_size_t),
    )


class SessionOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("plan_cache_size", c_size_t),
        ("winograd_budget_bytes", c_size_t),
        ("memory_limit_bytes", c_size_t),
        ("buffer_policy", POINTER(BufferPolicy)),
        ("shape_ranges_path", c_char_p),
        ("micro_batch_size", c_size_t),
        ("replicas", c_size_t),
        ("stages", c_size_t),
        ("micro_batches_in_flight", c_size_t),
        ("reuse_memory", c_int32),
        ("fixed_size", c_int32),
        ("collect_shape_ranges", c_int32),
        ("verbose", c_int32),
        ("disabled_passes", POINTER(c_char_p)),
        ("disabled_pass_count", c_size_t),
        ("workspace_limit_bytes", c_size_t),
        ("workspace_proportion", c_double),
        ("kernels", c_int32),
        ("half_storage", c_int32),
        ("half_partial_sums", c_int32),
        ("cuda_graphs", c_int32),
        ("excluded_operators", POINTER(c_char_p)),
        ("excluded_operator_count", c_size_t),
        ("device_reserve_bytes", c_size_t),
        ("allow_tf32", c_int32),
        ("reserved", c_int32),
    )


class RunOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("outputs", TensorMapHandle),
        ("cancel_token", CancelTokenHandle),
    )


class RunStatistics(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("runs", c_uint64),
        ("plans_made", c_uint64),
        ("plans_kept", c_size_t),
        ("graphs_captured", c_uint64),
        ("graphs_replayed", c_uint64),
    )


class ValueInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("shape", POINTER(c_int64)),
        ("rank", c_size_t),
        ("dtype", c_int32),
        ("has_shape", c_int32),
    )


class MemoryPlan(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("peak_bytes", c_size_t),
        ("lower_bound_bytes", c_size_t),
        ("workspace_bytes", c_size_t),
        ("weight_bytes", c_size_t),
    )


class StepInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("op_type", c_char_p),
        ("kernel", c_char_p),
        ("flops", c_uint64),
        ("seconds", c_double),
        ("start_seconds", c_double),
        ("micro_batch", c_size_t),
        ("replica", c_size_t),
        ("stage", c_size_t),
    )


class CustomOperator(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("infer", OperatorFn),
        ("forward", OperatorFn),
        ("backward", OperatorFn),
        ("user_data", c_void_p),
        ("release", c_void_p),
    )


class SchedulerOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("order", c_int32),
        ("parallel", c_int32),
        ("fuse", c_int32),
        ("reuse_memory", c_int32),
        ("wrap_around", c_int32),
        ("plan_weights", c_int32),
        ("poison", c_int32),
        ("timing", c_int32),
        ("training", c_int32),
        ("allow_tf32", c_int32),
        ("seed", c_uint64),
        ("winograd_budget_bytes", c_size_t),
        ("losses", POINTER(c_char_p)),
        ("loss_count", c_size_t),
        ("variables", POINTER(c_char_p)),
        ("variable_count", c_size_t),
    )


class ForwardOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("keep_shapes", c_int32),
        ("inference", c_int32),
    )


class EntryInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("op_type", c_char_p),
        ("node", c_int64),
        ("run", c_size_t),
        ("early", c_size_t),
        ("late", c_size_t),
    )


class PlannedStepInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("op_type", c_char_p),
        ("kernel", c_char_p),
        ("node", c_int64),
        ("flops", c_uint64),
        ("time", c_size_t),
        ("is_backward", c_int32),
        ("reserved", c_int32),
    )


class AllocationInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("offset", c_size_t),
        ("size_bytes", c_size_t),
        ("start", c_size_t),
        ("end", c_size_t),
    )


class TimingInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("planned_step", c_size_t),
        ("thread", c_size_t),
        ("start_seconds", c_double),
        ("end_seconds", c_double),
    )


class ConvProblem(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("batch", c_int64),
        ("height", c_int64),
        ("width", c_int64),
        ("channels", c_int64),
        ("filters", c_int64),
        ("filter_height", c_int64),
        ("filter_width", c_int64),
        ("pad_top", c_int64),
        ("pad_bottom", c_int64),
        ("pad_left", c_int64),
        ("pad_right", c_int64),
        ("stride_height", c_int64),
        ("stride_width", c_int64),
        ("dilation_height", c_int64),
        ("dilation_width", c_int64),
        ("groups", c_int64),
        ("output_height", c_int64),
        ("output_width", c_int64),
        ("mode", c_int32),
        ("reserved", c_int32),
    )


class ConvOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("op", c_int32),
        ("algorithm", c_int32),
        ("stride_support", c_int32),
        ("split_k", c_int32),
        ("split_k_slices", c_size_t),
        ("layout", c_int32),
        ("dtype", c_int32),
        ("output_dtype", c_int32),
        ("input_zero_point", c_int32),
        ("output_zero_point", c_int32),
        ("allow_winograd", c_int32),
        ("changing_weights", c_int32),
        ("allow_tf32", c_int32),
        ("autotune", c_int32),
        ("reserved", c_int32),
        ("tile_rows", c_size_t),
        ("tile_columns", c_size_t),
    )


class ConvPlanInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("kernel", c_char_p),
        ("flops", c_uint64),
        ("workspace_bytes", c_size_t),
        ("packed_workspace_bytes", c_size_t),
        ("a_shape", POINTER(c_int64)),
        ("b_shape", POINTER(c_int64)),
        ("c_shape", POINTER(c_int64)),
        ("split_k_slices", c_size_t),
        ("split_k", c_int32),
        ("algorithm", c_int32),
        ("a_dtype", c_int32),
        ("b_dtype", c_int32),
        ("c_dtype", c_int32),
        ("reserved", c_int32),
    )


class ConvArguments(Struct):
    """It does not keep its handles alive. Never read one back: that would make a second owner."""

    _fields_ = (
        ("struct_size", c_size_t),
        ("a", TensorHandle),
        ("b", TensorHandle),
        ("packed_weights", ConvWeightsHandle),
        ("c", TensorHandle),
        ("bias", TensorHandle),
        ("scales", TensorHandle),
        ("alpha", c_float),
        ("beta", c_float),
        ("activation", c_int32),
        ("activation_p", c_float),
        ("activation_q", c_float),
        ("reserved", c_int32),
    )


class CsrOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("edge_ids", TensorHandle),
        ("weights", TensorHandle),
        ("times", TensorHandle),
        ("column_count", c_int64),
    )


class CsrBuildOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("edge_ids", TensorHandle),
        ("weights", TensorHandle),
        ("times", TensorHandle),
        ("row_count", c_int64),
        ("column_count", c_int64),
        ("index_dtype", c_int32),
        ("undirected", c_int32),
        ("sort_rows", c_int32),
        ("deduplicate", c_int32),
        ("number_edges", c_int32),
        ("reserved", c_int32),
    )


class CsrReadOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("separator", c_char_p),
        ("comment_marks", c_char_p),
        ("source_column", c_char_p),
        ("target_column", c_char_p),
        ("weight_column", c_char_p),
        ("time_column", c_char_p),
        ("skip_lines", c_size_t),
        ("node_count", c_int64),
        ("header", c_int32),
        ("undirected", c_int32),
        ("bipartite", c_int32),
        ("renumber", c_int32),
        ("index_dtype", c_int32),
        ("sort_rows", c_int32),
        ("deduplicate", c_int32),
        ("number_edges", c_int32),
        ("progress", ProgressFn),
        ("user_data", c_void_p),
    )


class NeighborSamplerOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("seed", c_uint64),
        ("weighted", c_int32),
        ("replace", c_int32),
        ("keep_short_rows", c_int32),
        ("temporal", c_int32),
        ("latest", c_int32),
        ("disjoint", c_int32),
        ("edge_ids", c_int32),
        ("reserved", c_int32),
    )


class PackerOptions(Struct):
    _fields_ = (("struct_size", c_size_t), ("alignment", c_size_t), ("search_steps", c_size_t))


class NegativeSamplerOptions(Struct):
    _fields_ = (("struct_size", c_size_t), ("seed", c_uint64))


class NegativePairOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("trials", c_size_t),
        ("padding", c_int32),
        ("exclude_self_loops", c_int32),
    )


class HeteroHop(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("source_type", c_char_p),
        ("target_type", c_char_p),
        ("sources", TensorHandle),
        ("neighbors", TensorHandle),
        ("counts", TensorHandle),
    )


class LoaderOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("node_type", c_char_p),
        ("times", TensorHandle),
        ("batch_size", c_size_t),
        ("workers", c_size_t),
        ("prefetch", c_size_t),
        ("shuffle", c_int32),
        ("drop_last", c_int32),
    )


class SgdOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("learning_rate", c_double),
        ("momentum", c_double),
        ("weight_decay", c_double),
        ("nesterov", c_int32),
        ("reserved", c_int32),
    )


class AdamOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("learning_rate", c_double),
        ("beta1", c_double),
        ("beta2", c_double),
        ("epsilon", c_double),
        ("weight_decay", c_double),
        ("decoupled_decay", c_int32),
        ("reserved", c_int32),
    )


class CsrInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("row_count", c_int64),
        ("column_count", c_int64),
        ("node_count", c_int64),
        ("edge_count", c_int64),
        ("has_sorted_rows", c_int32),
        ("mode", c_int32),
        ("device_type", c_int32),
        ("device_index", c_int32),
    )
