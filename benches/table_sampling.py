"""The table's rows on sampling: the races of sampling/race.py, with their samples checked."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import numpy as np
from measurement import Measurement
from timing import medians, pause, take_turns

import tenon

sys.path.append(str(Path(__file__).with_name("sampling")))
import graphs
from race import on_cores, sampler_turns
from samplers import BATCH, FANOUTS, random_seeds

# How far a batch's count of edges may be from Tenon's, as a share. Counts vary by a percent or so,
# but DGL and GraphBolt also draw again, at each hop, for all the nodes of the hops before.
TOLERANCE, REDRAWING_TOLERANCE = 0.03, 0.25


def one_thread(options: argparse.Namespace, rounds: int) -> Iterator[Measurement]:
    yield measure(options, [("Tenon", 1, 1), ("pyg-lib", 1, 1)], 1, rounds)


def several_threads(options: argparse.Namespace, rounds: int) -> Iterator[Measurement]:
    for threads in options.threads:
        if threads > 1:
            yield measure(options, on_cores(threads), threads, rounds)


def measure(
    options: argparse.Namespace, entries: list[tuple[str, int, int]], threads: int, rounds: int
) -> Measurement:
    """Times are for a million edges. An error is the difference in the edges of a batch."""
    found = Measurement(f"{BATCH} seeds, fanouts {FANOUTS}", threads)
    csr = tenon.Csr.load(graphs.standard(options.cache), mmap=True)
    with found.attempt("Tenon"):
        check_a_batch(csr, threads)
    # The first round loads the graph.
    turns = take_turns(sampler_turns(options, entries), 1 + rounds, pause)
    found.seconds = medians(
        {name: [1e6 / one.edges_per_second for one in taken[1:]] for name, taken in turns.items()}
    )
    edges = {name: mean(one.edges_per_batch for one in taken) for name, taken in turns.items()}
    ours = next(iter(edges.values()))
    for name, count in edges.items():
        tolerance = REDRAWING_TOLERANCE if name.startswith(("DGL", "GraphBolt")) else TOLERANCE
        found.check(name, abs(count / ours - 1), tolerance)
    return found


def check_a_batch(csr: tenon.Csr, threads: int) -> None:
    """Checks each hop of one of Tenon's samples against the graph's own arrays."""
    (seeds,) = random_seeds(np.random.default_rng(0), csr.node_count, 1)
    batch = tenon.NeighborSampler(csr, FANOUTS, threads=threads).sample(seeds)
    nodes, rows, cols = batch.nodes, batch.rows, batch.cols
    if not np.array_equal(nodes[:BATCH], seeds) or len(np.unique(nodes)) != len(nodes):
        raise ValueError("the nodes do not start with the seeds, or some repeat")
    starts, degrees = csr.indptr[nodes], np.diff(csr.indptr)[nodes]
    wanted, first, end = np.zeros(len(nodes), np.int64), 0, BATCH
    for fanout in FANOUTS:
        wanted[first:end] = degrees[first:end].clip(max=fanout)
        first, end = end, 1 + cols[rows < end].max()
    if end != len(nodes) or not np.array_equal(np.bincount(rows, minlength=end), wanted):
        raise ValueError("a node has not the lesser of its degree and its hop's fanout in edges")
    # Searching the rows for every edge would take seconds.
    for row, col in zip(rows[::50], cols[::50]):
        if nodes[col] not in csr.indices[starts[row] : starts[row] + degrees[row]]:
            raise ValueError(f"the graph has no edge from {nodes[row]} to {nodes[col]}")
