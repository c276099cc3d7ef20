"""Serves timed rounds of GLT's NeighborLoader, as samplers.py does. A process runs one library."""

from __future__ import annotations

import importlib
import sys
import types
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from samplers import BATCH, FANOUTS, Run, serve, torch_on


@cache
def glt_on(library: str) -> Any:
    if library == "Tenon":
        import tenon.compat.graphlearn

        tenon.compat.graphlearn.install()
    else:
        # GLT imports torch_sparse, but does not call it for a graph that is already a CSR.
        importlib.import_module("torch_geometric")
        sys.modules["torch_sparse"] = types.ModuleType("torch_sparse")
    return importlib.import_module("graphlearn_torch")


@cache
def graph_of(glt: Any, folder: Path) -> Any:
    csr = np.load(folder / "indptr.npy"), np.load(folder / "indices.npy")
    return glt.data.Graph(glt.data.Topology(csr, input_layout="CSR"), "CPU")


@cache
def parts_of(library: str, folder: Path, threads: int, width: int) -> tuple[Any, Any]:
    """A dataset and its sampler. With no seed, the native one is several times slower."""
    glt = glt_on(library)
    sampler = glt.sampler.NeighborSampler(graph_of(glt, folder), FANOUTS, seed=0)
    return dataset_of(glt, folder, width), sampler


@cache
def dataset_of(glt: Any, folder: Path, width: int) -> Any:
    """The loader must have features and labels, so to be without them it gets rows of no width."""
    import torch

    graph = graph_of(glt, folder)
    nodes = graph.topo.row_count
    labels = torch.arange(nodes) if width else torch.empty(nodes, 0)
    features = glt.data.Feature(torch.ones(nodes, width), with_gpu=False)
    return glt.data.Dataset(graph, features, node_labels=labels)


def loader(library: str, folder: Path, threads: int, width: int) -> Run:
    torch = torch_on(threads)
    dataset, sampler = parts_of(library, folder, threads, width)
    make = partial(glt_on(library).loader.NeighborLoader, batch_size=BATCH, device="cpu")

    def run(seeds: np.ndarray) -> int:
        batches = make(dataset, FANOUTS, torch.from_numpy(seeds.ravel()), sampler)
        return sum(batch.edge_index.shape[1] for batch in batches)

    return run


if __name__ == "__main__":
    serve(Path(sys.argv[1]), {name: partial(loader, name) for name in ("Tenon", "native")})
