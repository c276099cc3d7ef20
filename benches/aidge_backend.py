"""Times Aidge's own schedulers on its CPU backend and on Tenon's, interleaved, at batch 1."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

import aidge_backend_cpu  # noqa: F401  (it adds the backend "cpu")
import aidge_backend_tenon
import aidge_core
import aidge_onnx
import engines
import models
import numpy as np
from engines import Feeds, Run
from inference import TOLERANCE, Job, seconds_per_request
from networks import print_header, print_row

import tenon

SCHEDULERS = {
    "sequential": aidge_core.SequentialScheduler,
    "parallel": aidge_core.ParallelScheduler,
}


def on_aidge(case: models.Case, backend: str, scheduler_name: str) -> Run:
    """Shapes are inferred and the input is bound once, before any run that is timed."""
    view = aidge_onnx.load_onnx(str(case.path))
    view.set_backend(backend)
    scheduler = SCHEDULERS[scheduler_name](view)
    scheduler.forward(data=[aidge_core.Tensor(case.feeds["image"])])
    return lambda _: np.array(scheduler.forward(False)[0])


def checked_error(runs: dict[str, Run], feeds: Feeds) -> float:
    expected = runs["cpu"](feeds)
    error = float(abs(runs["tenon"](feeds) - expected).max() / abs(expected).max())
    if not error <= TOLERANCE:
        raise SystemExit(f"the backends differ by {error:.1e} of the largest output")
    return error


def report(cases: dict[str, models.Case], threads: int, rounds: int) -> None:
    aidge_backend_tenon.set_threads(threads)
    for name, case in cases.items():
        session = engines.tenon()(case.path, threads, case.feeds)
        job = Job(name, case.path, [case.feeds], threads)
        for scheduler in SCHEDULERS:
            runs = {backend: on_aidge(case, backend, scheduler) for backend in ("cpu", "tenon")}
            times = seconds_per_request(job, {**runs, "session": session}, rounds)
            cpu, ours, whole = (f"{seconds * 1e3:.1f}" for seconds in times.values())
            speed_up, error = times["cpu"] / times["tenon"], checked_error(runs, case.feeds)
            print_row(
                [name, scheduler, threads, cpu, ours, f"{speed_up:.1f}x", f"{error:.0e}", whole]
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = ["resnet18", "mobilenet_v2"]
    parser.add_argument("networks", nargs="*", default=default, help="torchvision's names")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--side", type=int, default=224, help="the image's height and width")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each backend gets")
    parser.add_argument("--models", type=Path, default=Path("build/models"), help="a cache folder")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()

    cases = {name: models.case(name, options.models, options.side) for name in options.networks}
    if options.child:
        report(cases, int(os.environ["OMP_NUM_THREADS"]), options.rounds)
        return
    print(f"Tenon {tenon.__version__} ({tenon.Context().isa})")
    times = ("`cpu`, ms", "`tenon`, ms", "Speed-up", "Error", "`tenon.Session`, ms")
    print_header("Network", "Scheduler", "Threads", *times)
    # Aidge's CPU backend takes its number of threads from the environment, as it is loaded.
    for threads in options.threads:
        environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
        subprocess.run([sys.executable, *sys.argv, "--child"], env=environment, check=True)


if __name__ == "__main__":
    main()
