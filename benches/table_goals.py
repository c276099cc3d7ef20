"""The speed that Tenon is to reach in each kind of work, and the verdict on what was measured."""

from __future__ import annotations

from dataclasses import asdict
from statistics import geometric_mean
from typing import Any, NamedTuple

from measurement import Measurement

Row = dict[str, Any]
"""A goal with its verdict and its cases, as the JSON file holds it."""

MET, MISSED, FAILED, NOT_RUN = "met", "missed", "failed", "not run"
RUNTIMES = ("ONNX Runtime", "OpenVINO")


class Goal(NamedTuple):
    work: str
    peers: tuple[str, ...]
    """Each case is set against the fastest of them."""
    target: float
    """For the geometric mean of the cases' ratios."""
    rounds: int
    """Fewer where a round is long, so that the whole table takes minutes."""
    floor: float | None = None
    """For the worst case."""
    target_with_vnni: float | None = None
    unit: str = "run"
    """What a time is for."""


GOALS = {
    "classifiers": Goal("Five classifiers, batch 1", RUNTIMES, 1.25, rounds=10, floor=1.0),
    "ncnn": Goal("Five classifiers, batch 1", ("ncnn",), 1.1, rounds=10),
    "cnns": Goal("Six more CNNs, batch 1 and 8", RUNTIMES, 1.15, rounds=5, floor=0.95),
    "ocr": Goal("PP-OCR at changing sizes", RUNTIMES, 1.3, rounds=3),
    "transformers": Goal("MiniLM and ViT", RUNTIMES, 1.05, rounds=6),
    "int8": Goal(
        "int8 ResNet-50 and MobileNetV2", ("ONNX Runtime",), 1.0, rounds=8, target_with_vnni=1.15
    ),
    "load": Goal("Load to first result, ResNet-50", ("ONNX Runtime",), 3, rounds=5, unit="start"),
    "training": Goal("ResNet-18 training step", ("PyTorch",), 1.3, rounds=7, unit="step"),
    "sampling": Goal("Sampling, one thread", ("pyg-lib",), 12, rounds=5, unit="million edges"),
    "parallel-sampling": Goal(
        "Sampling, several threads",
        ("pyg-lib", "DGL", "GraphBolt"),
        6,
        rounds=5,
        unit="million edges",
    ),
}


def on_this_cpu(goal: Goal, has_vnni: bool) -> Goal:
    if has_vnni and goal.target_with_vnni:
        return goal._replace(target=goal.target_with_vnni)
    return goal


def unmeasured(goal: Goal, verdict: str, reasons: list[str]) -> Row:
    row = goal._asdict()
    del row["target_with_vnni"]
    return {**row, "verdict": verdict, "notes": reasons, "ratio": None, "worst": None, "cases": []}


def judged(goal: Goal, measurements: list[Measurement]) -> Row:
    """A row with any wrong or missing result has no ratio, though its sound cases have."""
    found = [one.among("Tenon", *goal.peers) for one in measurements]
    cases = [{**asdict(one), "ratio": None if one.problems else one.ratio()} for one in found]
    if complaints := sorted({complaint for one in found for complaint in one.complaints()}):
        return {**unmeasured(goal, FAILED, complaints), "cases": cases}
    ratios = [one.ratio() for one in found]
    ratio, worst = geometric_mean(ratios), min(ratios)
    verdict = MET if ratio >= goal.target and worst >= (goal.floor or 0) else MISSED
    return {**unmeasured(goal, verdict, []), "ratio": ratio, "worst": worst, "cases": cases}
