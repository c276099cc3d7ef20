"""The buffer policy and device functions of `nvidia.dali.backend`.

A setter acts at once on every context and handle that was not given a policy of its own.
"""

from __future__ import annotations

import dataclasses
import os
import threading
from typing import Any

from ... import _arguments, _current_device, _policy, _statistics
from ..._errors import DeviceError, InvalidArgumentError, InvalidTypeError
from . import _environment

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
]


class InvalidDeviceError(InvalidArgumentError, DeviceError):
    """An index that no device can have, which DALI reports as a RuntimeError."""


def SetHostBufferShrinkThreshold(ratio: float) -> None:
    """From 0, which never shrinks, to 1. A use of less than this share of a buffer is a low one."""
    _change(shrink_threshold=_arguments.double(ratio, "ratio"))


def GetHostBufferShrinkThreshold() -> float:
    """The shrink threshold, which starts as 0.5."""
    return _policy.buffer_policy().shrink_threshold


def SetHostBufferGrowthFactor(factor: float) -> None:
    """From 1 to 4. A host buffer that is too small, pinned or not, grows by at least this."""
    _change(host_growth_factor=_arguments.double(factor, "factor"))


def GetHostBufferGrowthFactor() -> float:
    """The growth factor of host buffers, which starts as 1.1."""
    return _policy.buffer_policy().host_growth_factor


def SetDeviceBufferGrowthFactor(factor: float) -> None:
    """From 1 to 4. A device buffer that is too small grows by at least this."""
    _change(device_growth_factor=_arguments.double(factor, "factor"))


def GetDeviceBufferGrowthFactor() -> float:
    """The growth factor of device buffers, which starts as 1.1."""
    return _policy.buffer_policy().device_growth_factor


def SetBufferGrowthFactor(factor: float) -> None:
    """Sets both growth factors."""
    factor = _arguments.double(factor, "factor")
    _change(host_growth_factor=factor, device_growth_factor=factor)


def RestrictPinnedMemUsage() -> bool:
    """Whether pinned memory is avoided. `tenon.set_buffer_policy` sets this from code."""
    return _policy.buffer_policy().restrict_pinned_memory


def ReleaseUnusedMemory() -> None:
    """Frees all the memory that is kept only for reuse."""
    _statistics.release_unused_memory()


def GetCUDADeviceCount() -> int:
    """How many GPUs are visible. With no driver there are none."""
    return _current_device.cuda_device_count()


def SetCUDACurrentDevice(device_id: int) -> None:
    """Sets the calling thread's device."""
    try:
        _current_device.cuda_set_current_device(device_id)
    except InvalidTypeError:
        raise
    except InvalidArgumentError as error:
        raise InvalidDeviceError(str(error)) from None


def GetCUDACurrentDevice() -> int:
    """The calling thread's device, which starts as 0."""
    return _current_device.cuda_current_device()


def GetCUDAStreamDevice(stream: object) -> int:
    """A stream's device, or for a default stream, the calling thread's."""
    return _current_device.cuda_stream_device(stream)


def _change(**settings: Any) -> None:
    # Without the lock, two threads that set different fields could undo each other.
    with _lock:
        policy = dataclasses.replace(_policy.buffer_policy(), **settings)
        _policy.set_buffer_policy(policy, existing=True)


_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)

if _from_environment := _environment.settings():
    _change(**_from_environment)
