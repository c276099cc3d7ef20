"""What sampling gives. Every array is int64, and stays valid for as long as it is referenced.

From a GPU each is a `Tensor` there, except for the counts by hop.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]
EdgeType = tuple[str, str, str]
"""The node type of a CSR's rows, the name of the relation, and the node type of its neighbours."""


@dataclass(frozen=True, eq=False)
class Batch:
    """A sampled subgraph: `nodes[cols[i]]` is in the CSR row of `nodes[rows[i]]`."""

    nodes: Ids
    """Global ids: the distinct seeds, then the other nodes by first appearance."""
    rows: Ids
    cols: Ids
    nodes_per_hop: Ids
    """How many nodes the seeds are, and then how many each hop added."""
    edges_per_hop: Ids
    local_seeds: Ids
    """Each seed's position in `nodes`."""
    edge_ids: Ids | None = None
    node_seeds: Ids | None = None
    """If the sampler is disjoint, the position of the seed that each node belongs to."""
    seed_positions: Ids | None = None
    """From a loader: where the batch's seeds are among the loader's."""
    features: dict[str, Any] = field(default_factory=dict)
    """From a loader: the rows that it gathered, by name."""


@dataclass(frozen=True, eq=False)
class HeteroBatch:
    """The arrays of a `Batch`, each by node type or by edge type."""

    nodes: dict[str, Ids] = field(default_factory=dict)
    rows: dict[EdgeType, Ids] = field(default_factory=dict)
    cols: dict[EdgeType, Ids] = field(default_factory=dict)
    nodes_per_hop: dict[str, Ids] = field(default_factory=dict)
    edges_per_hop: dict[EdgeType, Ids] = field(default_factory=dict)
    local_seeds: dict[str, Ids] = field(default_factory=dict)
    edge_ids: dict[EdgeType, Ids] = field(default_factory=dict)
    node_seeds: dict[str, Ids] = field(default_factory=dict)
    """The positions count through the seeds of all types."""
    seed_positions: dict[str, Ids] = field(default_factory=dict)
    features: dict[str, Any] = field(default_factory=dict)


class Draws(NamedTuple):
    """The neighbours drawn for some nodes, node after node, in the graph's own ids."""

    neighbors: Ids
    counts: Ids
    edge_ids: Ids | None = None


class Subgraph(NamedTuple):
    """Distinct nodes, and every edge between two of them as positions in `nodes`."""

    nodes: Ids
    rows: Ids
    cols: Ids
    edge_ids: Ids | None = None
