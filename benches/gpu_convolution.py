"""Times the distinct convolutions of a network on a GPU, in Tenon and in cuDNN through PyTorch.

Both have channels-last tensors, plain weights and one stream, and both time their own kernels to
choose among them. They take turns. A burst of calls is queued behind a kernel that only waits, so
that the CUDA events around it time the GPU and not Python. Every result is checked first.
"""

from __future__ import annotations

import argparse
import json
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import torch
from conv_layers import NETWORKS, Layer, distinct_layers
from targets import Target, conclude, real_gpu
from timing import medians, take_turns

import tenon

OPERATORS = ["fprop", "dgrad", "wgrad"]
DTYPES = {"f16": "float16", "bf16": "bfloat16", "tf32": "float32", "f32": "float32"}
# Of the largest value of a result.
TOLERANCES = {"f16": 1e-2, "bf16": 4e-2, "tf32": 1e-2, "f32": 1e-3}
# For ResNet-50 in f16 at batch 32, on each operator.
TARGET_SHARE_OF_CUDNN = 0.7
CALLS = 20
# About 5 ms, which is several times what Python takes to queue a burst.
WAIT_CYCLES = 10_000_000

Call = Callable[[], Any]


class Case:
    """One layer's tensors. Torch sees them as NCHW, and Tenon the same memory as NHWC."""

    def __init__(self, layer: Layer, options: argparse.Namespace, context: tenon.Context) -> None:
        self.layer, self.numbers, self.context = layer, options.numbers, context
        self.problem = tenon.conv.Problem(
            (options.batch, layer.side, layer.side, layer.channels),
            (layer.filters, layer.size, layer.size, layer.channels // layer.groups),
            stride=layer.stride,
            padding=layer.padding,
            dilation=layer.dilation,
            groups=layer.groups,
        )
        shapes = [self.problem.x_shape, self.problem.w_shape, self.problem.y_shape]
        dtype = getattr(torch, DTYPES[self.numbers])
        self.x, self.w, self.dy = (
            torch.randn(shape, dtype=dtype, device=context.device) for shape in shapes
        )

    def in_torch(self, operator: str) -> Call:
        x, w, dy = (tensor.permute(0, 3, 1, 2) for tensor in (self.x, self.w, self.dy))
        layer = self.layer
        window = [[size] * 2 for size in (layer.stride, layer.padding, layer.dilation)]
        if operator == "fprop":
            return lambda: torch.nn.functional.conv2d(x, w, None, *window, layer.groups)
        wanted = [operator == "dgrad", operator == "wgrad", False]
        arguments = (dy, x, w, None, *window, False, [0, 0], layer.groups, wanted)
        backward, index = torch.ops.aten.convolution_backward, wanted.index(True)
        return lambda: backward(*arguments)[index]

    def in_tenon(self, operator: str, autotune: bool) -> tuple[tenon.conv.Plan, Call]:
        plan = tenon.conv.Plan(
            self.problem,
            operator,
            dtype=DTYPES[self.numbers],
            allow_tf32=self.numbers == "tf32",
            autotune=autotune,
            context=self.context,
        )
        x, w, dy = self.x, self.w, self.dy
        *inputs, like = {"fprop": (x, w, dy), "dgrad": (dy, w, x), "wgrad": (dy, x, w)}[operator]
        result = torch.full_like(like, torch.nan)
        a, b, out = (tenon.Tensor(tensor) for tensor in (*inputs, result))
        view = result.permute(0, 3, 1, 2)

        def call() -> Any:
            plan.run(a, b, out=out)
            return view

        return plan, call


def burst_microseconds(call: Call) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(WAIT_CYCLES)
    start.record()
    for _ in range(CALLS):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1000 / CALLS


def measure(case: Case, operator: str, rounds: int) -> dict[str, Any]:
    """The plan that was timed, and the one that the model chose, each against cuDNN."""
    row: dict[str, Any] = {"operator": operator, "layer": str(case.layer)}
    calls = {"cudnn": case.in_torch(operator)}
    expected = calls["cudnn"]().float()
    for name in ("timed", "modelled"):
        plan, calls[name] = case.in_tenon(operator, autotune=name == "timed")
        row[f"{name}_kernel"] = f"{plan.kernel}/{plan.split_k_slices}"
        error = float((calls[name]().float() - expected).abs().max() / expected.abs().max())
        if not error <= TOLERANCES[case.numbers]:
            sys.exit(f"{plan} differs from PyTorch by {error} of its largest value")
    turns = {name: partial(burst_microseconds, call) for name, call in calls.items()}
    return {**row, "flops": plan.flops, **medians(take_turns(turns, rounds))}


def print_row(row: dict[str, Any]) -> None:
    cells = [row["operator"], f"{row['layer']:<22}", f"{row['cudnn']:9.1f}"]
    for name in ("timed", "modelled"):
        cells += [f"{row[name]:9.1f}", f"{row['cudnn'] / row[name]:5.2f}x"]
        cells.append(f"{row[f'{name}_kernel']:<28}")
    print(*cells, f"{row['flops'] / row['timed'] / 1e6:7.1f}", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network", choices=NETWORKS, default="resnet50")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--numbers", choices=list(DTYPES), default="f16")
    parser.add_argument("--operator", choices=OPERATORS, nargs="+", default=OPERATORS)
    parser.add_argument("--layer", type=re.compile, default="", help="a pattern for their names")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", type=Path, help="a file for every figure")
    return parser.parse_args()


def main() -> None:
    options, gpu = parse_options(), real_gpu()
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = options.numbers == "tf32"
    context = tenon.Context(device="cuda:0", stream=torch.cuda.current_stream())
    print(f"{gpu}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    print("Times are in us: cuDNN; Tenon's timed plan; its modelled plan; then the first's TFLOP/s")
    rows = []
    for layer in distinct_layers(options.network):
        if options.layer.search(str(layer)):
            case = Case(layer, options, context)
            for operator in options.operator:
                rows.append(measure(case, operator, options.rounds))
                print_row(rows[-1])
    means = {}
    for operator in dict.fromkeys(row["operator"] for row in rows):
        own = [row for row in rows if row["operator"] == operator]
        timed, modelled = (
            geometric_mean([row["cudnn"] / row[name] for row in own])
            for name in ("timed", "modelled")
        )
        means[operator] = {"timed": timed, "modelled": modelled}
        print(f"{operator}: {timed:.2f}x cuDNN timed, {modelled:.2f}x modelled (geometric means)")
    if options.json:
        report = {"version": 1, "gpu": gpu, "means": means, "rows": rows}
        options.json.write_text(json.dumps(report, indent=1))
    setting = options.network, options.numbers, options.batch, options.layer.pattern
    if setting == ("resnet50", "f16", 32, ""):
        shares = {f"{name}'s speed over cuDNN's": mean["timed"] for name, mean in means.items()}
        conclude([Target(*share, TARGET_SHARE_OF_CUDNN) for share in shares.items()])


if __name__ == "__main__":
    main()
