"""`fd.C`, which in FastDeploy is the only way to `FDTensor` and the classes of the options."""

from ._enums import Backend, Device, FDDataType, ModelFormat
from ._fields import IpuOption, PaddleBackendOption, TrtBackendOption
from ._tensors import FDTensor, TensorInfo

__all__ = [
    "Backend",
    "Device",
    "FDDataType",
    "FDTensor",
    "IpuOption",
    "ModelFormat",
    "PaddleBackendOption",
    "TensorInfo",
    "TrtBackendOption",
]
