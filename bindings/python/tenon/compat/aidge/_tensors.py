"""Aidge's tensors as numpy arrays, and back."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np


def core() -> Any:
    """Imported late, since a Tenon graph does not need it."""
    return importlib.import_module("aidge_core")


def is_set(tensor: Any) -> bool:
    return tensor is not None and not tensor.is_undefined()


def shape(tensor: Any, dtype: str, sizes: tuple[int, ...]) -> None:
    """Changes the tensor in place, since the nodes that read it share it."""
    if dtype_of(tensor) != dtype:
        tensor.set_datatype(getattr(core().dtype, "boolean" if dtype == "bool" else dtype))
    if tensor.is_undefined() or tuple(tensor.dims) != sizes:
        tensor.resize(list(sizes))
    if not tensor.has_impl():
        tensor.set_backend("cpu")


def dtype_of(tensor: Any) -> str:
    return "bool" if tensor.dtype.name == "boolean" else str(tensor.dtype.name)


def store(tensor: Any, array: Any) -> None:
    shape(tensor, array.dtype.name, array.shape)
    np.asarray(tensor)[...] = array
