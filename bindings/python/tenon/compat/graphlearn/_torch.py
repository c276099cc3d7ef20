"""What the classes share: torch's tensors, and GLT's exceptions."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

from ..._context import Context
from ..._current_device import cuda_current_device
from ..._errors import InvalidArgumentError
from ..._samples import Ids
from ..._tensor import Tensor

TorchTensor = Any


class RefusedError(InvalidArgumentError, RuntimeError, IndexError):
    """Bad input, where GLT raises one of these two, crashes or gives a wrong answer."""


@contextlib.contextmanager
def glt_errors() -> Iterator[None]:
    """A decorator that makes Tenon's refusals of bad values those that GLT's callers catch."""
    try:
        yield
    except InvalidArgumentError as error:
        if isinstance(error, (TypeError, RefusedError)):
            raise
        raise RefusedError(*error.args) from None


def to_torch(array: Ids | Tensor | None) -> TorchTensor:
    if array is None:
        return None
    torch = importlib.import_module("torch")
    return torch.from_dlpack(array) if isinstance(array, Tensor) else torch.from_numpy(array)


@glt_errors()
def gpu_context(index: int | None = None) -> Context:
    """The context of a GPU, by default the current one. It takes turns with the default stream."""
    return Context.shared(f"cuda:{cuda_current_device() if index is None else index}")
