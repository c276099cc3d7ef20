"""Times a classifier's training step in Tenon and PyTorch, interleaved, and measures its memory."""

from __future__ import annotations

import argparse
import time
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from statistics import median

import models
import training_memory
from conv_timing import PAUSE_SECONDS, keep_freed_memory
from trainers import TRAINERS, Job, Step

import tenon

# The most that the losses of the first steps may differ by, as a share.
TOLERANCE = 1e-2
CHECKED_STEPS = 2


def check_losses(steps: dict[str, Step]) -> None:
    for _ in range(CHECKED_STEPS):
        losses = {name: step() for name, step in steps.items()}
        if not all(abs(loss / losses["Tenon"] - 1) <= TOLERANCE for loss in losses.values()):
            raise SystemExit(f"the losses differ: {losses}")


def race(steps: dict[str, Step], rounds: int) -> dict[str, float]:
    """Each trainer's median time. They take turns, so a noisy moment hits them all alike."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            step()
            times[name].append(time.perf_counter() - start)
    return {name: median(samples) for name, samples in times.items()}


def compare(job: Job, rounds: int) -> None:
    weights = sum(p.nbytes for p in models.for_training(job.network).parameters())
    # There is a gradient and a velocity for each weight.
    memory = {name: training_memory.measure(name, job) - 2 * weights for name in TRAINERS}
    keep_freed_memory()
    steps = {name: make(job) for name, make in TRAINERS.items()}
    check_losses(steps)
    times = race(steps, rounds)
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
