"""The sampler that PyG's `NodeLoader` and `LinkLoader` call."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import (
    BaseSampler,
    EdgeSamplerInput,
    HeteroSamplerOutput,
    NegativeSampling,
    NodeSamplerInput,
    SamplerOutput,
)
from torch_geometric.sampler.base import NumNeighbors, SubgraphType
from torch_geometric.sampler.neighbor_sampler import edge_sample, node_sample

from .. import _arguments
from .._errors import InvalidArgumentError, UnsupportedError
from .._features import gather
from .._sampler import HeteroFanouts, HeteroNeighborSampler
from .._samples import EdgeType, HeteroBatch
from . import _subgraphs
from ._threads import torch_sized_context
from ._topology import NODE, Layout, Topology, time_limits

_IS_BACKWARD = {"forward": False, "backward": True}
_IS_LATEST = {"uniform": False, "last": True}
_SUBGRAPH_TYPES = dict.fromkeys(SubgraphType.__members__, 0)


class NeighborSampler(BaseSampler):
    """Takes the place of `torch_geometric.sampler.NeighborSampler`, and has its arguments.

    It copies the edges once. Each batch takes its seed from torch's generator, so
    `torch.manual_seed` replays a run, and a loader's workers and epochs all draw differently.
    `share_memory` keeps the copy where spawned workers can map it.
    """

    def __init__(
        self,
        data: Data | HeteroData,
        num_neighbors: HeteroFanouts | NumNeighbors,
        subgraph_type: SubgraphType | str = "directional",
        replace: bool = False,
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        is_sorted: bool = False,
        share_memory: bool = False,
        directed: bool = True,
        sample_direction: Literal["forward", "backward"] = "forward",
    ) -> None:
        if not directed:
            warnings.warn("directed is deprecated; use subgraph_type='induced'", stacklevel=2)
            subgraph_type = "induced"
        is_backward = bool(_arguments.choice(sample_direction, _IS_BACKWARD, "sample_direction"))
        self.num_neighbors, self.subgraph_type = num_neighbors, subgraph_type
        self.replace, self.temporal_strategy = replace, temporal_strategy
        self.disjoint, self.keep_orig_edges = disjoint or time_attr is not None, False
        layout = Layout(time_attr, weight_attr, is_backward, is_sorted, share_memory)
        self._topology = Topology(data, layout)
        self._cached: tuple[object, HeteroNeighborSampler] | None = None
        # This checks the options now, and builds tables that forked workers then share.
        self._sampler()

    @property
    def num_neighbors(self) -> NumNeighbors:
        """The fanouts. Like the other attributes, they may change between batches."""
        return self._num_neighbors

    @num_neighbors.setter
    def num_neighbors(self, fanouts: HeteroFanouts | NumNeighbors) -> None:
        if not isinstance(fanouts, (NumNeighbors, dict)):
            fanouts = _arguments.items(fanouts, "num_neighbors")
        is_wrapped = isinstance(fanouts, NumNeighbors)
        self._num_neighbors = fanouts if is_wrapped else NumNeighbors(fanouts)

    @property
    def subgraph_type(self) -> SubgraphType:
        """Which edges a batch has."""
        return self._subgraph_type

    @subgraph_type.setter
    def subgraph_type(self, kind: SubgraphType | str) -> None:
        _arguments.choice(getattr(kind, "value", kind), _SUBGRAPH_TYPES, "subgraph_type")
        self._subgraph_type = SubgraphType(kind)

    @property
    def is_hetero(self) -> bool:
        """Whether the graph is a `HeteroData`."""
        return self._topology.is_hetero

    @property
    def is_temporal(self) -> bool:
        """Whether it has a `time_attr`."""
        return self._topology.layout.time_attr is not None

    @property
    def num_nodes(self) -> int | dict[str, int]:
        """The count of nodes, or that of each type."""
        counts = self._topology.node_counts
        return counts if self.is_hetero else counts[NODE]

    def sample_from_nodes(self, inputs: NodeSamplerInput) -> SamplerOutput | HeteroSamplerOutput:
        """Samples around nodes. The output's `edge` has positions in `edge_index`."""
        return self._finished(node_sample(inputs, self._sample))

    def sample_from_edges(
        self, inputs: EdgeSamplerInput, neg_sampling: NegativeSampling | None = None
    ) -> SamplerOutput | HeteroSamplerOutput:
        """Samples around both ends of edges, and of the negative ones that PyG draws."""
        times = self._topology.node_times
        node_time = (times or None) if self.is_hetero else times.get(NODE)
        return self._finished(
            edge_sample(
                inputs, self._sample, self.num_nodes, self.disjoint, node_time, neg_sampling
            )
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cached": None}

    def _finished(self, output: Any) -> Any:
        if self.subgraph_type != SubgraphType.bidirectional:
            return output
        return output.to_bidirectional(True) if self.keep_orig_edges else output.to_bidirectional()

    def _sample(self, seeds: Any, times: Any = None) -> SamplerOutput | HeteroSamplerOutput:
        if isinstance(seeds, dict) != self.is_hetero:
            expected = "seeds with a type" if self.is_hetero else "seeds without a type"
            raise InvalidArgumentError(
                f"the sampler's graph is of another kind; expected {expected}"
            )
        if not self.is_hetero:
            seeds, times = {NODE: seeds}, None if times is None else {NODE: times}
        sampler = self._sampler()
        sampler.set_seed(int(torch.empty((), dtype=torch.int64, device="cpu").random_()))
        batch = sampler.sample(seeds, self._time_limits(seeds, times))
        if self.subgraph_type == SubgraphType.induced:
            _subgraphs.induce(batch, self._topology.graphs, sampler.context)
        for node_type in seeds:
            _subgraphs.repeat_seeds(batch, node_type)
        fields = self._fields(batch)
        if self.is_hetero:
            return HeteroSamplerOutput(**fields)
        return SamplerOutput(**{name: next(iter(of.values())) for name, of in fields.items()})

    def _time_limits(self, seeds: Mapping[str, Any], times: Any) -> dict[str, Any] | None:
        if not self.is_temporal:
            if times is not None:
                raise InvalidArgumentError("the seeds have times; expected a time_attr")
            return None
        if times is None:
            times = {name: self._own_times(name, ids) for name, ids in seeds.items()}
        return {name: time_limits(times[name], len(ids)) for name, ids in seeds.items()}

    def _own_times(self, node_type: str, seeds: torch.Tensor) -> torch.Tensor:
        if node_type not in self._topology.node_times:
            name = self._topology.layout.time_attr
            raise InvalidArgumentError(f"the seeds have no {name!r}; expected input_time")
        return torch.from_numpy(gather(self._topology.node_times[node_type], seeds))

    def _fields(self, batch: HeteroBatch) -> dict[str, dict[Any, Any]]:
        """The output's fields, each by PyG's types."""
        topology, layout = self._topology, self._topology.layout
        ends = (batch.rows, batch.cols) if layout.is_backward else (batch.cols, batch.rows)
        of_nodes = {name: name for name in topology.node_counts}
        of_edges = {key: layout.oriented(key) for key in topology.edge_types}
        fields = {
            "node": _by_type(batch.nodes, of_nodes, torch.from_numpy),
            "row": _by_type(ends[0], of_edges, torch.from_numpy),
            "col": _by_type(ends[1], of_edges, torch.from_numpy),
            "edge": _by_type(batch.edge_ids, of_edges, torch.from_numpy),
        }
        if self.disjoint:
            fields["batch"] = _by_type(batch.node_seeds, of_nodes, torch.from_numpy)
        if self.subgraph_type != SubgraphType.induced:
            fields["num_sampled_nodes"] = _by_type(batch.nodes_per_hop, of_nodes, np.ndarray.tolist)
            fields["num_sampled_edges"] = _by_type(batch.edges_per_hop, of_edges, np.ndarray.tolist)
        return fields

    def _sampler(self) -> HeteroNeighborSampler:
        """Tenon's sampler for the attributes as they are now."""
        fanouts, law, context = self._fanouts(), self._law(), torch_sized_context()
        cached = self._cached
        if cached is None or cached[0] != (fanouts, law, context):
            graphs, no_draws = self._topology.graphs, [0] * self.num_neighbors.num_hops
            of_all = {key: fanouts.get(key, no_draws) for key in graphs}
            sampler = HeteroNeighborSampler(graphs, of_all, **law, edge_ids=True, context=context)
            self._cached = cached = (fanouts, law, context), sampler
        return cached[1]

    def _fanouts(self) -> dict[EdgeType, list[int]]:
        topology = self._topology
        if isinstance(self.num_neighbors.values, dict) and not self.is_hetero:
            raise InvalidArgumentError("num_neighbors is a dict; expected a list for a Data")
        try:
            # A copy, since the original remembers its first answer, whatever the graph.
            given = NumNeighbors(self.num_neighbors.values, self.num_neighbors.default)
            lists = given.get_values(topology.edge_types)
        except ValueError as error:
            raise InvalidArgumentError(f"num_neighbors: {error}") from None
        return {topology.layout.oriented(key): list(hops) for key, hops in lists.items()}

    def _law(self) -> dict[str, Any]:
        is_weighted = self._topology.layout.weight_attr is not None
        is_last = _arguments.choice(self.temporal_strategy, _IS_LATEST, "temporal_strategy")
        is_latest = bool(is_last) and self.is_temporal
        if is_latest and (self.replace or is_weighted):
            other = "replace" if self.replace else "weight_attr"
            raise UnsupportedError(f"temporal_strategy='last' cannot be used with {other}")
        if self.is_temporal and not self.disjoint:
            raise InvalidArgumentError("disjoint is off; expected it on with time_attr")
        if self.disjoint and self.subgraph_type == SubgraphType.induced:
            raise UnsupportedError("subgraph_type='induced' cannot be disjoint or have a time_attr")
        return {
            "weighted": is_weighted,
            "replace": self.replace,
            # PyG takes a row that fits whole, with its edges of weight 0.
            "keep_short_rows": is_weighted and not (self.replace or self.is_temporal),
            "temporal": self.is_temporal,
            "latest": is_latest,
            "disjoint": self.disjoint,
        }


def _by_type(arrays: Mapping[Any, Any], keys: Mapping[Any, Any], convert: Any) -> dict[Any, Any]:
    return {theirs: convert(arrays[ours]) for theirs, ours in keys.items()}
