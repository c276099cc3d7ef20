"""A `Data` or `HeteroData` as Tenon's graphs: a CSR for each type of edge."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import SparseTensor

from .. import _arguments
from .._csr import Csr
from .._errors import InvalidArgumentError, UnsupportedError
from .._samples import EdgeType
from ._threads import torch_sized_context

NODE, EDGE = "node", ("node", "to", "node")
"""The types of a `Data`, which is sampled as a typed graph with one of each."""

_ARRAYS = ("indptr", "indices", "edge_ids", "weights", "times")
_TIMES = torch.iinfo(torch.int64)


@dataclass(frozen=True)
class Layout:
    """What a graph is built for."""

    time_attr: str | None
    weight_attr: str | None
    is_backward: bool
    """Whether a node draws the targets of its edges. PyG's usual way is to draw the sources."""
    is_sorted: bool
    share_memory: bool

    def oriented(self, edge_type: EdgeType) -> EdgeType:
        """PyG's edge type as Tenon's, which starts at the node that draws, or the reverse."""
        return edge_type if self.is_backward else edge_type[::-1]


class Topology:
    """The graphs, by Tenon's edge types. Their edge ids are positions in `edge_index`."""

    def __init__(self, data: Data | HeteroData, layout: Layout) -> None:
        self.layout, self.is_hetero = layout, isinstance(data, HeteroData)
        nodes, edges = _stores(data)
        self.edge_types = list(edges)
        self.node_counts = {name: _node_count(name, nodes) for name in _node_types(nodes, edges)}
        self.node_times, edge_times = _times(nodes, edges, layout.time_attr)
        weights = _attributes(edges, layout.weight_attr)
        if layout.weight_attr is not None and not weights:
            raise InvalidArgumentError(
                f"weight_attr is {layout.weight_attr!r}; expected an attribute of edges"
            )
        # Tenon knows a type of node only from a graph, so one with no edges gets an empty one.
        joined = {name for key in edges for name in key[::2]}
        edges |= {(name, "", name): {} for name in self.node_counts if name not in joined}
        self.graphs = {
            layout.oriented(key): self._build(key, store, weights.get(key), edge_times.get(key))
            for key, store in edges.items()
        }
        self._shared: dict[EdgeType, dict[str, Any]] = {}
        if layout.share_memory:
            self._move_to_shared_memory()

    def __getstate__(self) -> dict[str, Any]:
        graphs = {key: self._shared.get(key) or _arrays(csr) for key, csr in self.graphs.items()}
        return {**vars(self), "graphs": graphs}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._adopt(state["graphs"])

    def _move_to_shared_memory(self) -> None:
        """Torch sends such tensors to a spawned worker without a copy."""
        for key, csr in self.graphs.items():
            arrays = _arrays(csr).items()
            self._shared[key] = {name: torch.tensor(at).share_memory_() for name, at in arrays}
        self._adopt(self._shared)

    def _adopt(self, graphs: dict[EdgeType, dict[str, Any]]) -> None:
        context = torch_sized_context()
        self.graphs = {
            key: Csr(**arrays, column_count=self.node_counts[key[2]], context=context)
            for key, arrays in graphs.items()
        }

    def _build(self, edge_type: EdgeType, store: Any, weights: Any, times: Any) -> Csr:
        layout, where = self.layout, f"edge type {edge_type}: " if self.is_hetero else ""
        row_type, _, column_type = layout.oriented(edge_type)
        sources, targets = _ends(store, where)
        _check_ids(sources, self.node_counts[edge_type[0]], f"{where}edge_index[0]")
        _check_ids(targets, self.node_counts[edge_type[2]], f"{where}edge_index[1]")
        rows, columns = (sources, targets) if layout.is_backward else (targets, sources)
        if layout.is_sorted and bool((rows[1:] < rows[:-1]).any()):
            axis = int(not layout.is_backward)
            raise InvalidArgumentError(f"{where}is_sorted is on, but edge_index[{axis}] is not")
        if layout.weight_attr is not None:
            weights = _edge_weights(weights, len(rows), f"{where}{layout.weight_attr}")
        if column_type in self.node_times:
            times = self.node_times[column_type][columns]
        if layout.time_attr is not None:
            times = _edge_times(times, len(rows), f"{where}{layout.time_attr}")
        return Csr.from_edges(
            rows,
            columns,
            weights=weights,
            times=times,
            row_count=self.node_counts[row_type],
            column_count=self.node_counts[column_type],
            sort_rows=False,
            number_edges=not layout.is_sorted,
            context=torch_sized_context(),
        )


def time_limits(times: torch.Tensor, count: int) -> torch.Tensor:
    """PyG takes edges from up to a seed's time, and Tenon from before its limit."""
    return _integer_times(times, count, "the seeds' time").clamp(max=_TIMES.max - 1) + 1


def _stores(data: object) -> tuple[dict[str, Any], dict[EdgeType, Any]]:
    if isinstance(data, HeteroData):
        return dict(data.node_items()), dict(data.edge_items())
    if isinstance(data, Data):
        return {NODE: data}, {EDGE: data}
    if isinstance(data, tuple):
        raise UnsupportedError("data is a (FeatureStore, GraphStore); expected Data or HeteroData")
    raise _arguments.wrong_type(data, "data", "Data or HeteroData")


def _node_types(nodes: dict[str, Any], edges: dict[EdgeType, Any]) -> list[str]:
    return list(dict.fromkeys([*nodes, *(name for key in edges for name in key[::2])]))


def _node_count(name: str, nodes: dict[str, Any]) -> int:
    count = nodes[name].num_nodes if name in nodes else None
    if count is None:
        raise InvalidArgumentError(f"the count of {name!r} is unknown; expected x or num_nodes")
    return int(count)


def _attributes(stores: dict[Any, Any], name: str | None) -> dict[Any, Any]:
    return {key: store[name] for key, store in stores.items() if name and name in store}


def _times(
    nodes: dict[str, Any], edges: dict[EdgeType, Any], name: str | None
) -> tuple[dict[str, torch.Tensor], dict[EdgeType, Any]]:
    """The times of nodes and those of edges, by type. At most one of the two has any."""
    of_nodes, of_edges = _attributes(nodes, name), _attributes(edges, name)
    data = nodes.get(NODE)
    if of_nodes and isinstance(data, Data):
        of_nodes, of_edges = (of_nodes, {}) if data.is_node_attr(name) else ({}, of_edges)
    if name is not None and bool(of_nodes) == bool(of_edges):
        raise InvalidArgumentError(
            f"time_attr is {name!r}; expected an attribute of either nodes or edges"
        )
    counts = {key: nodes[key].num_nodes for key in of_nodes}
    return {key: _integer_times(of_nodes[key], counts[key], str(name)) for key in counts}, of_edges


def _ends(store: Any, where: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The sources and the targets of the edges."""
    if "adj_t" in store and isinstance(store["adj_t"], SparseTensor):
        targets, sources, _ = store["adj_t"].coo()
        return sources.cpu(), targets.cpu()
    for name in ("adj", "adj_t"):
        if name in store:
            raise UnsupportedError(
                f"{where}{name} is a {type(store[name]).__name__}; "
                "expected edge_index, or a torch_sparse.SparseTensor as adj_t"
            )
    pairs = store["edge_index"] if "edge_index" in store else torch.empty(2, 0, dtype=torch.int64)
    if not isinstance(pairs, torch.Tensor):
        raise _arguments.wrong_type(pairs, f"{where}edge_index", "a torch.Tensor")
    if pairs.dim() != 2 or len(pairs) != 2 or pairs.dtype not in (torch.int32, torch.int64):
        raise InvalidArgumentError(
            f"{where}edge_index is {pairs.dtype} of shape {list(pairs.shape)}; "
            "expected int64 or int32 of shape [2, edges]"
        )
    plain = (pairs.as_tensor() if hasattr(pairs, "as_tensor") else pairs).cpu()  # An EdgeIndex.
    return plain[0], plain[1]


def _check_ids(ids: torch.Tensor, count: int, what: str) -> None:
    """Tenon would refuse them too, but it calls PyG's sources targets."""
    for extreme in map(int, ids.aminmax() if len(ids) else ()):
        if not 0 <= extreme < count:
            raise InvalidArgumentError(f"{what} has {extreme}; expected ids of {count} nodes")


def _edge_weights(weights: Any, count: int, what: str) -> torch.Tensor:
    """A type with no weights is sampled uniformly."""
    if weights is None:
        return torch.ones(count, dtype=torch.float32)
    vector = _vector(weights, count, what)
    return vector if vector.dtype == torch.float32 else vector.double()


def _edge_times(times: Any, count: int, what: str) -> torch.Tensor:
    """A type with no times has always been there."""
    if times is None:
        return torch.full((count,), _TIMES.min)
    return _integer_times(times, count, what).clamp(max=_TIMES.max - 1)


def _integer_times(times: Any, count: int, what: str) -> torch.Tensor:
    vector = _vector(times, count, what)
    if vector.is_floating_point() or vector.is_complex():
        raise InvalidArgumentError(f"{what} has dtype {vector.dtype}; expected integers")
    return vector.long()


def _vector(values: Any, count: int, what: str) -> torch.Tensor:
    if not isinstance(values, (torch.Tensor, np.ndarray)):
        raise _arguments.wrong_type(values, what, "a torch.Tensor")
    if values.shape != (count,):
        raise InvalidArgumentError(f"{what} has shape {list(values.shape)}; expected [{count}]")
    return torch.as_tensor(values).detach().cpu()


def _arrays(csr: Csr) -> dict[str, Any]:
    return {name: array for name in _ARRAYS if (array := getattr(csr, name)) is not None}
