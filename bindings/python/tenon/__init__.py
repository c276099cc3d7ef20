"""Fast neural networks and graph sampling on numpy arrays and DLPack tensors.

session = tenon.Session("model.onnx")
outputs = session.run({"input": array})
"""

import importlib
from types import ModuleType

from . import conv
from ._buffer import Buffer
from ._context import Context
from ._csr import Csr
from ._current_device import (
    cuda_can_access_peer,
    cuda_current_device,
    cuda_device_count,
    cuda_set_current_device,
    cuda_stream_device,
)
from ._custom import CustomOperator, TensorType
from ._errors import (
    CallbackError,
    CancelledError,
    DeviceError,
    Error,
    FileError,
    InternalError,
    InvalidArgumentError,
    InvalidDataError,
    InvalidTypeError,
    OutOfMemoryError,
    TimedOutError,
    UnsupportedError,
)
from ._features import FeatureTable, gather
from ._files import load_npy, load_safetensors, safetensors_metadata, save_npy, save_safetensors
from ._graph import Graph
from ._inducer import HeteroInducer, Inducer, stitch
from ._loader import Loader
from ._log import set_log_callback
from ._negative import NegativeSampler
from ._optimizer import Adam, Optimizer, Sgd
from ._packer import plan_memory
from ._paths import get_include, get_library
from ._policy import BufferPolicy, buffer_policy, set_buffer_policy
from ._queue import QueueUsage, SampleQueue
from ._sampler import HeteroNeighborSampler, NeighborSampler
from ._samples import Batch, Draws, HeteroBatch, Subgraph
from ._schedule import Allocation, Entry, PlannedStep, Timing
from ._scheduler import Scheduler
from ._session import CancelToken, MemoryPlan, Session, SessionStatistics, StepInfo, ValueInfo
from ._statistics import (
    MemoryStatistics,
    memory_statistics,
    release_unused_memory,
    reset_memory_peaks,
)
from ._system import __version__, device_of_address, devices, isas, operators, passes
from ._tensor import Tensor, TensorLike

__all__ = [
    "Adam",
    "Allocation",
    "Batch",
    "Buffer",
    "BufferPolicy",
    "CallbackError",
    "CancelToken",
    "CancelledError",
    "Context",
    "Csr",
    "CustomOperator",
    "DeviceError",
    "Draws",
    "Entry",
    "Error",
    "FeatureTable",
    "FileError",
    "Graph",
    "HeteroBatch",
    "HeteroInducer",
    "HeteroNeighborSampler",
    "Inducer",
    "InternalError",
    "InvalidArgumentError",
    "InvalidDataError",
    "InvalidTypeError",
    "Loader",
    "MemoryPlan",
    "MemoryStatistics",
    "NegativeSampler",
    "NeighborSampler",
    "Optimizer",
    "OutOfMemoryError",
    "PlannedStep",
    "QueueUsage",
    "SampleQueue",
    "Scheduler",
    "Session",
    "SessionStatistics",
    "Sgd",
    "StepInfo",
    "Subgraph",
    "Tensor",
    "TensorLike",
    "TensorType",
    "TimedOutError",
    "Timing",
    "UnsupportedError",
    "ValueInfo",
    "__version__",
    "buffer_policy",
    "conv",
    "cuda_can_access_peer",
    "cuda_current_device",
    "cuda_device_count",
    "cuda_set_current_device",
    "cuda_stream_device",
    "device_of_address",
    "devices",
    "gather",
    "get_include",
    "get_library",
    "isas",
    "load_npy",
    "load_safetensors",
    "memory_statistics",
    "operators",
    "passes",
    "plan_memory",
    "release_unused_memory",
    "reset_memory_peaks",
    "safetensors_metadata",
    "save_npy",
    "save_safetensors",
    "set_buffer_policy",
    "set_log_callback",
    "stitch",
]


def __getattr__(name: str) -> ModuleType:
    # Each needs a package that nothing else does.
    if name in ("onnx_backend", "pyg"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
