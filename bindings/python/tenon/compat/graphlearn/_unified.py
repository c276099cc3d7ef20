"""GLT's table of rows over several GPUs and the host, and its sharing between processes."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._current_device import cuda_can_access_peer
from ..._errors import InvalidArgumentError, UnsupportedError
from ..._features import FeatureTable
from ..._tensor import Tensor
from .._frameworks import import_torch
from ._torch import RefusedError, TorchTensor, glt_errors, gpu_context, to_torch

_HOST = -1
# CUDA refuses to open a handle in the process that it came from.
_EXPORTED: weakref.WeakValueDictionary[bytes, Tensor] = weakref.WeakValueDictionary()

CudaIpc = tuple[int, bytes, list[int]]
"""A device, the handle of memory on it, and a shape."""


class SharedTensor:
    """Names a GPU's part of a `UnifiedTensor`, which its own process must keep meanwhile."""

    def __init__(self) -> None:
        self._ipc: CudaIpc | None = None

    def share_cuda_ipc(self) -> CudaIpc:
        """What another process gives to `from_cuda_ipc`. It can be pickled."""
        if self._ipc is None:
            raise RefusedError("the SharedTensor is empty; expected a call of from_cuda_ipc first")
        return self._ipc

    def from_cuda_ipc(self, cuda_ipc: CudaIpc) -> None:
        """Names the part that `share_cuda_ipc` described."""
        device, handle, shape = cuda_ipc
        self._ipc = device, bytes(handle), list(shape)


class _Part(NamedTuple):
    device: int
    shape: list[int]
    rows: Any
    """Each row's bytes, since Tenon lacks some of torch's dtypes."""


class UnifiedTensor:
    """Parts on GPUs and in pinned memory, joined along their first axis and read by `device`."""

    def __init__(self, device: int, dtype: Any, /) -> None:
        self._context, self._device, self._dtype = gpu_context(device), device, dtype
        self._torch = import_torch()
        if str(dtype).startswith("torch.q"):
            raise UnsupportedError(f"dtype is {dtype}; expected one that is not quantised")
        self._parts: list[_Part] = []
        self._table: FeatureTable | None = None

    def init_from(self, tensors: Sequence[TorchTensor], tensor_devices: Sequence[int]) -> None:
        """Copies each tensor of the CPU to its GPU, or pins it if its device is -1."""
        if len(tensors) != len(tensor_devices):
            raise RefusedError(
                f"there are {len(tensors)} tensors for {len(tensor_devices)} devices"
            )
        self._append([self._place(*pair) for pair in zip(tensors, tensor_devices)])

    def append_cpu_tensor(self, cpu_tensor: TorchTensor) -> None:
        """Adds rows that stay in the host's memory."""
        self._append([self._place(cpu_tensor, _HOST)])

    def append_shared_tensor(self, shared_tensor: SharedTensor) -> None:
        """Adds rows that are already on a GPU, without a copy."""
        device, handle, shape = shared_tensor.share_cuda_ipc()
        self._ensure_access(device)
        rows = _EXPORTED.get(handle)
        if rows is None:
            rows = Tensor.open_ipc(handle, self._in_bytes(shape), "uint8", context=self._context)
        self._append([_Part(device, shape, rows)])

    @glt_errors()
    def __getitem__(self, indices: TorchTensor) -> TorchTensor:
        if self._table is None:
            self._table = FeatureTable([part.rows for part in self._parts], context=self._context)
        rows = to_torch(self._table.gather(indices.reshape(-1)))
        shape = [len(rows), *self.shape()[1:]]
        if rows.numel() == 0:  # Its strides may be any, which a view would refuse.
            return rows.new_empty(shape, dtype=self._dtype)
        return rows.view(self._dtype).view(shape)

    def share_cuda_ipc(self) -> list[SharedTensor]:
        """One for each part that is on a GPU."""
        return [_shared(part) for part in self._parts if part.device != _HOST]

    def shape(self) -> list[int]:
        """That of all the parts together, or [] if there are none."""
        if not self._parts:
            return []
        return [sum(part.shape[0] for part in self._parts), *self._parts[0].shape[1:]]

    def device(self) -> int:
        """The GPU that reads the rows."""
        return self._device

    def size(self, dim: int) -> int:
        """The size of an axis."""
        return self.shape()[dim] if self._parts else 0

    def stride(self, dim: int) -> int:
        """The step along an axis, in elements, as if the parts were one."""
        return math.prod(self.shape()[dim + 1 :])

    def numel(self) -> int:
        """How many elements the parts hold."""
        return math.prod(self.shape())

    def _place(self, tensor: TorchTensor, device: int) -> _Part:
        if tensor.dtype != self._dtype or tensor.ndim == 0:
            found = f"{tensor.dtype} {list(tensor.shape)}"
            raise RefusedError(f"the tensor is {found}; expected rows of {self._dtype}")
        shape = list(tensor.shape)
        flat = tensor.detach().resolve_conj().contiguous().view(-1)
        rows = flat.view(self._torch.uint8).view(self._in_bytes(shape))
        if device < 0:
            return _Part(_HOST, shape, rows)
        self._ensure_access(device)
        copy = Tensor.zeros(rows.shape, "uint8", context=gpu_context(device), shareable=True)
        copy.copy_from(rows)
        return _Part(device, shape, copy)

    def _append(self, parts: list[_Part]) -> None:
        shapes = [part.shape for part in self._parts + parts]
        if any(shape[1:] != shapes[0][1:] for shape in shapes):
            raise RefusedError(f"the parts have shapes {shapes}; expected rows of one shape")
        self._parts, self._table = self._parts + parts, None

    def _ensure_access(self, device: int) -> None:
        if device != self._device and not cuda_can_access_peer(self._device, device):
            raise InvalidArgumentError(f"cuda:{self._device} has no peer access to cuda:{device}")

    def _in_bytes(self, shape: list[int]) -> list[int]:
        element_bytes = self._torch.empty(0, dtype=self._dtype).element_size()
        return [shape[0], math.prod(shape[1:]) * element_bytes]


def _shared(part: _Part) -> SharedTensor:
    shared, handle = SharedTensor(), part.rows.ipc_handle()
    shared.from_cuda_ipc((part.device, handle, part.shape))
    _EXPORTED[handle] = part.rows
    return shared
