"""Tenon and its peers behind one interface, each in f32 with its best settings for latency.

Each engine is imported only when asked for, so that a process can measure just one.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Optional

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
Run = Callable[[Feeds], Any]
"""Gives a model's first output."""
Load = Callable[[Path, int, Optional[Feeds]], Run]
"""Takes a model, a number of threads, and inputs of the shapes that it will run on, if fixed."""

# ONNX Runtime is to report no usage statistics.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def tenon(**options: Any) -> Load:
    import tenon

    def load(model: Path, threads: int, feeds: Feeds | None) -> Run:
        session = tenon.Session(model, threads=threads, **options)
        return lambda feeds: next(iter(session.run(feeds).values()))

    return load


def onnxruntime() -> Load:
    import onnxruntime

    def load(model: Path, threads: int, feeds: Feeds | None) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return lambda feeds: session.run(None, feeds)[0]

    return load


def openvino() -> Load:
    # Without this module, OpenVINO falls back to one that reports no usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    def load(model: Path, threads: int, feeds: Feeds | None) -> Run:
        # Left to itself, OpenVINO computes in bf16 where the CPU can.
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
        }
        core = openvino.Core()
        network = core.read_model(model)
        # It is faster for fixed shapes than for those that may change.
        if feeds is not None:
            network.reshape({name: list(array.shape) for name, array in feeds.items()})
        request = core.compile_model(network, "CPU", settings).create_infer_request()
        return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True)[0]

    return load


def ncnn() -> Load:
    """For a model with one input, of batch 1.

    Winograd, packed layouts, light mode, pooled memory and flushed denormals are its defaults.
    """
    import ncnn

    def network_of(layers: str, weights: Path, threads: int) -> Any:
        network = ncnn.Net()
        network.opt.num_threads = threads
        for option in dir(network.opt):
            if option.startswith(("use_fp16_", "use_bf16_")):
                setattr(network.opt, option, False)
        if network.load_param_mem(layers) or network.load_model(str(weights)):
            raise RuntimeError(f"ncnn cannot load {weights}")
        return network

    def load(model: Path, threads: int, feeds: Feeds | None) -> Run:
        if feeds is None:
            raise ValueError("ncnn's models are converted for one shape")
        layers, weights = converted_for_ncnn(model, feeds)
        plain = layers.read_text()
        hinted = with_shape_hints(plain, network_of(plain, weights, threads), feeds)
        network = network_of(hinted, weights, threads)

        def run(feeds: Feeds) -> Any:
            (batch,) = feeds.values()
            with network.create_extractor() as extractor:
                extractor.input("in0", ncnn.Mat(batch[0]))
                return np.array(extractor.extract("out0")[1])[None]

        return run

    return load


def with_shape_hints(layers: str, network: Any, feeds: Feeds) -> str:
    """Adds to each layer of an ncnn network the shapes of its outputs, which pnnx leaves out.

    ncnn needs them as it loads, to choose a Winograd tile that suits the size of each image.
    """
    import ncnn

    (batch,) = feeds.values()
    magic, counts, *lines = layers.splitlines()
    hinted = [magic, counts]
    with network.create_extractor() as extractor:
        extractor.input("in0", ncnn.Mat(batch[0]))
        for line, layer in zip(lines, network.layers()):
            outputs = [extractor.extract(index)[1] for index in layer.tops]
            sizes = [size for mat in outputs for size in (mat.dims, mat.w, mat.h, mat.c)]
            # This is how the format writes parameter 30 as an array.
            hinted.append(f"{line} -23330={len(sizes)},{','.join(map(str, sizes))}")
    return "".join(f"{line}\n" for line in hinted)


def converted_for_ncnn(model: Path, feeds: Feeds) -> tuple[Path, Path]:
    """The files of its layers and its f32 weights, which pnnx writes beside it if need be."""
    layers, weights = model.with_suffix(".ncnn.param"), model.with_suffix(".ncnn.bin")
    if not layers.exists():
        import pnnx

        (batch,) = feeds.values()
        shape = ",".join(map(str, batch.shape))
        with tempfile.TemporaryDirectory(dir=model.parent) as folder:
            Path(folder, "model.onnx").symlink_to(model.resolve())
            command = [pnnx.EXEC_PATH, "model.onnx", f"inputshape=[{shape}]", "fp16=0"]
            subprocess.run(command, cwd=folder, capture_output=True, check=True)
            Path(folder, "model.ncnn.bin").rename(weights)
            Path(folder, "model.ncnn.param").rename(layers)
    return layers, weights


ENGINES: dict[str, Callable[[], Load]] = {
    "Tenon": tenon,
    "ONNX Runtime": onnxruntime,
    "OpenVINO": openvino,
}
# Winograd's transformed weights cost time to load and memory to keep.
STARTERS = {"Tenon, direct kernels": lambda: tenon(winograd_budget_bytes=0), **ENGINES}


def random_image(side: int, batch: int = 1, seed: int = 0) -> Feeds:
    shape = (batch, 3, side, side)
    return {"image": np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)}
