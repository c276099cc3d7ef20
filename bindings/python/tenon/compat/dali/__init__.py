"""NVIDIA DALI's buffer policy and device functions, under their own names.

from tenon.compat.dali import backend  # In place of `from nvidia.dali import backend`.

The import reads the DALI_ environment variables.
"""

from . import backend
from .backend import (
    GetCUDACurrentDevice,
    GetCUDADeviceCount,
    GetCUDAStreamDevice,
    GetDeviceBufferGrowthFactor,
    GetHostBufferGrowthFactor,
    GetHostBufferShrinkThreshold,
    ReleaseUnusedMemory,
    RestrictPinnedMemUsage,
    SetBufferGrowthFactor,
    SetCUDACurrentDevice,
    SetDeviceBufferGrowthFactor,
    SetHostBufferGrowthFactor,
    SetHostBufferShrinkThreshold,
)

__all__ = [
    "GetCUDACurrentDevice",
    "GetCUDADeviceCount",
    "GetCUDAStreamDevice",
    "GetDeviceBufferGrowthFactor",
    "GetHostBufferGrowthFactor",
    "GetHostBufferShrinkThreshold",
    "ReleaseUnusedMemory",
    "RestrictPinnedMemUsage",
    "SetBufferGrowthFactor",
    "SetCUDACurrentDevice",
    "SetDeviceBufferGrowthFactor",
    "SetHostBufferGrowthFactor",
    "SetHostBufferShrinkThreshold",
    "backend",
]
