"""Times `tenon.Csr.read_edges` on each kind of file, and numpy's `loadtxt` for scale."""

from __future__ import annotations

import argparse
import gzip
import multiprocessing
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from machine import process_bytes
from timing import take_turns

import tenon

NODES = 2_400_000

# A name, a file, and the options of `read_edges`, or None for `loadtxt`.
CASES: list[tuple[str, str, dict[str, Any] | None]] = [
    ("numpy.loadtxt, without a CSR", "edges.txt", None),
    ("text", "edges.txt", {}),
    ("text, undirected", "edges.txt", {"undirected": True}),
    ("text, renumbered", "edges.txt", {"renumber": True}),
    ("text, gzipped", "edges.txt.gz", {}),
    ("npy", "edges.npy", {}),
]


def write_files(folder: Path, edge_count: int) -> None:
    """Each end has the rank floor(N u^2), and the ranks are shuffled into ids."""
    rng = np.random.default_rng(0)
    ids = rng.permutation(NODES)
    pairs = ids[(NODES * rng.random((edge_count, 2)) ** 2).astype(np.int64)]
    np.save(folder / "edges.npy", pairs)
    with open(folder / "edges.txt", "w") as text:
        for part in np.array_split(pairs, 1 + edge_count // 100_000):
            text.write("%d\t%d\n" * len(part) % tuple(part.ravel().tolist()))
    with (
        open(folder / "edges.txt", "rb") as text,
        gzip.open(folder / "edges.txt.gz", "wb", 1) as to,
    ):
        shutil.copyfileobj(text, to)


def measure(path: Path, options: dict[str, Any] | None) -> tuple[float, int]:
    """Seconds, and the process's peak memory in bytes."""
    start = time.perf_counter()
    if options is None:
        np.loadtxt(path, np.int32)
    else:
        tenon.Csr.read_edges(path, **options)
    return time.perf_counter() - start, process_bytes("VmHWM")


def in_new_process(path: Path, options: dict[str, Any] | None) -> tuple[float, int]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, path, options).result()


def report(folder: Path, edge_count: int, rounds: int) -> None:
    turns = {name: partial(in_new_process, folder / f, options) for name, f, options in CASES}
    for name, runs in take_turns(turns, rounds).items():
        seconds, peak = median(run[0] for run in runs), max(run[1] for run in runs)
        rate = edge_count / seconds / 1e6
        print(f"{name:30} {seconds:6.2f} s {rate:6.1f} M edges/s {peak / 1e6:6.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=30_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), arguments.edges)
        report(Path(folder), arguments.edges, arguments.rounds)


if __name__ == "__main__":
    main()
