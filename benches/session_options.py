"""What f16 storage and a workspace limit cost in time and save in memory, in interleaved runs.

Usage: python benches/session_options.py MODEL.onnx... [--threads N] [--runs N]
Each model must have float32 inputs. A size that is not fixed is taken as 1.
"""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from timing import race

import tenon

CHOICES: dict[str, dict[str, Any]] = {
    "default": {},
    "half_storage": {"half_storage": True},
    "half_partial_sums": {"half_storage": True, "half_partial_sums": True},
    "proportion 0.5": {"workspace_proportion": 0.5},
    "proportion 0.1": {"workspace_proportion": 0.1},
}


def compare(model: Path, context: tenon.Context, runs: int) -> None:
    sessions = [tenon.Session(model, context=context, **options) for options in CHOICES.values()]
    random = np.random.default_rng(0)
    shapes = {x.name: [size or 1 for size in x.shape or ()] for x in sessions[0].inputs}
    feeds = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    outputs = [next(iter(session.run(feeds).values())) for session in sessions]
    calls = {name: partial(session.run, feeds) for name, session in zip(CHOICES, sessions)}
    times = race(calls, runs, burst_seconds=0)
    print(model.stem)
    for name, session, output in zip(CHOICES, sessions, outputs):
        plan, seconds = session.memory_plan(), times[name]
        print(
            f"  {name:18} {seconds * 1e3:7.2f} ms {seconds / times['default']:5.2f}x"
            f"  weights {plan.weight_bytes / 1e6:6.1f} MB"
            f"  workspace {plan.workspace_bytes / 1e6:5.2f} MB"
            f"  error {abs(output - outputs[0]).max() / abs(outputs[0]).max():.0e}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=20)
    arguments = parser.parse_args()
    context = tenon.Context(threads=arguments.threads)
    for model in arguments.models:
        compare(model, context, arguments.runs)


if __name__ == "__main__":
    main()
