"""FastDeploy's runtime and its Paddle options, under their own names.

import tenon.compat.fastdeploy as fd  # In place of `import fastdeploy as fd`.

An option that cannot apply draws a warning from the logger "tenon.compat.fastdeploy".
"""

from . import c_lib_wrap as C
from ._enums import Backend, Device, FDDataType, ModelFormat
from ._fields import IpuOption, PaddleBackendOption, TrtBackendOption
from ._option import RuntimeOption
from ._runtime import Runtime
from ._tensors import FDTensor, TensorInfo

__all__ = [
    "Backend",
    "C",
    "Device",
    "FDDataType",
    "FDTensor",
    "IpuOption",
    "ModelFormat",
    "PaddleBackendOption",
    "Runtime",
    "RuntimeOption",
    "TensorInfo",
    "TrtBackendOption",
]
