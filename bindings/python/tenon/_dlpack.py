"""DLPack's Python protocol: tensors in capsules."""

from __future__ import annotations

import ctypes
import sys
from ctypes import c_char_p, c_uint32, c_uint64, c_void_p, py_object
from typing import Any

import numpy as np

from . import _library
from ._errors import ExportError, UnsupportedError
from ._types import TENON_DEVICE_CUDA, TensorHandle

LEGACY_STREAM = 1
NO_STREAM = -1
_VERSION = (1, 0)
_FLAG_READ_ONLY = 1
_VERSIONED, _USED_VERSIONED = b"dltensor_versioned", b"used_dltensor_versioned"
_LEGACY, _USED_LEGACY = b"dltensor", b"used_dltensor"


def _python_api(name: str, result: Any) -> Any:
    # A prototype of our own leaves the shared `ctypes.pythonapi` as other packages have set it.
    return ctypes.PYFUNCTYPE(result, py_object, c_char_p)((name, ctypes.pythonapi))


_is_named = _python_api("PyCapsule_IsValid", ctypes.c_int)
_pointer = _python_api("PyCapsule_GetPointer", c_void_p)
_rename = _python_api("PyCapsule_SetName", ctypes.c_int)

_DLTensor = c_uint64 * 6  # Only ever copied whole.


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("manager_ctx", c_void_p),
        ("deleter", ctypes.PYFUNCTYPE(None, c_void_p)),
        ("flags", c_uint64),
        ("dl_tensor", _DLTensor),
    )


def _capsule_of(source: Any, max_version: tuple[int, int] | None, **keywords: int) -> Any:
    try:
        return source.__dlpack__(max_version=max_version, **keywords)
    except TypeError:  # The producer is older than the keyword.
        return source.__dlpack__(**keywords)


def _capsule_on_gpu(source: Any) -> Any:
    """Any context may come to use the tensor, so the default stream is where the two sides meet."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(source, torch.Tensor):
        return _capsule_of(source, _VERSION, stream=LEGACY_STREAM)
    # PyTorch exports only the tensors of its current device.
    with torch.cuda.device(source.device):
        return _capsule_of(source, _VERSION, stream=LEGACY_STREAM)


def take(source: Any) -> TensorHandle:
    """A handle to the memory of an object that has `__dlpack__`."""
    try:
        device = source.__dlpack_device__() if hasattr(source, "__dlpack_device__") else (None,)
        is_on_gpu = device[0] == TENON_DEVICE_CUDA
        capsule = _capsule_on_gpu(source) if is_on_gpu else _capsule_of(source, _VERSION)
    except Exception as error:
        raise UnsupportedError(f"__dlpack__ failed: {error}") from error
    if _is_named(capsule, _VERSIONED):
        name, used_name, take_over = _VERSIONED, _USED_VERSIONED, _library.tensor_from_dlpack
    elif _is_named(capsule, _LEGACY):
        name, used_name, take_over = _LEGACY, _USED_LEGACY, _library.tensor_from_dlpack_legacy
    else:
        raise UnsupportedError(f"__dlpack__ gave {capsule!r}; expected an unused DLPack capsule")
    managed, handle = _pointer(capsule, name), TensorHandle()
    # Renamed first, so that not even an interrupt can leave the tensor with two owners.
    _rename(capsule, used_name)
    try:
        take_over(managed, handle)
    finally:
        if not handle:
            _rename(capsule, name)
    if is_on_gpu:
        _library.tensor_wait_for_stream(handle, LEGACY_STREAM)
    return handle


class _Export:
    """Owns an exported tensor, and looks to numpy like an empty array."""

    def __init__(self, handle: TensorHandle) -> None:
        self.handle = handle
        self.address = c_void_p()
        _library.tensor_to_dlpack(handle, self.address)
        self.managed = ctypes.cast(self.address, ctypes.POINTER(_Versioned)).contents
        data = (self.address.value, False)
        self.__array_interface__ = {"version": 3, "shape": (0,), "typestr": "|u1", "data": data}

    def __del__(self) -> None:
        if hasattr(self, "managed"):
            self.managed.deleter(self.address)


def give(handle: TensorHandle, max_version: tuple[int, int] | None) -> Any:
    """A capsule that shares a tensor's memory.

    A capsule needs a destructor in C: one made with ctypes breaks when it is called while an
    exception is being raised, as it is whenever a consumer refuses the tensor. So numpy makes a
    capsule that keeps the export alive, and the export's description then replaces numpy's.
    """
    export = _Export(handle)
    capsule = _capsule_of(np.asarray(export), max_version)
    if _is_named(capsule, _VERSIONED):
        outer = _Versioned.from_address(_pointer(capsule, _VERSIONED))
        outer.flags, outer.dl_tensor = export.managed.flags, export.managed.dl_tensor
    elif export.managed.flags & _FLAG_READ_ONLY:
        raise ExportError(
            "the tensor is read-only, which DLPack can say only from version 1.0; "
            "export a copy, or use numpy 2.1 or later and a consumer that asks for that version"
        )
    else:
        _DLTensor.from_address(_pointer(capsule, _LEGACY))[:] = export.managed.dl_tensor[:]
    return capsule
