"""The two ways in which a batch of PyG's differs from what Tenon samples. Both edit it in place."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .._context import Context
from .._csr import Csr
from .._inducer import HeteroInducer
from .._sampler import NeighborSampler
from .._samples import EdgeType, HeteroBatch, Ids, Subgraph


def induce(batch: HeteroBatch, graphs: Mapping[EdgeType, Csr], context: Context) -> None:
    """Replaces the edges with all those between the batch's nodes. They belong to no hop."""
    batch.edges_per_hop.clear()
    for key, csr in graphs.items():
        if key[0] == key[2]:
            edges = csr.subgraph(batch.nodes[key[0]], edge_ids=True, context=context)
        else:
            edges = _between_two_types(batch.nodes, key, csr, context)
        assert edges.edge_ids is not None
        batch.rows[key], batch.cols[key] = edges.rows, edges.cols
        batch.edge_ids[key] = edges.edge_ids


def _between_two_types(
    nodes: Mapping[str, Ids], key: EdgeType, csr: Csr, context: Context
) -> Subgraph:
    sources, targets = nodes[key[0]], nodes[key[2]]
    sampler = NeighborSampler(csr, [], edge_ids=True, context=context)
    neighbors, counts, edge_ids = sampler.draw(sources, -1)
    assert edge_ids is not None
    inducer = HeteroInducer(context=context)
    inducer.start({key[0]: sources, key[2]: targets})
    _, rows, cols = inducer.induce({key: (sources, neighbors, counts)})
    is_inside = cols[key] < len(targets)
    return Subgraph(sources, rows[key][is_inside], cols[key][is_inside], edge_ids[is_inside])


def repeat_seeds(batch: HeteroBatch, node_type: str) -> None:
    """Gives a seed a node for each time it was named, since PyG reads `n_id[:batch_size]`.

    Each of those nodes has the same neighbours, and the first is the one that others draw.
    """
    seeds, nodes = batch.local_seeds[node_type], batch.nodes[node_type]
    distinct = int(batch.nodes_per_hop[node_type][0])
    if distinct == len(seeds):
        return
    first_places = np.unique(seeds, return_index=True)[1]
    places = np.concatenate([first_places, len(seeds) + np.arange(len(nodes) - distinct)])
    batch.nodes[node_type] = np.concatenate([nodes[seeds], nodes[distinct:]])
    batch.nodes_per_hop[node_type][0] = len(seeds)
    for key in batch.rows:
        if key[2] == node_type:
            batch.cols[key] = places[batch.cols[key]]
        if key[0] == node_type:
            _repeat_edges(batch, key, seeds, distinct)


def _repeat_edges(batch: HeteroBatch, key: EdgeType, seeds: Ids, distinct: int) -> None:
    """The rows ascend, so the seeds' edges come first, and each seed's are together."""
    rows = batch.rows[key]
    bounds = np.searchsorted(rows, np.arange(distinct + 1))
    counts, end = np.diff(bounds)[seeds], bounds[-1]
    owners = np.repeat(np.arange(len(seeds)), counts)
    shifts = bounds[seeds] - (np.cumsum(counts) - counts)
    picks = np.concatenate([np.arange(len(owners)) + shifts[owners], np.arange(end, len(rows))])
    batch.rows[key] = np.concatenate([owners, rows[end:] + len(seeds) - distinct])
    batch.cols[key], batch.edge_ids[key] = batch.cols[key][picks], batch.edge_ids[key][picks]
    if key in batch.edges_per_hop:
        batch.edges_per_hop[key][:1] = len(owners)
