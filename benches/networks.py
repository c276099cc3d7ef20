"""Times networks at batch 1 in Tenon, ONNX Runtime and OpenVINO, interleaved."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

import models
import startup
from engines import ENGINES, STARTERS, Feeds, Run

import tenon

BURST_SECONDS = 0.15
# Long enough for the last engine's spinning workers to go to sleep.
PAUSE_SECONDS = 0.06
# The most that an output may differ from ONNX Runtime's, as a share of its largest.
TOLERANCE = 1e-4
STARTS = 5


def burst(run: Run, feeds: Feeds) -> list[float]:
    """The times of a few runs in a row, after one that refills the caches."""
    time.sleep(PAUSE_SECONDS)
    run(feeds)
    times: list[float] = []
    while len(times) < 2 or sum(times) < BURST_SECONDS:
        start = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - start)
    return times


def race(runs: dict[str, Run], feeds: Feeds, rounds: int) -> dict[str, float]:
    """Each engine's median time. They take turns, so a noisy moment hits them all alike."""
    times: dict[str, list[float]] = {engine: [] for engine in runs}
    for _ in range(rounds):
        for engine, run in runs.items():
            times[engine] += burst(run, feeds)
    return {engine: median(samples) for engine, samples in times.items()}


def checked_error(runs: dict[str, Run], feeds: Feeds) -> float:
    expected = runs["ONNX Runtime"](feeds)
    error = float(abs(runs["Tenon"](feeds) - expected).max() / abs(expected).max())
    if not error <= TOLERANCE:
        raise SystemExit(f"Tenon differs from ONNX Runtime by {error:.1e} of the largest output")
    return error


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
            runs = {engine: load()(path, threads, feeds) for engine, load in ENGINES.items()}
            error, times = checked_error(runs, feeds), race(runs, feeds, options.rounds)
            ratios.append(
                min(t for engine, t in times.items() if engine != "Tenon") / times["Tenon"]
            )
            milliseconds = (f"{seconds * 1e3:.2f}" for seconds in times.values())
            print_row([name, threads, *milliseconds, f"{ratios[-1]:.2f}x", f"{error:.0e}"])
    mean, worst = geometric_mean(ratios), min(ratios)
    print(f"\nAgainst the faster peer: geometric mean {mean:.2f}x, worst case {worst:.2f}x.")


def report_startup(path: Path, side: int) -> None:
    print_header(f"{path.stem}, {path.stat().st_size / 1e6:.0f} MB", "Load, ms", "Peak memory, MB")
    rounds = [[startup.measure(engine, path, side) for engine in STARTERS] for _ in range(STARTS)]
    for engine, starts in zip(STARTERS, zip(*rounds)):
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
