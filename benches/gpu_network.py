"""Times ResNet-50 on a GPU, in Tenon and in PyTorch's eager mode, at equal precision.

It needs only PyTorch: the network is defined here, and its traced layers become Tenon's graph.
Both read a tensor on the GPU and leave their result there, and each call is waited for. They take
turns, and PyTorch gets the faster of its two memory formats. The results are compared first.
"""

from __future__ import annotations

import argparse
import copy
import json
import operator
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from targets import Target, conclude, real_gpu
from timing import medians, take_turns
from torch import fx, nn

import tenon

# Of the largest score.
TOLERANCES = {"f32": 1e-3, "tf32": 2e-2}
# At batch 1.
TARGET_SPEEDUP = 2
CALLS = 20

Call = Callable[[], Any]


def normalized(channels: int, filters: int, size: int = 1, stride: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(channels, filters, size, stride, size // 2, bias=False)
    return [conv, nn.BatchNorm2d(filters)]


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *normalized(channels, width),
            nn.ReLU(inplace=True),
            *normalized(width, width, 3, stride),
            nn.ReLU(inplace=True),
            *normalized(width, 4 * width),
        )
        projection = normalized(channels, 4 * width, 1, stride) if channels != 4 * width else []
        self.shortcut, self.relu = nn.Sequential(*projection), nn.ReLU(inplace=True)

    def forward(self, x: torch.Tensor) -> Any:
        return self.relu(self.body(x) + self.shortcut(x))


def resnet50() -> nn.Module:
    layers, channels = [*normalized(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            layers.append(Bottleneck(channels, width, 2 if block == 0 and width > 64 else 1))
            channels = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


def as_node(layer: nn.Module) -> tuple[str, list[Any], dict[str, Any]]:
    """ONNX's operator, its weights and its attributes."""
    if isinstance(layer, nn.Conv2d):
        return "Conv", [layer.weight], {"strides": layer.stride, "pads": layer.padding * 2}
    if isinstance(layer, nn.BatchNorm2d):
        weights = [layer.weight, layer.bias, layer.running_mean, layer.running_var]
        return "BatchNormalization", weights, {"epsilon": layer.eps}
    if isinstance(layer, nn.MaxPool2d):
        window = {"kernel_shape": [layer.kernel_size] * 2, "strides": [layer.stride] * 2}
        return "MaxPool", [], {**window, "pads": [layer.padding] * 4}
    if isinstance(layer, nn.Linear):
        return "Gemm", [layer.weight, layer.bias], {"transB": 1}
    plain = {nn.ReLU: "Relu", nn.AdaptiveAvgPool2d: "GlobalAveragePool", nn.Flatten: "Flatten"}
    return plain[type(layer)], [], {}


def exported(network: nn.Module, shape: list[int]) -> tenon.Graph:
    graph, traced = tenon.Graph(17), fx.symbolic_trace(network)
    first, *nodes, last = traced.graph.nodes
    graph.add_input(first.name, "float32", shape)
    for node in nodes:
        is_sum = node.target is operator.add
        op_type, weights, attributes = (
            ("Add", [], {}) if is_sum else as_node(traced.get_submodule(node.target))
        )
        inputs = [source.name for source in node.args]
        for weight in weights:
            inputs.append(f"{node.name}.{len(inputs)}")
            graph.add_constant(inputs[-1], weight.detach().numpy())
        graph.add_node(op_type, inputs, [node.name], name=node.name, **attributes)
    graph.add_output(last.args[0].name)
    return graph


def contestants(network: nn.Module, x: torch.Tensor, numbers: str) -> dict[str, Call]:
    graph, wrapped = exported(network, list(x.shape)), tenon.Tensor(x)
    context = tenon.Context(device="cuda:0", stream=torch.cuda.current_stream())

    def in_torch(form: torch.memory_format) -> Call:
        moved = copy.deepcopy(network).to(x.device, memory_format=form)
        given = x.contiguous(memory_format=form)
        return lambda: moved(given)

    def in_tenon(graphs: bool) -> Call:
        options: dict[str, Any] = {"cuda_graphs": graphs, "allow_tf32": numbers == "tf32"}
        session = tenon.Session(graph, context=context, **options)
        feeds = {session.inputs[0].name: wrapped}
        return lambda: next(iter(session.run(feeds).values()))

    return {
        "pytorch": in_torch(torch.contiguous_format),
        "pytorch, channels last": in_torch(torch.channels_last),
        "tenon": in_tenon(False),
        "tenon, cuda_graphs": in_tenon(True),
    }


def latency(call: Call) -> float:
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def median_latency(call: Call) -> float:
    return median(latency(call) for _ in range(CALLS))


def checked_times(calls: dict[str, Call], tolerance: float, rounds: int) -> dict[str, float]:
    expected = calls["pytorch"]()
    for name, call in calls.items():
        # The last of these is a replay.
        for _ in range(3):
            error = (torch.from_dlpack(call()) - expected).abs().max() / expected.abs().max()
            if not error <= tolerance:
                sys.exit(f"{name} is off by {error:.1e} of the largest score")
    turns = {name: partial(median_latency, call) for name, call in calls.items()}
    return medians(take_turns(turns, rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options, gpu = parser.parse_args(), real_gpu()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    network, x = resnet50().eval(), torch.randn(options.batch, 3, 224, 224, device="cuda:0")
    print(f"{gpu}, PyTorch {torch.__version__}, batch {options.batch}; median latencies")
    report: dict[str, Any] = {"version": 1, "gpu": gpu, "batch": options.batch}
    for numbers, tolerance in TOLERANCES.items():
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = numbers == "tf32"
        seconds = checked_times(contestants(network, x, numbers), tolerance, options.rounds)
        peer = min(taken for name, taken in seconds.items() if name.startswith("pytorch"))
        for name, taken in seconds.items():
            print(f"{numbers:5} {name:23} {taken * 1e3:7.3f} ms {peer / taken:5.2f}x")
        report[numbers] = {"seconds": seconds, "speedup": peer / seconds["tenon, cuda_graphs"]}
    if options.json:
        options.json.write_text(json.dumps(report, indent=1))
    if options.batch == 1:
        speedups = {f"the speedup in {name}": report[name]["speedup"] for name in TOLERANCES}
        conclude([Target(*speedup, TARGET_SPEEDUP) for speedup in speedups.items()])


if __name__ == "__main__":
    main()
