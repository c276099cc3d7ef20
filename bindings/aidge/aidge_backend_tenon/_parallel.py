"""Has Aidge's parallel scheduler raise the errors of Tenon's kernels.

Its threads catch nothing, so an exception in one would end the process. While it runs, a kernel
that fails keeps its error instead, to be raised when the scheduler returns.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tenon import _log


def raise_errors_of(scheduler_class: type, native: ModuleType) -> None:
    for name in ("forward", "backward"):
        setattr(scheduler_class, name, _raising(getattr(scheduler_class, name), native))


def _raising(method: Callable[..., Any], native: ModuleType) -> Callable[..., Any]:
    @functools.wraps(method)
    def run(scheduler: Any, *arguments: Any, **keywords: Any) -> Any:
        view = scheduler.graph_view()
        native.begin_parallel_run(view)
        try:
            # The scheduler keeps the GIL, so its threads cannot call a log callback in Python.
            with _log.paused():
                return method(scheduler, *arguments, **keywords)
        finally:
            native.end_parallel_run(view)

    return run
