"""Gathers rows of features."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _arguments, _dtypes, _library, _types
from ._context import Context, context_handle, context_on
from ._errors import InvalidArgumentError, UnsupportedError
from ._tensor import Tensor, TensorLike, array_result, lasting_handle, tensor_handle

_Foreign = Any
"""None, or a dtype of numpy's or torch's that tensors lack. Its elements travel as bytes."""


def gather(
    table: TensorLike,
    ids: TensorLike,
    out: TensorLike | None = None,
    *,
    context: Context | None = None,
) -> Any:
    """`table[ids]`, for a table of any dtype and strides. An id must not be negative.

    It writes to `out` and returns that, if it is given. Otherwise the result is a numpy array, or a
    `Tensor` for bfloat16, whose memory serves a later call once nothing refers to it. A torch
    table of a dtype that `Tensor` lacks, such as complex64, gives a torch tensor.

    It runs on the context's GPU, or else on the table's device. A GPU gives a `Tensor` there.
    """
    foreign = _foreign_dtype(table)
    rows = tensor_handle(_part(table, foreign, "table"), "table")
    inputs = context_handle(context), rows, tensor_handle(ids, "ids")
    if out is None:
        return _restore(array_result(_library.gather, *inputs), foreign)
    _library.gather_into(*inputs, _out_handle(out, foreign))
    return out


class FeatureTable:
    """Arrays, in memory or mapped from files, joined along their first axis without a copy.

    With `id_map`, the row of an id is `id_map[id]`, and an id with no row may map to -1. Torch
    tensors that are not in shared memory are copied, since torch may move them.

    It gathers on `device` if that is a GPU, or else on the first GPU that has a part. Parts on
    other GPUs then need peer access, and those of the host are pinned.
    """

    def __init__(
        self,
        parts: TensorLike | Sequence[TensorLike],
        id_map: TensorLike | None = None,
        *,
        context: Context | None = None,
        device: str | None = None,
    ) -> None:
        c_context = context_on(device, context)
        # A copy of a part stays on the host.
        host = context if context is None or context.device == "cpu:0" else None
        arrays = parts if isinstance(parts, (list, tuple)) else [parts]
        self._foreign = _foreign_dtype(arrays[0]) if arrays else None
        named = {f"part {index}": part for index, part in enumerate(arrays)}
        handles = [
            lasting_handle(_part(part, self._foreign, what), what, host)
            for what, part in named.items()
        ]
        c_parts = _types.handle_array(_types.TensorHandle, handles)
        c_map = None if id_map is None else lasting_handle(id_map, "id_map", host)
        self._handle = _types.FeatureTableHandle()
        self._handle.keeps = handles, c_map
        _library.feature_table_create(c_context, c_parts, len(handles), c_map, self._handle)

    def gather(self, ids: TensorLike, out: TensorLike | None = None) -> Any:
        """As `tenon.gather`."""
        inputs = self._handle, tensor_handle(ids, "ids")
        if out is None:
            return self._rows(array_result(_library.feature_table_gather, *inputs))
        _library.feature_table_gather_into(*inputs, _out_handle(out, self._foreign))
        return out

    def _rows(self, gathered: Any) -> Any:
        return _restore(gathered, self._foreign)


def _foreign_dtype(source: Any) -> _Foreign:
    if isinstance(source, np.ndarray):
        is_known = source.dtype.isnative and _dtypes.code_of_numpy(source.dtype) is not None
        return None if is_known or source.dtype.hasobject else source.dtype
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(source, torch.Tensor):
        return None
    is_known = str(source.dtype).removeprefix("torch.") in _dtypes.NAMES.values()
    is_plain = source.layout is torch.strided and not source.is_quantized
    return source.dtype if is_plain and not is_known else None


def _as_known(source: Any, foreign: _Foreign, what: str) -> Any:
    """The source itself, or a view of it with an axis of bytes."""
    own = _foreign_dtype(source)
    if own is None and foreign is None:
        return source
    if type(own) is not type(foreign) or own != foreign:
        found = getattr(source, "dtype", None)
        raise InvalidArgumentError(f"{what} has dtype {found}; expected that of the table")
    if isinstance(source, np.ndarray):
        return source[..., None].view(np.uint8)
    return source.resolve_conj().unsqueeze(-1).view(sys.modules["torch"].uint8)


def _part(source: Any, foreign: _Foreign, what: str) -> Any:
    if foreign is not None and np.ndim(source) == 0:  # Its bytes would be taken for rows.
        raise InvalidArgumentError(f"{what} is a scalar; expected an axis of rows")
    return _as_known(source, foreign, what)


def _out_handle(out: TensorLike, foreign: _Foreign) -> _types.TensorHandle:
    # The library would be given a copy of these, and the rows would be lost.
    if isinstance(out, np.generic):
        raise _arguments.wrong_type(out, "out", "an array")
    if isinstance(out, np.ndarray) and not out.flags.c_contiguous:
        raise InvalidArgumentError(f"out has strides {out.strides}; expected a contiguous array")
    if getattr(out, "is_conj", bool)():
        raise InvalidArgumentError("out is a conjugate view; expected a plain tensor")
    return tensor_handle(_as_known(out, foreign, "out"), "out")


def _restore(rows: Any, foreign: _Foreign) -> Any:
    if foreign is None:
        return rows
    if isinstance(foreign, np.dtype):
        if isinstance(rows, Tensor):
            raise UnsupportedError(f"the table has dtype {foreign}, which {rows.device} lacks")
        return rows.view(foreign)[..., 0]
    torch = sys.modules["torch"]
    rows = torch.from_dlpack(rows) if isinstance(rows, Tensor) else torch.from_numpy(rows)
    if rows.numel() == 0:  # Its strides may be any, which a view would refuse.
        return rows.new_empty(rows.shape[:-1], dtype=foreign)
    return rows.view(foreign)[..., 0]
