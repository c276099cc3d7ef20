"""Times GLT's NeighborLoader on Tenon and on GLT's own native module, in turns."""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path

import graphs
from race import Contender, ask, print_rates, rate_of, server

PROGRAM = "graphlearn_loaders.py"
FEATURE_WIDTH = 100
# So that a round lasts about a second: by library, without features and with them.
BATCHES = {"Tenon": (30, 4), "native": (5, 3)}


def contenders(
    options: argparse.Namespace, processes: int, threads: int, width: int
) -> dict[str, Contender]:
    folder = graphs.standard(options.cache)
    entries: dict[str, Contender] = {}
    for name, python in ("Tenon", sys.executable), ("native", options.native):
        servers = [server(python, folder, number, PROGRAM) for number in range(processes)]
        request = [name, threads, width, BATCHES[name][width > 0]]
        entries[f"GLT, {name}, {processes} x {threads} threads"] = rate_of(
            partial(ask, servers, request)
        )
    return entries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--native", required=True, help="a Python under which GLT's module loads")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--cache", type=Path, default=Path("build/graphs"), help="where to keep the graph"
    )
    options = parser.parse_args()
    for width in 0, FEATURE_WIDTH:
        print(f"\n## {f'With {width} float32 features a node' if width else 'Without features'}")
        for processes, threads in (1, 1), (1, 2), (2, 1):
            entries = contenders(options, processes, threads, width)
            print_rates(entries, options.rounds, "Million edges/s", 1e6)


if __name__ == "__main__":
    main()
