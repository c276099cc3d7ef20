"""Times networks at batch 1 in Tenon, ONNX Runtime and OpenVINO, interleaved."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

import inference
import models
import startup
from engines import ENGINES, STARTERS
from timing import take_turns

import tenon

STARTS = 5


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(titles)
    print_row(["---"] + ["--:"] * (len(titles) - 1))


def report_latency(cases: dict[str, models.Case], options: argparse.Namespace) -> None:
    print_header(
        "Network", "Threads", *(f"{engine}, ms" for engine in ENGINES), "Speed-up", "Error"
    )
    ratios = []
    for name, (path, feeds) in cases.items():
        for threads in options.threads:
            job = inference.Job(name, path, [feeds], threads)
            found = inference.measure(job, ENGINES, options.rounds).or_exit()
            times, error = found.seconds, found.errors["Tenon"]
            ratios.append(found.ratio())
            milliseconds = (f"{seconds * 1e3:.2f}" for seconds in times.values())
            print_row([name, threads, *milliseconds, f"{ratios[-1]:.2f}x", f"{error:.0e}"])
    mean, worst = geometric_mean(ratios), min(ratios)
    print(f"\nAgainst the faster peer: geometric mean {mean:.2f}x, worst case {worst:.2f}x.")


def report_startup(path: Path, side: int) -> None:
    print_header(f"{path.stem}, {path.stat().st_size / 1e6:.0f} MB", "Load, ms", "Peak memory, MB")
    turns = {engine: partial(startup.measure, engine, path, side, 2) for engine in STARTERS}
    for engine, starts in take_turns(turns, STARTS).items():
        seconds, peak = median(s.load_seconds for s in starts), max(s.peak_bytes for s in starts)
        print_row([engine, f"{seconds * 1e3:.0f}", f"{peak / 1e6:.0f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = f"torchvision's names, or any of {', '.join(models.OTHERS)}"
    parser.add_argument("networks", nargs="*", default=models.NETWORKS, help=names)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--side", type=int, default=224, help="the image's height and width")
    parser.add_argument("--rounds", type=int, default=12, help="turns that each engine gets")
    parser.add_argument("--models", type=Path, default=Path("build/models"), help="a cache folder")
    options = parser.parse_args()

    cases = {name: models.case(name, options.models, options.side) for name in options.networks}
    peers = f"ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}"
    print(f"Tenon {tenon.__version__} ({tenon.Context().isa}), {peers}")
    report_latency(cases, options)
    if "resnet50" in cases:
        report_startup(cases["resnet50"].path, options.side)


if __name__ == "__main__":
    main()
