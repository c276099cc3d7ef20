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

Array = NDArray[np.float32]
Run = Callable[[Array], Any]
Load = Callable[[Path, int], Run]


def tenon(**options: Any) -> Load:
    import tenon

    def load(model: Path, threads: int) -> Run:
        session = tenon.Session(model, threads=threads, **options)
        return lambda image: session.run({"image": image})["logits"]

    return load


def onnxruntime() -> Load:
    import onnxruntime

    def load(model: Path, threads: int) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return lambda image: session.run(None, {"image": image})[0]

    return load


def openvino() -> Load:
    # Without this module, OpenVINO falls back to one that reports no usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    def load(model: Path, threads: int) -> Run:
        # Left to itself, OpenVINO computes in bf16 where the CPU can.
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
        }
        request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        return lambda image: request.infer([image], share_inputs=True, share_outputs=True)[0]

    return load


ENGINES: dict[str, Callable[[], Load]] = {
    "Tenon": tenon,
    "ONNX Runtime": onnxruntime,
    "OpenVINO": openvino,
}
# Winograd's transformed weights cost time to load and memory to keep.
STARTERS = {"Tenon, direct kernels": lambda: tenon(winograd_budget_bytes=0), **ENGINES}


def random_image(side: int) -> Array:
    return np.random.default_rng(0).standard_normal((1, 3, side, side), dtype=np.float32)
