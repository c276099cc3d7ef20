"""PyG's two neighbour loaders, with Tenon's sampler and gather."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch_geometric import loader
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import BaseSampler, NegativeSampling
from torch_geometric.sampler.base import NumNeighbors, SubgraphType
from torch_geometric.typing import InputEdges, InputNodes

from .._sampler import HeteroFanouts
from ._gather import TenonGathers
from ._sampler import NeighborSampler


class NeighborLoader(loader.NeighborLoader):
    """PyG's `NeighborLoader`, with its arguments and its batches. Tenon samples and gathers.

    Further keywords are those of torch's `DataLoader`, such as `batch_size` and `num_workers`.
    """

    def __init__(
        self,
        data: Data | HeteroData,
        num_neighbors: HeteroFanouts | NumNeighbors,
        input_nodes: InputNodes = None,
        input_time: torch.Tensor | None = None,
        replace: bool = False,
        subgraph_type: SubgraphType | str = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: BaseSampler | None = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        arguments = _with_sampler(locals())
        super().__init__(**arguments)

    def filter_fn(self, out: Any) -> Any:
        """Makes a batch of the sampler's output."""
        with TenonGathers():
            return super().filter_fn(out)


class LinkNeighborLoader(loader.LinkNeighborLoader):
    """PyG's `LinkNeighborLoader`, with its arguments and its batches. Tenon samples and gathers.

    Further keywords are those of torch's `DataLoader`, such as `batch_size` and `num_workers`.
    """

    def __init__(
        self,
        data: Data | HeteroData,
        num_neighbors: HeteroFanouts | NumNeighbors,
        edge_label_index: InputEdges = None,
        edge_label: torch.Tensor | None = None,
        edge_label_time: torch.Tensor | None = None,
        replace: bool = False,
        subgraph_type: SubgraphType | str = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: NegativeSampling | None = None,
        neg_sampling_ratio: float | None = None,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: BaseSampler | None = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        arguments = _with_sampler(locals())
        super().__init__(**arguments)

    def filter_fn(self, out: Any) -> Any:
        """Makes a batch of the sampler's output."""
        with TenonGathers():
            return super().filter_fn(out)


_OF_THE_SAMPLER = (
    *("data", "num_neighbors", "subgraph_type", "replace", "disjoint", "temporal_strategy"),
    *("time_attr", "weight_attr", "is_sorted", "directed"),
)


def _with_sampler(variables: Mapping[str, Any]) -> dict[str, Any]:
    """A constructor's arguments as keywords, with Tenon's sampler unless one was given."""
    arguments = {**variables, **variables["kwargs"]}
    for name in ("self", "__class__", "kwargs"):
        del arguments[name]
    if arguments["neighbor_sampler"] is None:
        options = {name: arguments[name] for name in _OF_THE_SAMPLER}
        arguments["neighbor_sampler"] = NeighborSampler(**options, share_memory=_spawns(arguments))
    return arguments


def _spawns(arguments: Mapping[str, Any]) -> bool:
    """Whether workers are sent the loader. Forked ones share the graph where it is."""
    if not arguments.get("num_workers"):
        return False
    # Asking for the start method in the usual way would fix it for the process.
    default = multiprocessing.get_start_method(allow_none=True)
    context = arguments.get("multiprocessing_context") or default
    context = context or multiprocessing.get_all_start_methods()[0]
    return (context if isinstance(context, str) else context.get_start_method()) != "fork"
