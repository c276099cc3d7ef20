"""The ranges of `trt_option.set_shape`, and the file that `collect_trt_shape` keeps."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ... import _arguments
from ..._errors import FileError, InvalidArgumentError
from ..._session import ValueInfo
from ._fields import Shape, TrtBackendOption
from ._option import RuntimeOption
from ._reports import notice

_LEAST, _USUAL, _GREATEST = range(3)


def ranges_path(option: RuntimeOption) -> Path | None:
    """Its name follows from the model and the ranges, so that a file never goes stale."""
    beside = os.fsdecode(_arguments.path(option.trt_option.serialize_file))
    if not option.paddle_infer_option.collect_trt_shape:
        if beside:
            notice("serialize_file has no effect without collect_trt_shape: no engine is saved")
        return None
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tenon")
    folder = Path(beside).absolute().parent if beside else cache
    try:
        digest = hashlib.sha256(_identity(option._model))
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"collect_trt_shape: {error}") from None
    digest.update(repr(sorted(option.trt_option._shapes.items())).encode())
    return folder / f"shape-ranges-{digest.hexdigest()[:16]}.json"


def _identity(model: str | bytes) -> bytes:
    if isinstance(model, bytes):
        return model
    path = Path(model).resolve()
    files = sorted(path.glob("*.pd*")) if path.is_dir() else [path]
    return repr(
        [path, *((file.stat().st_size, file.stat().st_mtime_ns) for file in files)]
    ).encode()


def trial_inputs(trt: TrtBackendOption, inputs: Sequence[ValueInfo]) -> Iterator[dict[str, Any]]:
    """Inputs at the ends of the ranges, and then twice at the usual shapes, to make those so."""
    names = [info.name for info in inputs]
    for name in [*trt._shapes, *trt._data]:
        if name not in names:
            raise InvalidArgumentError(f"trt_option names {name!r}; the inputs are {names}")
    for corner in (_GREATEST, _LEAST, _USUAL, _USUAL):
        yield {info.name: _trial_input(trt, info, corner) for info in inputs}


def _trial_input(trt: TrtBackendOption, info: ValueInfo, corner: int) -> Any:
    shape = trt._shapes[info.name][corner] if info.name in trt._shapes else _fixed_shape(info)
    values = trt._data[info.name][corner] if info.name in trt._data else 1
    try:
        data = np.asarray(values, info.dtype)
        return data.reshape(shape) if data.ndim else np.full(shape, data)
    except (ValueError, TypeError, OverflowError, MemoryError) as error:
        raise InvalidArgumentError(
            f"trt_option: cannot make the {math.prod(shape)} values of {info.name!r}: {error}"
        ) from None


def _fixed_shape(info: ValueInfo) -> Shape:
    if info.shape is None or None in info.shape:
        raise InvalidArgumentError(f"input {info.name!r} has no range; give it one with set_shape")
    return tuple(size or 0 for size in info.shape)
