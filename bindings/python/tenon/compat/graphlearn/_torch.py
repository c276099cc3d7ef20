"""What the classes share: torch's tensors and threads, and GLT's exceptions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from ..._context import Context
from ..._csr import Csr
from ..._current_device import cuda_current_device
from ..._errors import InvalidArgumentError
from ..._tensor import Tensor
from .._frameworks import import_torch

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


def to_torch(array: NDArray[Any] | Tensor | None) -> TorchTensor:
    if array is None:
        return None
    torch = import_torch()
    return torch.from_dlpack(array) if isinstance(array, Tensor) else torch.from_numpy(array)


def cpu_context() -> Context:
    """As many threads as PyTorch has now, which GLT and PyTorch lower in their workers."""
    return _context_of(import_torch().get_num_threads())


@functools.cache
def _context_of(threads: int) -> Context:
    shared = Context.shared()
    return shared if shared.threads <= threads else Context(threads)


def context_for(csr: Csr) -> Context:
    return cpu_context() if csr.device == "cpu:0" else Context.shared(csr.device)


@glt_errors()
def gpu_context(index: int | None = None) -> Context:
    """The context of a GPU, by default the current one. It takes turns with the default stream."""
    return Context.shared(f"cuda:{cuda_current_device() if index is None else index}")
