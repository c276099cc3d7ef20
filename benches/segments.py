"""Times the mean of neighbours' features beside PyTorch's three ways to take it."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable

import numpy as np
import torch
from timing import keep_freed_memory, race

import tenon

# Source rows, segments, edges and width: a sampled batch's two outer hops, and a narrow layer.
SIZES = [(400_000, 100_000, 500_000, 100), (100_000, 15_000, 150_000, 256)]
SIZES += [(100_000, 100_000, 1_000_000, 16)]


def contenders(size: tuple[int, int, int, int], threads: int) -> dict[str, Callable[[], object]]:
    rows, segments, edges, width = size
    random = np.random.default_rng(0)
    feeds: dict[str, np.ndarray] = {
        "x": random.standard_normal((rows, width), np.float32),
        "ids": np.sort(random.integers(0, segments, edges)),
        "sources": random.integers(0, rows, edges),
    }
    graph = tenon.Graph()
    for name, array in feeds.items():
        graph.add_input(name, array.dtype, array.shape)
    graph.add_constant("count", np.array(segments))
    graph.add_node("tenon.SegmentMean", ["x", "ids", "count", "sources"], ["y"])
    graph.add_output("y")
    session = tenon.Session(graph, threads=threads)

    # PyTorch is given its offsets and counts ready made, while Tenon sorts the ids in each call.
    x, ids, sources = map(torch.from_numpy, feeds.values())
    offsets = torch.searchsorted(ids, torch.arange(segments + 1))
    counts = offsets.diff().clamp(min=1)[:, None].float()
    matrix = torch.sparse_csr_tensor(offsets, sources, torch.ones(edges), (segments, rows))
    bag = torch.nn.functional.embedding_bag
    return {
        "tenon": lambda: session.run(feeds)["y"],
        "index_add": lambda: torch.zeros(segments, width).index_add_(0, ids, x[sources]) / counts,
        "sparse.mm": lambda: torch.sparse.mm(matrix, x, reduce="mean"),
        "embedding_bag": lambda: bag(sources, x, offsets[:-1], mode="sum").div_(counts),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", message="Sparse")
    torch.set_num_threads(arguments.threads)
    keep_freed_memory()
    for size in SIZES:
        calls = contenders(size, arguments.threads)
        for call in calls.values():
            np.testing.assert_allclose(np.asarray(call()), np.asarray(calls["tenon"]()), atol=1e-5)
        times = race(calls, arguments.rounds)
        print(size, *(f"{name} {seconds * 1e3:.1f} ms" for name, seconds in times.items()))


if __name__ == "__main__":
    main()
