"""What the classes share: torch's tensors, and GLT's exceptions."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

from ..._errors import InvalidArgumentError
from ..._samples import Ids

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


def to_torch(array: Ids | None) -> TorchTensor:
    return None if array is None else importlib.import_module("torch").from_numpy(array)
