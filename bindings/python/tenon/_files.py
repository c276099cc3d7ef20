"""npy and safetensors files. A save that fails leaves the old file whole."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _arguments, _library, _tensor_map, _types
from ._arguments import PathLike
from ._context import Context, context_handle
from ._tensor import TensorLike, array_result, tensor_handle

if TYPE_CHECKING:
    from numpy.typing import NDArray


def load_npy(path: PathLike, *, mmap: bool = False, context: Context | None = None) -> NDArray[Any]:
    """Loads an array.

    With `mmap` it is a read-only view of the file, which must not be changed in place meanwhile.
    """
    inputs = context_handle(context), _arguments.path(path), access_code(mmap)
    array: NDArray[Any] = array_result(_library.tensor_load_npy, *inputs)
    return array


def save_npy(path: PathLike, tensor: TensorLike) -> None:
    """Saves an array, under exactly that name."""
    _library.tensor_save_npy(tensor_handle(tensor, "the tensor"), _arguments.path(path))


def load_safetensors(
    path: PathLike, *, mmap: bool = False, context: Context | None = None
) -> dict[str, Any]:
    """Loads named numpy arrays, with a `Tensor` in place of each bfloat16 one.

    With `mmap` they are read-only views of the file, which must not be changed in place meanwhile.
    """
    handle = _load_map(path, mmap, context)
    return _tensor_map.to_dict(handle, _tensor_map.names(handle))


def safetensors_metadata(path: PathLike) -> dict[str, str]:
    """Gives a file's metadata, without reading its tensors."""
    return _tensor_map.metadata(_load_map(path, mmap=True, context=None))


def save_safetensors(
    path: PathLike, tensors: Mapping[str, TensorLike], metadata: Mapping[str, str] | None = None
) -> None:
    """Saves named arrays of any strides."""
    handle = _tensor_map.from_dict(tensors, "tensors")
    if metadata is not None:
        _tensor_map.set_metadata(handle, metadata)
    _library.tensor_map_save_safetensors(handle, _arguments.path(path))


def access_code(mmap: bool) -> int:
    return _types.TENON_ACCESS_MAP if mmap else _types.TENON_ACCESS_COPY


def _load_map(path: PathLike, mmap: bool, context: Context | None) -> _types.TensorMapHandle:
    handle = _types.TensorMapHandle()
    c_path = _arguments.path(path)
    _library.tensor_map_load_safetensors(context_handle(context), c_path, access_code(mmap), handle)
    return handle
