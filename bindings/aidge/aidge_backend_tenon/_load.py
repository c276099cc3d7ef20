"""Loads the compiled module, after the two libraries that it calls."""

from __future__ import annotations

import ctypes
import importlib
from types import ModuleType

import tenon
from tenon.compat._frameworks import Framework, FrameworkError, require

from ._parallel import raise_errors_of

# The module is compiled against Aidge's classes, which change with each release.
AIDGE = Framework("aidge_core", "aidge-core", "0.10.1", exact=True)


def load() -> ModuleType:
    require(AIDGE)
    core = importlib.import_module(AIDGE.module)
    # The module is not linked to a path, so that it shares whichever library `tenon` has loaded.
    ctypes.CDLL(tenon.get_library(), ctypes.RTLD_GLOBAL)
    native = importlib.import_module("._native", __package__)
    # Aidge keeps its tables inside pybind11, where only builds of the same ABI find them.
    if "tenon" not in core.get_keys_ReLUOp():
        raise FrameworkError(
            "aidge_backend_tenon and aidge-core were built with different versions of pybind11; "
            f"run: pip install {AIDGE.requirement}, and then install aidge-backend-tenon again"
        )
    raise_errors_of(core.ParallelScheduler, native)
    return native
