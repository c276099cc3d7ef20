"""The cases behind each row of the table, and whether its peers are there."""

from __future__ import annotations

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import engines
import inference
import models
import numpy as np
import quantised
import startup
import table_sampling
import training
from inference import Job
from measurement import Measurement
from table_goals import GOALS
from timing import medians, take_turns
from trainers import Job as TrainingJob

Options = argparse.Namespace
Work = Callable[[Options, int], Iterator[Measurement]]
"""Takes the command's options and a number of rounds."""

SIDE, LARGE_BATCH = 224, 8
# Each is of another family than the five classifiers, and has a side other than theirs.
MORE_CNNS = {
    "densenet121": 192,
    "shufflenet_v2_x1_0": 256,
    "regnet_y_400mf": 288,
    "mobilenet_v3_large": 320,
    "googlenet": 240,
    "convnext_tiny": 160,
}
# More than the 16 plans that a session keeps, so that Tenon plans again for every request.
OCR_SIZE_COUNT = 18
OCR_SIZES = {
    "det": [(width, height) for width in range(128, 641, 32) for height in range(128, 641, 32)],
    "rec": [(width, 48) for width in range(64, 641, 16)],
}
DISTRIBUTIONS = {
    "ONNX Runtime": ["onnxruntime"],
    "OpenVINO": ["openvino"],
    "ncnn": ["ncnn", "pnnx"],
    "PyTorch": ["torch"],
    "pyg-lib": ["pyg_lib"],
    "DGL": ["dgl"],
    "GraphBolt": ["dgl"],
}


def peer_version(peer: str, options: Options) -> str | None:
    """None if it is not installed."""
    python = {"pyg-lib": options.pyg, "DGL": options.dgl, "GraphBolt": options.dgl}
    versions = [_version(python.get(peer, sys.executable), name) for name in DISTRIBUTIONS[peer]]
    return versions[0] if all(versions) else None


@cache
def _version(python: str | None, distribution: str) -> str | None:
    if not python or not Path(python).exists():
        return None
    program = f"from importlib.metadata import version; print(version({distribution!r}))"
    answer = subprocess.run([python, "-c", program], capture_output=True, text=True, check=False)
    return answer.stdout.strip() or None


def _at_each_thread_count(
    job: Job, options: Options, rounds: int, contenders: inference.Engines = engines.ENGINES
) -> Iterator[Measurement]:
    for threads in options.threads:
        yield inference.measure(job._replace(threads=threads), contenders, rounds)


def _job(name: str, case: models.Case) -> Job:
    return Job(name, case.path, [case.feeds], threads=1)


def classifiers(options: Options, rounds: int) -> Iterator[Measurement]:
    """One race serves two rows, so it has the peers of those that were asked for."""
    known = {**engines.ENGINES, "ncnn": engines.ncnn}
    rows = [row for row in options.rows if WORK[row] is classifiers]
    peers = [peer for row in rows for peer in GOALS[row].peers if peer_version(peer, options)]
    contenders = {name: known[name] for name in ("Tenon", "ONNX Runtime", *peers)}
    for name in models.CLASSIFIERS:
        job = _job(name, models.case(name, options.models, SIDE))
        yield from _at_each_thread_count(job, options, rounds, contenders)


def more_cnns(options: Options, rounds: int) -> Iterator[Measurement]:
    for name, side in MORE_CNNS.items():
        for batch in 1, LARGE_BATCH:
            case = models.case(name, options.models, side, batch)
            job = _job(f"{name}, {batch}x{side}x{side}", case)
            yield from _at_each_thread_count(job, options, rounds)


def ocr(options: Options, rounds: int) -> Iterator[Measurement]:
    for kind, sizes in OCR_SIZES.items():
        chosen = np.random.default_rng(0).choice(len(sizes), OCR_SIZE_COUNT, replace=False)
        for version in "v4", "v6":
            cases = [models.ocr(options.models, version, kind, sizes[index]) for index in chosen]
            name, requests = f"ocr_{version}_{kind}", [case.feeds for case in cases]
            job = Job(name, cases[0].path, requests, threads=1, burst_seconds=0)
            yield from _at_each_thread_count(job, options, rounds)


def transformers(options: Options, rounds: int) -> Iterator[Measurement]:
    for name in "minilm_16", "minilm_128", "vit_b_16":
        job = _job(name, models.case(name, options.models, SIDE))
        yield from _at_each_thread_count(job, options, rounds)


def int8(options: Options, rounds: int) -> Iterator[Measurement]:
    for name in "resnet50", "mobilenet_v2":
        source = models.exported(name, options.models, quantised.SIDE)
        for form in quantised.FORMATS:
            for threads in options.threads:
                yield quantised.measure(source, form, threads, rounds)


def load(options: Options, rounds: int) -> Iterator[Measurement]:
    path, feeds = models.case("resnet50", options.models, SIDE)
    # This also brings the file into the page cache.
    expected = inference.reference_outputs(path, [feeds])
    found = Measurement("resnet50", max(options.threads))
    names = ("Tenon", "ONNX Runtime")
    turns = {name: partial(startup.measure, name, path, SIDE, found.threads) for name in names}
    starts = take_turns(turns, rounds)
    found.seconds = medians(
        {name: [one.first_result_seconds for one in starts[name]] for name in names}
    )
    for name in names:
        results = [np.array(one.first_result) for one in starts[name]]
        inference.check_outputs(found, name, results, expected * rounds)
    yield found


def training_step(options: Options, rounds: int) -> Iterator[Measurement]:
    model = str(models.exported_for_training("resnet18", options.models))
    job = TrainingJob("resnet18", model, LARGE_BATCH, SIDE, max(options.threads))
    yield training.measure(job, rounds)


WORK: dict[str, Work] = {
    "classifiers": classifiers,
    "ncnn": classifiers,
    "cnns": more_cnns,
    "ocr": ocr,
    "transformers": transformers,
    "int8": int8,
    "load": load,
    "training": training_step,
    "sampling": table_sampling.one_thread,
    "parallel-sampling": table_sampling.several_threads,
}
