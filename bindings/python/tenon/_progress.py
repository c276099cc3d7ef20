"""Runs a long call of the library's so that it reports progress and Ctrl-C stops it."""

from __future__ import annotations

import threading
from typing import Any, Callable, Optional

from . import _arguments, _types

Progress = Callable[[int, Optional[int]], object]


def run(call: Callable[[Any], None], progress: Progress | None) -> None:
    """Calls `call(callback)`, and raises whatever it, `progress` or a signal's handler raised.

    It does so on a thread of its own. On the main thread, a handler would raise just as the
    callback is entered, where nothing can catch it, and ctypes would drop the exception.
    """
    if progress is not None and not callable(progress):
        raise _arguments.wrong_type(progress, "progress", "a function or None")
    errors: list[BaseException] = []
    has_ended = threading.Event()

    def report(_user_data: object, read_bytes: int, total_bytes: int) -> int:
        try:
            if progress is not None:
                is_known = total_bytes != _types.TENON_UNKNOWN_BYTES
                progress(read_bytes, total_bytes if is_known else None)
        except BaseException as error:
            errors.append(error)
        return len(errors)

    def work() -> None:
        try:
            call(_types.ProgressFn(report))
        except BaseException as error:
            errors.append(error)
        has_ended.set()

    try:
        # Python would kill a daemon thread at exit, with the library's frames on its stack.
        threading.Thread(target=work, name="tenon-progress", daemon=False).start()
        has_ended.wait()
    except BaseException as error:
        errors.append(error)
        raise
    if errors:
        raise errors[0]
