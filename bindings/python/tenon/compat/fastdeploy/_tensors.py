"""FastDeploy's tensors, as named numpy arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _arguments
from ..._errors import InvalidArgumentError
from ..._session import ValueInfo
from ._enums import Device, FDDataType
from ._reports import as_assertions


@dataclass
class TensorInfo:
    """An input or output. A size of -1 may change from run to run."""

    name: str
    shape: list[int]
    dtype: FDDataType


def tensor_info(info: ValueInfo) -> TensorInfo:
    shape = [-1 if size is None else size for size in info.shape or ()]
    return TensorInfo(info.name, shape, FDDataType(info.dtype))


class FDTensor:
    """A named tensor in the host's memory. It is empty until `from_numpy`, or a run, fills it."""

    def __init__(self) -> None:
        self.name = ""
        self._array: NDArray[Any] | None = None
        self._is_shared = False

    @as_assertions()
    def from_numpy(self, array: NDArray[Any], share_buffer: bool = False) -> None:
        """Takes a copy of an array, or with `share_buffer`, the array itself."""
        if not isinstance(array, np.ndarray):
            raise _arguments.wrong_type(array, "array", "a numpy array")
        self._is_shared = _arguments.flag(share_buffer, "share_buffer")
        self._array = array if share_buffer else array.copy()

    @as_assertions()
    def numpy(self) -> NDArray[Any]:
        """A copy of its elements."""
        return elements(self, self.name).copy()

    @property
    def shape(self) -> list[int]:
        """The size of each axis, or [0] while it holds nothing."""
        return [0] if self._array is None else list(self._array.shape)

    @property
    def dtype(self) -> FDDataType:
        """The type of its elements."""
        return FDDataType(None if self._array is None else self._array.dtype.name)

    @property
    def device(self) -> Device:
        """Always the CPU."""
        return Device.CPU

    def __repr__(self) -> str:
        return f"FDTensor(name={self.name!r}, shape={self.shape}, dtype={self.dtype.name})"


def holding(name: str, array: NDArray[Any]) -> FDTensor:
    tensor = FDTensor()
    tensor.name, tensor._array = name, array
    return tensor


def elements(tensor: FDTensor, name: str) -> NDArray[Any]:
    if tensor._array is None:
        raise InvalidArgumentError(f"tensor {name!r} is empty; fill it with from_numpy")
    return tensor._array
