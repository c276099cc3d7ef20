"""The graphs that are sampled, made once and kept as npy files."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import tenon

NODES, PAIRS = 2_400_000, 30_000_000
CHUNK = 10_000_000


def skewed_ids(rng: np.random.Generator, ids: np.ndarray, count: int) -> np.ndarray:
    """Each is the one of rank floor(N u^2), for a uniform u."""
    return ids[(len(ids) * rng.random(count) ** 2).astype(np.int64)]


def standard(cache: Path) -> Path:
    """Random pairs stored both ways, as int64, with weights that are uniform from 0.1 to 1."""
    folder = cache / "standard"
    if not (folder / "indptr.npy").exists():
        rng = np.random.default_rng(0)
        ids = rng.permutation(NODES).astype(np.int32)
        ends = skewed_ids(rng, ids, PAIRS), skewed_ids(rng, ids, PAIRS)
        csr = tenon.Csr.from_edges(*ends, row_count=NODES, index_dtype="int64", undirected=True)
        weights = 0.1 + 0.9 * rng.random(csr.edge_count, np.float32)
        tenon.Csr(csr.indptr, csr.indices, weights=weights).save(folder)
    return folder


def tenfold(cache: Path) -> Path:
    """Ten times the nodes and edges, by the same law. To be written in pieces, it is directed."""
    folder = cache / "tenfold"
    if not (folder / "indptr.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rng, nodes, edges = np.random.default_rng(0), 10 * NODES, 20 * PAIRS
        ids, indptr = rng.permutation(nodes).astype(np.int32), np.zeros(nodes + 1, np.int64)
        indptr[1:][ids] = rng.multinomial(edges, np.diff(np.sqrt(np.arange(nodes + 1) / nodes)))
        with open(folder / "indices.npy", "wb") as file:
            header = {"descr": "<i8", "fortran_order": False, "shape": (edges,)}
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(edges // CHUNK):
                file.write(skewed_ids(rng, ids, CHUNK).astype(np.int64).data)
        np.save(folder / "indptr.npy", np.cumsum(indptr))
    return folder
