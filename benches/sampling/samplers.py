"""Tenon's sampler and its peers behind one interface. The peers need different PyTorch releases.

Run as a program, this serves one library: each line of input is a request for a timed round.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

BATCH, FANOUTS = 1024, [15, 10, 5]

# Samples a batch for each row of seeds, and counts the edges.
Run = Callable[[np.ndarray], int]


@cache
def array(folder: Path, name: str) -> np.ndarray:
    return np.asarray(np.load(folder / f"{name}.npy"))


def torch_on(threads: int) -> Any:
    import torch

    torch.set_num_threads(threads)
    return torch


@cache
def tenon_sampler(folder: Path, threads: int, weighted: bool) -> Any:
    import tenon

    weights = array(folder, "weights") if weighted else None
    csr = tenon.Csr(array(folder, "indptr"), array(folder, "indices"), weights=weights)
    return tenon.NeighborSampler(csr, FANOUTS, threads=threads, weighted=weighted)


def tenon_calls(folder: Path, threads: int, weighted: bool) -> Run:
    sampler = tenon_sampler(folder, threads, weighted)
    return lambda batches: sum(len(sampler.sample(seeds).rows) for seeds in batches)


def tenon_loader(folder: Path, threads: int, weighted: bool) -> Run:
    import tenon

    sampler = tenon_sampler(folder, threads, weighted)
    return lambda seeds: sum(len(b.rows) for b in tenon.Loader(sampler, seeds.ravel(), BATCH))


def pyg_lib(folder: Path, threads: int, weighted: bool) -> Run:
    torch = torch_on(threads)
    from pyg_lib.sampler import neighbor_sample

    csr = [torch.from_numpy(array(folder, name)) for name in ("indptr", "indices")]
    weights = torch.from_numpy(array(folder, "weights")) if weighted else None

    def sample(seeds: Any) -> int:
        rows, *_ = neighbor_sample(*csr, seeds, FANOUTS, edge_weight=weights, return_edge_id=False)
        return len(rows)

    return lambda batches: sum(map(sample, torch.from_numpy(batches)))


def dgl_blocks(folder: Path, threads: int, weighted: bool) -> Run:
    torch = torch_on(threads)
    import dgl

    dgl.utils.set_num_threads(threads)
    # DGL lists the hops from the last to the first.
    sampler, graph = dgl.dataloading.NeighborSampler(FANOUTS[::-1]), dgl_graph(folder)

    def sample(seeds: Any) -> int:
        return sum(block.num_edges() for block in sampler.sample_blocks(graph, seeds)[2])

    return lambda batches: sum(map(sample, torch.from_numpy(batches)))


@cache
def dgl_graph(folder: Path) -> Any:
    import dgl
    import torch

    csc = [torch.from_numpy(array(folder, name)) for name in ("indptr", "indices")]
    return dgl.graph(("csc", (*csc, torch.empty(0, dtype=torch.int64))), num_nodes=len(csc[0]) - 1)


def graphbolt(folder: Path, threads: int, weighted: bool) -> Run:
    torch = torch_on(threads)
    from dgl import graphbolt

    csc = [torch.from_numpy(array(folder, name)) for name in ("indptr", "indices")]
    graph = graphbolt.fused_csc_sampling_graph(*csc)

    def sample(seeds: Any) -> int:
        edges = 0
        for fanout in FANOUTS:
            hop = graph.sample_neighbors(seeds, torch.tensor([fanout])).sampled_csc
            seeds, compacted = graphbolt.unique_and_compact_csc_formats(hop, seeds)
            edges += len(compacted.indices)
        return edges

    return lambda batches: sum(map(sample, torch.from_numpy(batches)))


SAMPLERS = {
    "Tenon": tenon_calls,
    "Tenon's loader": tenon_loader,
    "pyg-lib": pyg_lib,
    "DGL": dgl_blocks,
    "GraphBolt": graphbolt,
}


def random_seeds(rng: np.random.Generator, node_count: int, batches: int) -> np.ndarray:
    return rng.choice(node_count, (batches, BATCH), replace=False)


def serve(folder: Path, samplers: Mapping[str, Callable[..., Run]]) -> None:
    """Answers each request with the edges that it sampled and the seconds that this took."""
    rng, answers, sys.stdout = np.random.default_rng(), sys.stdout, sys.stderr
    for line in sys.stdin:
        name, *settings, batches = json.loads(line)
        run = samplers[name](folder, *settings)
        seeds = random_seeds(rng, len(array(folder, "indptr")) - 1, batches)
        start = time.perf_counter()
        edges = run(seeds)
        print(json.dumps([edges, time.perf_counter() - start]), file=answers, flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), SAMPLERS)
