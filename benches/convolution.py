"""Times the distinct convolutions of networks in Tenon and PyTorch, in one interleaved run.

A plan has packed weights, a workspace and a kept result, and races the fastest of PyTorch's ways,
packed weights included. A one-shot call plans, packs and allocates, and races the fastest way that
takes plain weights. "int8" races Tenon's own direct float32 fprop, on each instruction set. Every
result is checked first. "Peak" is the share of the FMA peak of the CPU's widest vectors.
"""

from __future__ import annotations

import argparse
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import geometric_mean
from typing import Any, NamedTuple

import torch
from conv_cases import Case
from conv_layers import NETWORKS, distinct_layers
from timing import fma_peaks, keep_freed_memory, race

import tenon

OPERATORS = ["fprop", "dgrad", "wgrad"]


class Score(NamedTuple):
    """How many times as fast as its rival Tenon was, in one case."""

    ratio: float
    network: str
    batch: int
    threads: int
    layer: str


class Report:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.peaks = fma_peaks(options.threads)
        self.scores: dict[str, list[Score]] = defaultdict(list)
        self.layers = {
            network: [
                layer for layer in distinct_layers(network) if options.layer.search(str(layer))
            ]
            for network in options.network
        }

    def floats(self, operator: str) -> None:
        print_header(
            *(f"{operator:<12}", f"{'Layer':<20}", "Batch", "Threads", "PyTorch, us", "Plan, us"),
            *("Speed-up", "Peak", "One-shot, us", "Speed-up", "Kernel"),
        )
        settings = {"algorithm": self.options.algorithm, "split_k": self.options.split_k}
        for where, case in self._cases(self.layers):
            if not tenon.conv.can_implement(case.problem, operator, **settings):
                continue
            plan, run = case.planned(operator, **settings)
            ours = {"plan": run, "one-shot": case.one_shot(operator, **settings)}
            plain = case.pytorch(operator)
            packed = {"packed": case.pytorch_packed()} if operator == "fprop" else {}
            calls = {**ours, **plain, **packed}
            case.check(operator, calls)
            times = race(calls, self.options.rounds)
            best_plain = min(times[name] for name in plain)
            best = min(best_plain, times.get("packed", best_plain))
            print_row(
                *labels(where),
                f"{best * 1e6:11.0f}",
                f"{times['plan'] * 1e6:8.0f}",
                self._score(f"{operator}, plan", best / times["plan"], where),
                self._share(plan.flops / times["plan"], case.threads),
                f"{times['one-shot'] * 1e6:12.0f}",
                self._score(f"{operator}, one-shot", best_plain / times["one-shot"], where),
                kernel_label(plan),
            )

    def int8(self, networks: Iterable[str], isa: str) -> None:
        print_header(
            *(f"{'int8':<12}", f"{'Layer':<20}", "Batch", "Threads", "Direct f32, us", "int8, us"),
            *("Speed-up", "Peak", "Kernel"),
        )
        for where, case in self._cases(networks):
            _, direct = case.planned("fprop", allow_winograd=False, isa=isa)
            plan, run = case.int8(isa)
            case.check("fprop", {"direct": direct})
            times = race({"f32": direct, "int8": run}, self.options.rounds)
            print_row(
                *labels(where),
                f"{times['f32'] * 1e6:14.0f}",
                f"{times['int8'] * 1e6:8.0f}",
                self._score(f"int8, {isa}", times["f32"] / times["int8"], where),
                self._share(plan.flops / times["int8"], case.threads),
                kernel_label(plan),
            )

    def summary(self) -> None:
        print_header(f"{'Geometric mean':<56}", "Cases", "Speed-up")
        for name, scores in self.scores.items():
            for key, group in itertools.groupby(scores, lambda score: score[1:4]):
                ratios = [score.ratio for score in group]
                label = "{}: {}, batch {}, threads {}".format(name, *key)
                print_row(f"{label:<56}", f"{len(ratios):5}", f"{geometric_mean(ratios):7.2f}x")
        print_header(f"{'All':<15}", "Cases", "Geometric mean", "Under 0.8x", "Worst", "Worst case")
        for name, scores in self.scores.items():
            ratios, worst = [score.ratio for score in scores], min(scores)
            print_row(
                *(f"{name:<15}", f"{len(ratios):5}", f"{geometric_mean(ratios):13.2f}x"),
                f"{sum(ratio < 0.8 for ratio in ratios):10}",
                f"{worst.ratio:4.2f}x",
                f"{worst.network} {worst.layer}, batch {worst.batch}, threads {worst.threads}",
            )

    def _cases(self, networks: Iterable[str]) -> Iterator[tuple[Score, Case]]:
        settings = itertools.product(networks, self.options.batch, self.options.threads)
        for network, batch, threads in settings:
            torch.set_num_threads(threads)
            for layer in self.layers[network]:
                yield Score(1, network, batch, threads, str(layer)), Case(layer, batch, threads)

    def _score(self, name: str, ratio: float, where: Score) -> str:
        self.scores[name].append(where._replace(ratio=ratio))
        return f"{ratio:7.2f}x"

    def _share(self, flops_per_second: float, threads: int) -> str:
        """Winograd and int8 can pass 100%, since the operations counted are direct f32's."""
        return f"{flops_per_second / 1e9 / self.peaks[threads]:4.0%}"


def labels(where: Score) -> list[str]:
    return [f"{where.network:<12}", f"{where.layer:<20}", f"{where.batch:5}", f"{where.threads:7}"]


def kernel_label(plan: tenon.conv.Plan) -> str:
    return plan.kernel + f", {plan.split_k_slices} {plan.split_k}" * (plan.split_k_slices > 1)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*("-" * len(title) for title in titles))


def split_k(text: str) -> tuple[Any, ...]:
    return tuple(int(part) if part.isdigit() else part for part in text.split(","))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--network", nargs="+", default=NETWORKS, help="torchvision's names")
    add("--operator", nargs="+", choices=[*OPERATORS, "int8"], default=[*OPERATORS, "int8"])
    add("--batch", type=int, nargs="+", default=[1, 8])
    add("--threads", type=int, nargs="+", default=[1, 2])
    add("--layer", type=re.compile, default="", help="a regular expression, such as 3x3s1 or dw")
    vector_isas = [isa for isa in tenon.isas() if isa != "portable"] or tenon.isas()
    add("--int8-isa", nargs="+", choices=tenon.isas(), default=vector_isas)
    add("--rounds", type=int, default=5, help="turns that each contestant gets")
    add("--algorithm", default="auto", help="forces one, and skips the layers that it cannot do")
    add("--split-k", type=split_k, default="auto", help="forces it, as in parallel,2")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    keep_freed_memory()
    torch.manual_seed(0)
    report = Report(options)
    peaks = ", ".join(f"{peak:.0f} on {threads}" for threads, peak in report.peaks.items())
    machine = f"{tenon.devices()['cpu:0']} ({tenon.Context().isa})"
    print(f"Tenon {tenon.__version__} and PyTorch {torch.__version__} on {machine}")
    print(f"FMA peak in GFLOP/s, by threads: {peaks}")
    # With both default networks, int8 takes only ResNet-50, whose figure is the one quoted.
    int8_networks = NETWORKS[:1] if options.network == NETWORKS else options.network
    with torch.inference_mode():
        for operator in options.operator:
            if operator != "int8":
                report.floats(operator)
            else:
                for isa in options.int8_isa:
                    report.int8(int8_networks, isa)
    report.summary()


if __name__ == "__main__":
    main()
