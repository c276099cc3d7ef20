"""Fast neural-network inference on numpy arrays and DLPack tensors.

session = tenon.Session("model.onnx")
outputs = session.run({"input": array})
"""

from . import conv
from ._context import Context
from ._csr import Csr
from ._errors import (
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
from ._files import load_npy, load_safetensors, safetensors_metadata, save_npy, save_safetensors
from ._graph import Graph
from ._log import set_log_callback
from ._queue import QueueUsage, SampleQueue
from ._session import MemoryPlan, Session, StepInfo, ValueInfo
from ._system import __version__, devices, isas, operators
from ._tensor import Tensor, TensorLike

__all__ = [
    "Context",
    "Csr",
    "DeviceError",
    "Error",
    "FileError",
    "Graph",
    "InternalError",
    "InvalidArgumentError",
    "InvalidDataError",
    "InvalidTypeError",
    "MemoryPlan",
    "OutOfMemoryError",
    "QueueUsage",
    "SampleQueue",
    "Session",
    "StepInfo",
    "Tensor",
    "TensorLike",
    "TimedOutError",
    "UnsupportedError",
    "ValueInfo",
    "__version__",
    "conv",
    "devices",
    "isas",
    "load_npy",
    "load_safetensors",
    "operators",
    "safetensors_metadata",
    "save_npy",
    "save_safetensors",
    "set_log_callback",
]
