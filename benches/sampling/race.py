"""Times graph sampling and gather beside pyg-lib, DGL, GraphBolt and PyTorch, in turns."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import graphs
import numpy as np
from samplers import FANOUTS, random_seeds

import tenon

sys.path.append(str(Path(__file__).parents[1]))
from timing import pause, take_turns

# The peers are faster if glibc keeps the memory that they free.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}

# Does some work, and gives how much it did in a second.
Contender = Callable[[], float]


def print_rates(contenders: Mapping[str, Contender], rounds: int, unit: str, scale: float) -> None:
    """Prints each one's median rate, without the first round's."""
    turns = take_turns(contenders, 1 + rounds, pause)
    rates = {name: [rate / scale for rate in taken] for name, taken in turns.items()}
    first = median(next(iter(rates.values()))[1:])
    print(f"\n| | {unit} | Range | The first, over this |\n|---|---|---|---|")
    for name, (_, *warm) in rates.items():
        spread = f"{min(warm):.2f} to {max(warm):.2f}"
        print(
            f"| {name} | {median(warm):.2f} | {spread} | {first / median(warm):.2f} |", flush=True
        )


def bytes_of(call: Callable[[], Any]) -> int:
    return int(call().nbytes)


def timed(work: Callable[[], int]) -> Contender:
    def contender() -> float:
        start = time.perf_counter()
        return work() / (time.perf_counter() - start)

    return contender


@cache
def server(
    python: str, folder: Path, number: int, program: str = "samplers.py"
) -> subprocess.Popen[str]:
    """A process that runs the program. It ends when this one closes its input."""
    command = [python, str(Path(__file__).with_name(program)), str(folder)]
    environment = {**os.environ, **KEEP_FREED_MEMORY, "DGLBACKEND": "pytorch"}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True)


class Round(NamedTuple):
    edges_per_second: float
    edges_per_batch: float


def ask(servers: list[Any], request: list[Any]) -> Round:
    """What the processes sample, working side by side. A request ends with its count of batches."""
    for process in servers:
        print(json.dumps(request), file=process.stdin, flush=True)
    lines = [process.stdout.readline() for process in servers]
    if not all(lines):
        raise RuntimeError(f"the process of {request[0]} has ended")
    edges, seconds = np.array([json.loads(line) for line in lines]).T
    return Round(float(sum(edges / seconds)), float(edges.mean() / request[-1]))


def rate_of(turn: Callable[[], Round]) -> Contender:
    return lambda: turn().edges_per_second


def sampler_turns(
    options: argparse.Namespace, entries: list[tuple[str, int, int]], weighted: bool = False
) -> dict[str, Callable[[], Round]]:
    """Each entry is a sampler with its counts of threads and processes."""
    pythons = {"pyg-lib": options.pyg, "DGL": options.dgl, "GraphBolt": options.dgl}
    folder = graphs.standard(options.cache)
    turns: dict[str, Callable[[], Round]] = {}
    for name, threads, processes in entries:
        python = pythons.get(name, sys.executable)
        if not python:
            print(f"{name} is skipped: no Python is given for it")
            continue
        # A round lasts about a second.
        batches = (1 if weighted else 5) if name in pythons else 30 * threads
        servers = [server(python, folder, number) for number in range(processes)]
        label = f"{name}, {processes} x {threads} threads"
        turns[label] = partial(ask, servers, [name, threads, weighted, batches])
    return turns


def race_samplers(
    options: argparse.Namespace, entries: list[tuple[str, int, int]], weighted: bool = False
) -> None:
    turns = sampler_turns(options, entries, weighted)
    contenders = {label: rate_of(turn) for label, turn in turns.items()}
    print_rates(contenders, options.rounds, "Million edges/s", 1e6)


def on_cores(cores: int) -> list[tuple[str, int, int]]:
    """Each sampler's ways to use several cores."""
    splits = [(cores, 1), (1, cores)]
    peers = [(name, *split) for name in ("pyg-lib", "DGL", "GraphBolt") for split in splits]
    return [("Tenon's loader", cores, 1), ("Tenon", cores, 1), *peers]


def one_thread(options: argparse.Namespace) -> None:
    race_samplers(options, [(name, 1, 1) for name in ("Tenon", "pyg-lib", "DGL", "GraphBolt")])


def two_threads(options: argparse.Namespace) -> None:
    race_samplers(options, on_cores(2))


def weighted(options: argparse.Namespace) -> None:
    race_samplers(options, [("Tenon", 1, 1), ("pyg-lib", 1, 1)], weighted=True)


def hubs(options: argparse.Namespace) -> None:
    """Draws from one row, again and again."""
    rng, nodes = np.random.default_rng(0), np.zeros(20_000, np.int64)

    def draws(degree: int, **law: Any) -> Contender:
        arrays = np.array([0, degree]), np.arange(degree), None, 0.1 + rng.random(degree)
        sampler = tenon.NeighborSampler(tenon.Csr(*arrays, column_count=degree), [], 0, 1, **law)
        return timed(lambda: sum(len(sampler.draw(nodes, 10).neighbors) for _ in range(10)))

    for flags in ("", "replace", "weighted", "weighted replace"):
        law, name = dict.fromkeys(flags.split(), True), flags or "uniform"
        contenders = {f"{name}, of {degree}": draws(degree, **law) for degree in (1000, 1_000_000)}
        print_rates(contenders, options.rounds, "Million draws/s", 1e6)


def gather(options: argparse.Namespace) -> None:
    import torch

    rng = np.random.default_rng(0)
    table = torch.from_numpy(rng.random((graphs.NODES, 100), np.float32))
    ids = torch.from_numpy(rng.integers(0, graphs.NODES, 500_000))
    out = table[ids]
    for threads in (1, 2):
        torch.set_num_threads(threads)
        ours = partial(tenon.gather, table, ids, context=tenon.Context(threads))
        if not np.array_equal(ours(), out.numpy()):
            raise SystemExit("Tenon's rows differ from PyTorch's")
        calls: dict[str, Callable[[], Any]] = {
            "tenon.gather": ours,
            "tenon.gather(out=)": partial(ours, out),
            "index_select(out=)": partial(torch.index_select, table, 0, ids, out=out),
            "table[ids]": lambda: table[ids],
        }
        contenders = {
            f"{name}, {threads} threads": timed(partial(bytes_of, call))
            for name, call in calls.items()
        }
        print_rates(contenders, 3 * options.rounds, "GB/s", 1e9)


def scale(options: argparse.Namespace) -> None:
    rng = np.random.default_rng(0)

    def batches(folder: Path, mmap: bool) -> Contender:
        csr = tenon.Csr.load(folder, mmap=mmap)
        sampler = tenon.NeighborSampler(csr, FANOUTS, threads=1)
        seeds = partial(random_seeds, rng, csr.node_count, 20)
        return timed(lambda: sum(len(sampler.sample(batch).rows) for batch in seeds()))

    small, large = graphs.standard(options.cache), graphs.tenfold(options.cache)
    contenders = {
        "60M edges, in memory": batches(small, False),
        "60M edges, mapped": batches(small, True),
        "600M edges, mapped": batches(large, True),
    }
    print_rates(contenders, options.rounds, "Million edges/s", 1e6)


PARTS = {part.__name__: part for part in (one_thread, two_threads, weighted, hubs, gather, scale)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dgl", help="a Python that has DGL")
    parser.add_argument("--pyg", help="a Python that has pyg-lib")
    parser.add_argument(
        "--cache", type=Path, default=Path("build/graphs"), help="where to keep 6 GB of graphs"
    )
    options = parser.parse_args()
    for name in options.parts:
        print(f"\n## {name.replace('_', ' ').capitalize()}")
        PARTS[name](options)


if __name__ == "__main__":
    main()
