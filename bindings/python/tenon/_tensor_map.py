"""Dicts to the library's tensor maps, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _arguments, _library
from ._tensor import TensorLike, array_or_tensor, tensor_handle
from ._types import TensorHandle, TensorMapHandle


def from_dict(
    tensors: Mapping[str, TensorLike],
    what: str,
    borrow: Callable[[object, str], TensorHandle] = tensor_handle,
) -> TensorMapHandle:
    handle = TensorMapHandle()
    handle.keeps = []
    _library.tensor_map_create(handle)
    for name, source in _arguments.pairs(tensors, what):
        key = _arguments.text(name, "a tensor's name")
        tensor = borrow(source, f"tensor {name!r}")
        handle.keeps.append(tensor)
        _library.tensor_map_set(handle, key, tensor)
    return handle


def names(handle: TensorMapHandle) -> list[str]:
    count = _library.get_count(_library.tensor_map_count, handle)
    return [_library.get_string(_library.tensor_map_name_at, handle, i) for i in range(count)]


def to_dict(handle: TensorMapHandle, names: Iterable[str]) -> dict[str, Any]:
    """The tensors of a map that the library made, given their names in order."""
    tensors = {}
    for index, name in enumerate(names):
        tensor = TensorHandle()
        _library.tensor_map_get_at(handle, index, tensor)
        tensors[name] = array_or_tensor(tensor)
    return tensors


def result(function: _library.Function, *arguments: object) -> dict[str, Any]:
    """Calls a function that gives a map through its last parameter."""
    handle = TensorMapHandle()
    function(*arguments, handle)
    return to_dict(handle, names(handle))


def metadata(handle: TensorMapHandle) -> dict[str, str]:
    count, at = _library.tensor_map_metadata_count, _library.tensor_map_metadata_at
    return _library.get_pairs(count, at, handle)


def set_metadata(handle: TensorMapHandle, pairs: Mapping[str, str]) -> None:
    for key, value in _arguments.pairs(pairs, "metadata"):
        c_key = _arguments.text(key, "a metadata key")
        _library.tensor_map_set_metadata(handle, c_key, _arguments.text(value, f"metadata {key!r}"))
