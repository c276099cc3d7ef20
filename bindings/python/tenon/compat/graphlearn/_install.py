"""Puts Tenon in the place of GLT's native module, here and in the processes spawned from here."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from .. import _frameworks
from .._frameworks import Framework, FrameworkError
from . import _patches, _sparse

_GLT = Framework("graphlearn_torch", "graphlearn-torch", "0.2.4", exact=True)
_NATIVE = "py_graphlearn_torch"
# A spawned process inherits `sys.path` but no modules. In this folder it finds a `graphlearn_torch`
# that calls `install`, so it pays nothing unless it uses GLT.
_WORKERS_FOLDER = str(Path(__file__).with_name("_workers"))


def install() -> None:
    """Makes `graphlearn_torch` run on Tenon. Call it before that package is imported.

    It imports GLT, and with it PyTorch and PyG. Processes that `multiprocessing` starts afterwards
    need no call of their own, and a second call does nothing.
    """
    native = sys.modules[__name__.rpartition(".")[0]]
    if imported := sys.modules.get(_GLT.module):
        if getattr(imported, _NATIVE, None) is native:
            return
        raise FrameworkError(
            f"{_GLT.module} is already imported, with its own native module; "
            "call tenon.compat.graphlearn.install() before importing it"
        )
    sys.path[:] = [folder for folder in sys.path if folder != _WORKERS_FOLDER]
    _frameworks.require(_frameworks.TORCH, _frameworks.TORCH_GEOMETRIC, _GLT)
    _patches.apply(_import_glt(native))
    sys.path.insert(0, _WORKERS_FOLDER)


def _import_glt(native: ModuleType) -> ModuleType:
    if importlib.util.find_spec("torch.distributed.rpc") is None:
        raise FrameworkError(
            "this PyTorch has no torch.distributed.rpc, which GLT imports; "
            "run: pip install 'torch<2.17'"
        )
    # PyG comes first, or it would take the stand-in for the whole of torch_sparse.
    _frameworks.import_torch_geometric()
    sys.modules[f"{_GLT.module}.{_NATIVE}"] = native
    with _torch_sparse(), _patches.default_devices():
        glt = importlib.import_module(_GLT.module)
        # GLT leaves this one for its user to import, when its default device would be missed.
        importlib.import_module(f"{_GLT.module}.loader.subgraph_loader")
    setattr(glt, _NATIVE, native)
    return glt


@contextlib.contextmanager
def _torch_sparse() -> Iterator[None]:
    """Has `import torch_sparse` work for a while, so that no package but GLT gets the stand-in."""
    try:
        importlib.import_module("torch_sparse")
    except (ImportError, OSError, RuntimeError, AttributeError):  # Or it is for another PyTorch.
        sys.modules["torch_sparse"] = _sparse
    try:
        yield
    finally:
        if sys.modules["torch_sparse"] is _sparse:
            del sys.modules["torch_sparse"]
