"""The calling thread's current CUDA device, and a stream's device."""

from __future__ import annotations

from ctypes import c_bool, c_int32, c_size_t, c_void_p
from typing import Any

from . import _arguments, _library, _types


def cuda_device_count() -> int:
    """How many GPUs are visible. With no driver there are none."""
    return _library.get_count(_library.device_count, _types.TENON_DEVICE_CUDA)


def cuda_current_device() -> int:
    """The index of the calling thread's device, as the CUDA runtime knows it. It starts as 0."""
    index = c_int32()
    _library.cuda_current_device(index)
    return index.value


def cuda_set_current_device(index: int) -> None:
    """Sets the calling thread's device, for the CUDA runtime too."""
    _library.cuda_set_current_device(_arguments.integer(index, c_int32, "the device's index"))


def cuda_stream_device(stream: object) -> int:
    """The index of a live stream's device, or for a default stream, of the current device.

    `stream` is None, an integer, a `ctypes.c_void_p`, or has `__cuda_stream__()` or `cuda_stream`.
    """
    index = c_int32()
    _library.cuda_stream_device(stream_handle(stream), index)
    return index.value


def cuda_can_access_peer(index: int, peer_index: int) -> bool:
    """Whether the kernels of one GPU can be given the memory of another."""
    indices = [_arguments.integer(i, c_int32, "a device's index") for i in (index, peer_index)]
    answer = c_bool()
    _library.cuda_can_access_peer(*indices, answer)
    return answer.value


def stream_handle(stream: Any) -> int:
    """The address that stands for a stream in CUDA's C API."""
    if stream is None:
        return 0
    if hasattr(stream, "__cuda_stream__"):
        return _address(_handle_by_protocol(stream.__cuda_stream__))
    return _address(getattr(stream, "cuda_stream", stream))


def _handle_by_protocol(member: Any) -> Any:
    # The protocol's first form was an attribute.
    answer = member() if callable(member) else member
    if not isinstance(answer, (tuple, list)) or len(answer) < 2:
        raise _arguments.wrong_type(answer, "__cuda_stream__()", "a version and a handle")
    return answer[1]


def _address(handle: Any) -> int:
    if isinstance(handle, c_void_p):
        return handle.value or 0
    if isinstance(handle, bool) or not hasattr(handle, "__index__"):
        expected = "None, an integer, a c_void_p, or an object with __cuda_stream__ or cuda_stream"
        raise _arguments.wrong_type(handle, "stream", expected)
    return _arguments.integer(handle, c_size_t, "stream")
