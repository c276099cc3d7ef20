"""Races engines on one model, after checking the outputs of each."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import engines
import numpy as np
from engines import Feeds, Load, Run
from measurement import Measurement
from timing import race

BURST_SECONDS = 0.08
# The most that an output may differ from ONNX Runtime's, as a share of its largest.
TOLERANCE = 1e-4
# Loose enough for any Winograd tile in f32, yet too tight for bf16, which rounds by 4e-3.
PEER_TOLERANCE = 1e-3

Engines = Mapping[str, Callable[[], Load]]


class Job(NamedTuple):
    name: str
    model: Path
    requests: Sequence[Feeds]
    """What a timed call runs. If there are several, the engines are told that shapes change."""
    threads: int
    burst_seconds: float = BURST_SECONDS


def measure(job: Job, contenders: Engines, rounds: int) -> Measurement:
    """In f32. Times are for one request, and errors are differences from ONNX Runtime."""
    found = Measurement(job.name, job.threads)
    runs, outputs = start(job, contenders, job.requests, found)
    if "ONNX Runtime" not in outputs:
        found.problems.update(dict.fromkeys(runs, "ONNX Runtime gave nothing to check it against"))
        return found
    for name in runs:
        with found.attempt(name):
            check_outputs(found, name, outputs[name], outputs["ONNX Runtime"])
    found.seconds = seconds_per_request(job, runs, rounds)
    return found


def start(
    job: Job, contenders: Engines, samples: Sequence[Feeds], found: Measurement
) -> tuple[dict[str, Run], dict[str, list[Any]]]:
    """The engines that can run the model, with their outputs for the samples."""
    runs, outputs = {}, {}
    fixed = job.requests[0] if len(job.requests) == 1 else None
    for name, engine in contenders.items():
        with found.attempt(name):
            run = engine()(job.model, job.threads, fixed)
            outputs[name], runs[name] = outputs_of(run, samples), run
    return runs, outputs


def outputs_of(run: Run, requests: Sequence[Feeds]) -> list[Any]:
    # An engine may write its next output over this one.
    return [np.array(run(feeds)) for feeds in requests]


def reference_outputs(model: Path, requests: Sequence[Feeds]) -> list[Any]:
    return outputs_of(engines.onnxruntime()(model, 1, None), requests)


def check_outputs(found: Measurement, name: str, outputs: list[Any], expected: list[Any]) -> None:
    shapes = [[array.shape for array in arrays] for arrays in (outputs, expected)]
    if shapes[0] != shapes[1]:
        raise ValueError(f"the outputs' shapes are {shapes[0]}; expected {shapes[1]}")
    got, wanted = (np.concatenate(arrays, axis=None) for arrays in (outputs, expected))
    error = float(abs(got - wanted).max() / abs(wanted).max())
    found.check(name, error, TOLERANCE if name == "Tenon" else PEER_TOLERANCE)


def seconds_per_request(job: Job, runs: Mapping[str, Run], rounds: int) -> dict[str, float]:
    def serve(run: Run) -> None:
        for feeds in job.requests:
            run(feeds)

    calls = {name: partial(serve, run) for name, run in runs.items()}
    times = race(calls, rounds, job.burst_seconds)
    return {name: seconds / len(job.requests) for name, seconds in times.items()}
