"""Times a classifier's training step in Tenon and PyTorch, interleaved, and measures its memory."""

from __future__ import annotations

import argparse
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from statistics import median

import models
import numpy as np
import training_memory
from measurement import Measurement
from timing import keep_freed_memory, race, take_turns
from trainers import TRAINERS, Job

import tenon

# The most that the losses of the first steps may differ by, as a share.
TOLERANCE = 1e-2
CHECKED_STEPS = 2


def measure(job: Job, rounds: int) -> Measurement:
    """Each trainer's time for a step. Its error is how far its first losses are from PyTorch's."""
    keep_freed_memory()
    steps = {name: make(job) for name, make in TRAINERS.items()}
    losses = {name: np.array(taken) for name, taken in take_turns(steps, CHECKED_STEPS).items()}
    found = Measurement(f"{job.network}, {job.batch}x{job.side}x{job.side}", job.threads)
    for name, taken in losses.items():
        found.check(name, float(abs(taken / losses["PyTorch"] - 1).max()), TOLERANCE)
    found.seconds = race(steps, rounds, burst_seconds=0)
    return found


def compare(job: Job, rounds: int) -> None:
    weights = sum(p.nbytes for p in models.for_training(job.network).parameters())
    # There is a gradient and a velocity for each weight.
    memory = {name: training_memory.measure(name, job) - 2 * weights for name in TRAINERS}
    times = measure(job, rounds).or_exit().seconds
    print("\n| Trainer | Step, ms | Further memory, MB |\n| --- | --: | --: |")
    for name in TRAINERS:
        print(f"| {name} | {times[name] * 1e3:.0f} | {memory[name] / 1e6:.0f} |")
    own_time, own_memory = times.pop("Tenon"), memory.pop("Tenon")
    speed, size = min(times.values()) / own_time, own_memory / min(memory.values())
    print(f"\nAgainst PyTorch's best: {speed:.2f}x as fast, in {size:.2f}x the memory.")


def profile(job: Job, rounds: int) -> None:
    scheduler = tenon.Scheduler(job.model, training=True, timing=True, threads=job.threads)
    runs = []
    for _ in range(rounds):
        scheduler.forward(job.feeds())
        scheduler.backward()
        runs.append({t.planned_step: t.end_seconds - t.start_seconds for t in scheduler.timings()})
    totals: Counter[tuple[str, str]] = Counter()
    for index, step in enumerate(scheduler.planned_steps()):
        totals[step.op_type, step.kernel] += round(median(run[index] for run in runs) * 1e6)
    print(f"\n{scheduler.memory_plan()}\n\n| Operation | Kernel | ms |\n| --- | --- | --: |")
    for (op_type, kernel), microseconds in totals.most_common():
        print(f"| {op_type} | {kernel} | {microseconds / 1e3:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", nargs="?", default="resnet18", help="torchvision's name")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--side", type=int, default=224, help="the images' height and width")
    parser.add_argument("--rounds", type=int, default=15, help="turns that each trainer gets")
    parser.add_argument("--profile", action="store_true", help="show where Tenon's time goes")
    parser.add_argument("--models", type=Path, default=Path("build/models"), help="a cache folder")
    options = parser.parse_args()

    model = models.exported_for_training(options.network, options.models)
    job = Job(options.network, str(model), options.batch, options.side, options.threads)
    print(f"Tenon {tenon.__version__} ({tenon.Context().isa}), PyTorch {version('torch')}")
    (profile if options.profile else compare)(job, options.rounds)


if __name__ == "__main__":
    main()
