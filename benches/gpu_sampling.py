"""Times three-hop sampling on a GPU, and gather against that GPU's own copy bandwidth.

The graph follows the law of the CPU's benchmark. Times are by the host's clock, from an idle GPU to
an idle GPU, so they include Python and the launches. Every result is checked first.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
import torch
from targets import Target, conclude, real_gpu

import tenon

FANOUTS = [15, 10, 5]
BATCH_SIZE = 1024
ROUNDS = 5
GATHERS_IN_A_ROUND = 20
# On an H100.
TARGET_MILLIONS_OF_EDGES = 500
TARGET_SHARE_OF_COPY = 0.7


def make_graph(nodes: int, pairs: int) -> tenon.Csr:
    """Random pairs, stored both ways, whose ends have the rank `nodes * u**2` for a uniform `u`."""
    rng = np.random.default_rng(0)
    ids = rng.permutation(nodes)
    sources, targets = (ids[(nodes * rng.random(pairs) ** 2).astype(np.int64)] for _ in range(2))
    return tenon.Csr.from_edges(
        sources, targets, row_count=nodes, undirected=True, index_dtype="int64"
    )


def rate(work: Callable[[], float]) -> float:
    """The median of what `work` gets done in a second, after a round to warm up."""
    rates = []
    for _ in range(1 + ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        done = work()
        torch.cuda.synchronize()
        rates.append(done / (time.perf_counter() - start))
    return median(rates[1:])


def sampling_rate(graph: tenon.Csr, seeds: Any, workers: int | None) -> float:
    """Edges a second, from a loader with that many streams, or else from one call at a time."""
    sampler, twin = (tenon.NeighborSampler(each, FANOUTS) for each in (graph, graph.to("cpu")))
    found, expected = sampler.sample(seeds[0]), twin.sample(seeds[0])
    for name in ["nodes", "rows", "cols"]:
        on_host = getattr(found, name).to("cpu").numpy()
        np.testing.assert_array_equal(on_host, getattr(expected, name), name)
    loader = tenon.Loader(sampler, seeds.ravel(), BATCH_SIZE, workers=workers)

    def epoch() -> float:
        batches = loader if workers else map(sampler.sample, seeds)
        return sum(batch.rows.shape[0] for batch in batches)

    return rate(epoch)


def report_sampling(options: argparse.Namespace) -> Target:
    graph = make_graph(options.nodes, options.pairs)
    seeds = np.random.default_rng(1).integers(0, options.nodes, (options.batches, BATCH_SIZE))
    print(f"{graph}, {BATCH_SIZE} seeds, fanouts {FANOUTS}; millions of edges a second")
    best = 0.0
    for mode, zero_copy in [("DMA", False), ("ZERO_COPY", True)]:
        placed = graph.to("cuda", zero_copy=zero_copy)
        for workers in [None, 1, 2, 4, 8]:
            speed = sampling_rate(placed, seeds, workers)
            way = f"a loader, workers={workers}" if workers else "one call at a time"
            print(f"  {mode:10} {way:22} {speed / 1e6:8.0f}")
            best = max(best, speed)
    return Target("the best rate, in millions of edges", best / 1e6, TARGET_MILLIONS_OF_EDGES)


def bandwidth(call: Callable[[], Any], out: torch.Tensor) -> float:
    """Bytes read and written in a second, by a call that fills `out`."""

    def burst() -> float:
        for _ in range(GATHERS_IN_A_ROUND):
            call()
        return float(GATHERS_IN_A_ROUND * 2 * out.numel() * out.element_size())

    return rate(burst)


def report_gather(options: argparse.Namespace, width: int) -> Target:
    rows = torch.rand(options.nodes, width, device="cuda")
    ids = torch.randint(options.nodes, [options.ids], device="cuda")
    out, other = (torch.empty(options.ids, width, device="cuda") for _ in range(2))
    # They are kept, because dropping the wrapper of a torch tensor waits for the GPU.
    own_ids, own_out = tenon.Tensor(ids), tenon.Tensor(out)

    def gathering(*parts: Any) -> float:
        table = tenon.FeatureTable(parts, device="cuda")
        out.zero_()
        table.gather(own_ids, own_out)
        assert torch.equal(out, rows[ids])
        return bandwidth(lambda: table.gather(own_ids, own_out), out)

    copy, half = bandwidth(lambda: other.copy_(out), out), options.nodes // 2
    speeds = {
        "copy": copy,
        "tenon": gathering(rows),
        "torch.index_select": bandwidth(lambda: torch.index_select(rows, 0, ids, out=other), out),
        "tenon, half pinned": gathering(rows[:half], rows[half:].cpu().numpy()),
    }
    print(f"{options.ids} rows of {width} float32; GB read and written a second, and share of copy")
    for name, speed in speeds.items():
        print(f"  {name:20} {speed / 1e9:8.0f} {speed / copy:6.0%}")
    share = speeds["tenon"] / copy
    return Target(f"gather's share of copy at width {width}", share, TARGET_SHARE_OF_COPY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2_400_000)
    parser.add_argument("--pairs", type=int, default=30_000_000, help="half the edges")
    parser.add_argument("--batches", type=int, default=100, help="in a round")
    parser.add_argument("--ids", type=int, default=500_000, help="rows in one gather")
    parser.add_argument("--widths", type=int, nargs="*", default=[100, 128, 602])
    options = parser.parse_args()
    print(real_gpu())
    conclude([report_sampling(options), *(report_gather(options, it) for it in options.widths)])


if __name__ == "__main__":
    main()
