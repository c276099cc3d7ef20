"""Memory and first-run cost of PP-OCR detection at random sizes, beside ONNX Runtime.

Each engine serves the same requests in a new process, so that all the memory counted is its own.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import ocr_files
from engines import ENGINES, Feeds, Run
from machine import process_bytes

MB = 1e6
STEP = 32


class Memory(NamedTuple):
    after_largest: int
    """Resident bytes after a first run at the largest size."""
    lowest: int
    highest: int
    peak: int
    """The most at any moment, within runs and the load too."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--version", choices=ocr_files.WHEELS, default="v6")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--side", type=int, default=640, help="the largest height and width")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", choices=["memory", "first-runs"])
    parser.add_argument("--serve", choices=ENGINES, help=argparse.SUPPRESS)
    return parser.parse_args()


class Requests:
    """Pictures of random sizes, which all lie in one array and so take no memory of their own."""

    def __init__(self, side: int) -> None:
        self.side, self.random = side, np.random.default_rng(0)
        self.pixels = self.random.standard_normal(3 * side * side, np.float32)

    def of_size(self, height: int, width: int) -> Feeds:
        return {"x": self.pixels[: 3 * height * width].reshape(1, 3, height, width)}

    def largest(self) -> Feeds:
        return self.of_size(self.side, self.side)

    def next(self) -> Feeds:
        return self.of_size(*STEP * self.random.integers(1, self.side // STEP + 1, 2))


def serve(model: Path, arguments: argparse.Namespace) -> Memory:
    requests = Requests(arguments.side)
    run = ENGINES[arguments.serve]()(model, arguments.threads, requests.largest())
    run(requests.largest())
    levels = [process_bytes("VmRSS")]
    for _ in range(arguments.runs):
        run(requests.next())
        levels.append(process_bytes("VmRSS"))
    return Memory(levels[0], min(levels), max(levels), process_bytes("VmHWM"))


def report_memory() -> None:
    peaks = []
    for engine in ["Tenon", "ONNX Runtime"]:
        command = [sys.executable, *sys.argv, "--serve", engine]
        memory = Memory(*json.loads(subprocess.check_output(command)))
        level, lowest, highest, peak = (size / MB for size in memory)
        print(
            f"{engine}: {level:.0f} MB after the largest size, then {lowest - level:+.1f} to "
            f"{highest - level:+.1f} MB; peak {peak:.0f} MB"
        )
        peaks.append(peak)
    print(f"Tenon's peak is {peaks[0] / peaks[1]:.2f}x ONNX Runtime's")


def milliseconds(run: Run, feeds: Feeds) -> float:
    start = time.perf_counter()
    run(feeds)
    return 1e3 * (time.perf_counter() - start)


def report_first_runs(model: Path, arguments: argparse.Namespace, sizes: int = 40) -> None:
    """Each size is met by several new sessions. The machine's speed drifts by more than a plan
    costs, so a first run is compared only with the repeat that follows it, and medians are taken.
    """
    rounds = []
    for _ in range(12):
        requests = Requests(arguments.side)
        run = ENGINES["Tenon"]()(model, arguments.threads, requests.largest())
        run(requests.largest())
        drawn = (requests.next() for _ in range(sizes))
        distinct = {feeds["x"].shape: feeds for feeds in drawn}.values()
        rounds.append([[milliseconds(run, feeds) for _ in range(2)] for feeds in distinct])
    first, repeat = np.moveaxis(np.array(rounds), -1, 0)
    margin = np.median(first - (1.1 * repeat + 2), axis=0)
    print(
        f"A first run at a new size takes {np.median(first - repeat):.2f} ms more than a "
        f"repeat (median). {sum(margin <= 0)} of {len(margin)} sizes are within 1.1x plus 2 ms; "
        f"the worst is {max(margin):+.2f} ms from that."
    )


def main() -> None:
    arguments = parse_arguments()
    model = ocr_files.model(arguments.version, "det")
    if arguments.serve:
        print(json.dumps(serve(model, arguments)))
        return
    if arguments.only != "first-runs":
        report_memory()
    if arguments.only != "memory":
        report_first_runs(model, arguments)


if __name__ == "__main__":
    main()
