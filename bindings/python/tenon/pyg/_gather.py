"""Has Tenon gather a batch's features, while PyG still decides which attributes those are."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from .. import _dtypes
from .._features import gather
from ._threads import torch_sized_context

_DTYPES = {getattr(torch, name) for name in _dtypes.NAMES.values() if hasattr(torch, name)}


class TenonGathers(TorchFunctionMode):
    """While a thread is within it, `torch.index_select` of a plain table's rows runs on Tenon.

    Tenon reuses the memory of dropped batches, and fresh pages are most of a gather's cost.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        # By name, since PyG rebinds `torch.index_select` to a wrapper of the one that comes here.
        if getattr(func, "__name__", None) == "index_select" and len(args) == 3:
            (table, axis, ids), out = args, kwargs.get("out")
            if axis == 0 and _can_gather(table, ids, out):
                return _gather(table, ids, out)
        return func(*args, **kwargs)


def _can_gather(table: Any, ids: Any, out: Any) -> bool:
    if not (_is_plain(table) and table.dim() > 0 and _is_plain(ids)):
        return False
    if ids.dim() != 1 or ids.dtype != torch.int64:
        return False
    shape = (len(ids), *table.shape[1:])
    return out is None or (_is_plain(out) and out.shape == shape and out.is_contiguous())


def _is_plain(tensor: Any) -> bool:
    """Torch keeps the others: those on a GPU, and those that a gradient must reach."""
    return (
        type(tensor) is torch.Tensor
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and tensor.dtype in _DTYPES
        and not (tensor.requires_grad or tensor.is_nested or tensor.is_neg())
    )


def _gather(table: torch.Tensor, ids: torch.Tensor, out: torch.Tensor | None) -> torch.Tensor:
    rows = gather(table, ids, out, context=torch_sized_context())
    if out is not None:
        return out
    return torch.from_numpy(rows) if isinstance(rows, np.ndarray) else torch.from_dlpack(rows)
