"""The patches for where GLT assumes a GPU or an old PyTorch. docs/graphlearn.md lists them."""

from __future__ import annotations

import contextlib
import inspect
import operator
from collections.abc import Callable
from typing import Any

from .._frameworks import import_torch

# The arguments of `torch.device` in the defaults of GLT's loaders and of its sampler.
_FIRST_GPU = [(0,), ("cuda", 0)]

_CPU_DEFAULTS: dict[str, dict[str, object]] = {
    "data.Graph.__init__": {"mode": "CPU"},
    "data.Feature.__init__": {"with_gpu": False},
    "data.Dataset.init_graph": {"graph_mode": "CPU"},
    "data.Dataset.init_node_features": {"with_gpu": False},
    "data.Dataset.init_edge_features": {"with_gpu": False},
    "data.TableDataset.load": {"graph_mode": "CPU"},
    "sampler.RandomNegativeSampler.__init__": {"mode": "CPU"},
    "distributed.DistDataset.load": {"graph_mode": "CPU", "feature_with_gpu": False},
    "distributed.DistTableDataset.load": {"graph_mode": "CPU", "feature_with_gpu": False},
}

_PARTITION_BOOKS = ("GLTPartitionBook", "RangePartitionBook", "OffsetId2Index")


def default_devices() -> contextlib.AbstractContextManager[Any]:
    """With no GPU, makes the default devices of a GLT that is imported meanwhile the CPU.

    They cannot be changed afterwards: a PyTorch built without CUDA raises on `torch.device(0)`.
    """
    torch = import_torch()
    if _has_gpu(torch):
        return contextlib.nullcontext()

    def call(_mode: Any, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.device and args in _FIRST_GPU:
            return torch.device("cpu")
        return function(*args, **(kwargs or {}))

    mode = type(
        "CpuForFirstGpu", (torch.overrides.TorchFunctionMode,), {"__torch_function__": call}
    )
    manager: contextlib.AbstractContextManager[Any] = mode()
    return manager


def apply(glt: Any) -> None:
    torch = import_torch()
    if not _has_gpu(torch):
        for name, defaults in _CPU_DEFAULTS.items():
            _set_defaults(operator.attrgetter(name)(glt), defaults)
    # Since PyTorch 2.6, `torch.load` refuses the classes that it has not been told of.
    if hasattr(torch.serialization, "add_safe_globals"):
        books = glt.partition.partition_book
        torch.serialization.add_safe_globals([getattr(books, name) for name in _PARTITION_BOOKS])


def _has_gpu(torch: Any) -> bool:
    # Unlike `is_available`, this does not start CUDA, which would break it in a forked child.
    return bool(torch.cuda.device_count())


def _set_defaults(function: Callable[..., Any], changes: dict[str, object]) -> None:
    parameters = inspect.signature(function).parameters.values()
    optional = (parameter for parameter in parameters if parameter.default is not parameter.empty)
    function.__defaults__ = tuple(changes.get(each.name, each.default) for each in optional)
