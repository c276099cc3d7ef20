"""Times tenon.plan_memory on a folder of CSV instances, and on generated ones of 100,000 blocks.

A file has a header and the columns lower, upper and size, as MiniMalloc's benchmarks do. A name
like A.1048576.csv gives the capacity to compare with. Every plan is checked.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import tenon

Column = NDArray[np.int64]


class Instance(NamedTuple):
    name: str
    lower: Column
    upper: Column
    size: Column
    capacity: int | None = None


def read(path: Path) -> Instance:
    table: np.ndarray = np.genfromtxt(path, np.int64, delimiter=",", names=True, ndmin=1)
    name, _, suffix = path.stem.partition(".")
    capacity = int(suffix) if suffix.isdigit() else None
    return Instance(name, table["lower"], table["upper"], table["size"], capacity)


def generate(count: int) -> Iterator[Instance]:
    random = np.random.default_rng(0)
    lower, size = np.arange(count), 64 * random.integers(1, 1000, count)
    yield Instance("chain", lower, lower + 2, size)
    yield Instance("wide", lower, count + random.integers(0, count, count), size)
    # The forward half keeps some of its values until the backward half has used them.
    is_kept = (lower < count // 2) & (random.random(count) < 0.5)
    ends = np.where(is_kept, count - lower, lower + 2) + random.integers(0, 3, count)
    yield Instance("training", lower, ends, size)
    yield Instance("random", lower, lower + random.integers(1, 2000, count), size)


def lower_bound(instance: Instance) -> int:
    changes = np.concatenate([instance.size, -instance.size])
    order = np.lexsort((changes, np.concatenate([instance.lower, instance.upper])))
    return int(changes[order].cumsum().max())


def check(instance: Instance, offsets: Column) -> None:
    order = np.argsort(instance.lower)
    order = order[((instance.size > 0) & (instance.lower < instance.upper))[order]]
    starts, ends = offsets[order], (offsets + instance.size)[order]
    for block, stop in enumerate(np.searchsorted(instance.lower[order], instance.upper[order])):
        later = slice(block + 1, stop)
        if ((starts[later] < ends[block]) & (starts[block] < ends[later])).any():
            raise SystemExit(f"{instance.name}: block {order[block]} overlaps another")


def measure(instance: Instance, steps: int | None) -> tuple[int, float]:
    start = time.perf_counter()
    offsets = tenon.plan_memory(instance.lower, instance.upper, instance.size, search_steps=steps)
    seconds = time.perf_counter() - start
    check(instance, offsets)
    return int((offsets + instance.size).max()), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="without it, instances are generated")
    parser.add_argument("--steps", type=int, help="in place of the search's default")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.csv")) if arguments.folder else []
    if arguments.folder and not paths:
        parser.error(f"{arguments.folder} has no CSV files")
    print("| Instance | Blocks | Heuristic / bound | ms | Search / bound | / capacity | s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for instance in map(read, paths) if paths else generate(100_000):
        bound = lower_bound(instance)
        first, first_seconds = measure(instance, 0)
        best, seconds = measure(instance, arguments.steps)
        of_capacity = f"{best / instance.capacity:.3f}" if instance.capacity else ""
        print(
            f"| {instance.name} | {len(instance.size):,} | {first / bound:.3f}"
            f" | {first_seconds * 1e3:.1f} | {best / bound:.3f} | {of_capacity} | {seconds:.2f} |"
        )


if __name__ == "__main__":
    main()
