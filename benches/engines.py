"""Tenon and its peers behind one interface, each in f32 with its best settings for latency.

Each engine is imported only when asked for, so that a process can measure just one.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
Run = Callable[[Feeds], Any]
"""Gives a model's first output."""
Load = Callable[[Path, int, Feeds], Run]
"""Takes a model, a number of threads, and inputs of the shapes that it will run on."""


def tenon(**options: Any) -> Load:
    import tenon

    def load(model: Path, threads: int, feeds: Feeds) -> Run:
        session = tenon.Session(model, threads=threads, **options)
        return lambda feeds: next(iter(session.run(feeds).values()))

    return load


def onnxruntime() -> Load:
    import onnxruntime

    def load(model: Path, threads: int, feeds: Feeds) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return lambda feeds: session.run(None, feeds)[0]

    return load


def openvino() -> Load:
    # Without this module, OpenVINO falls back to one that reports no usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    def load(model: Path, threads: int, feeds: Feeds) -> Run:
        # Left to itself, OpenVINO computes in bf16 where the CPU can.
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
        }
        core = openvino.Core()
        network = core.read_model(model)
        # It is faster for fixed shapes than for those that may change.
        network.reshape({name: list(array.shape) for name, array in feeds.items()})
        request = core.compile_model(network, "CPU", settings).create_infer_request()
        return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True)[0]

    return load


ENGINES: dict[str, Callable[[], Load]] = {
    "Tenon": tenon,
    "ONNX Runtime": onnxruntime,
    "OpenVINO": openvino,
}
# Winograd's transformed weights cost time to load and memory to keep.
STARTERS = {"Tenon, direct kernels": lambda: tenon(winograd_budget_bytes=0), **ENGINES}


def random_image(side: int) -> Feeds:
    shape = (1, 3, side, side)
    return {"image": np.random.default_rng(0).standard_normal(shape, dtype=np.float32)}
