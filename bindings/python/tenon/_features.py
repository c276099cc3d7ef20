"""Gathers rows of features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Optional

import numpy as np

from . import _arguments, _dtypes, _library, _types
from ._context import Context, context_handle
from ._errors import InvalidArgumentError
from ._tensor import TensorLike, array_result, optional_tensor_handle, tensor_handle

_Foreign = Optional["np.dtype[Any]"]
"""A dtype of numpy's that tensors cannot have. Its elements travel as an axis of bytes."""


def gather(
    table: TensorLike,
    ids: TensorLike,
    out: TensorLike | None = None,
    *,
    context: Context | None = None,
) -> Any:
    """`table[ids]`, for a table of any dtype and strides. An id must not be negative.

    It writes to `out` and returns that, if it is given. Otherwise the result is a numpy array, or a
    `Tensor` for bfloat16, whose memory serves a later call once nothing refers to it.
    """
    foreign = _foreign_dtype(table)
    inputs = context_handle(context), _part(table, foreign, "table"), tensor_handle(ids, "ids")
    if out is None:
        return _restore(array_result(_library.gather, *inputs), foreign)
    _library.gather_into(*inputs, _out_handle(out, foreign))
    return out


class FeatureTable:
    """Arrays, in memory or mapped from files, joined along their first axis without a copy.

    With `id_map`, the row of an id is `id_map[id]`, and an id with no row may map to -1.
    """

    def __init__(
        self,
        parts: TensorLike | Sequence[TensorLike],
        id_map: TensorLike | None = None,
        *,
        context: Context | None = None,
    ) -> None:
        arrays = parts if isinstance(parts, (list, tuple)) else [parts]
        self._foreign = _foreign_dtype(arrays[0]) if arrays else None
        handles = [_part(part, self._foreign, f"part {i}") for i, part in enumerate(arrays)]
        c_parts = _types.handle_array(_types.TensorHandle, handles)
        c_map = optional_tensor_handle(id_map, "id_map")
        self._handle = _types.FeatureTableHandle()
        self._handle.keeps = handles, c_map
        c_context = context_handle(context)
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


def _foreign_dtype(source: object) -> _Foreign:
    if not isinstance(source, np.ndarray) or source.dtype.hasobject:
        return None
    is_known = source.dtype.isnative and _dtypes.code_of_numpy(source.dtype) is not None
    return None if is_known else source.dtype


def _handle(source: Any, foreign: _Foreign, what: str) -> _types.TensorHandle:
    if foreign is None and _foreign_dtype(source) is None:
        return tensor_handle(source, what)
    if foreign is None or not isinstance(source, np.ndarray) or source.dtype != foreign:
        found = getattr(source, "dtype", None)
        raise InvalidArgumentError(f"{what} has dtype {found}; expected that of the table")
    return tensor_handle(source[..., None].view(np.uint8), what)


def _part(source: Any, foreign: _Foreign, what: str) -> _types.TensorHandle:
    if foreign is not None and np.ndim(source) == 0:  # Its bytes would be taken for rows.
        raise InvalidArgumentError(f"{what} is a scalar; expected an axis of rows")
    return _handle(source, foreign, what)


def _out_handle(out: TensorLike, foreign: _Foreign) -> _types.TensorHandle:
    # The library would be given a copy of these, and the rows would be lost.
    if isinstance(out, np.generic):
        raise _arguments.wrong_type(out, "out", "an array")
    if isinstance(out, np.ndarray) and not out.flags.c_contiguous:
        raise InvalidArgumentError(f"out has strides {out.strides}; expected a contiguous array")
    return _handle(out, foreign, "out")


def _restore(rows: Any, foreign: _Foreign) -> Any:
    return rows if foreign is None else rows.view(foreign)[..., 0]
