"""Classifiers in int8, as ONNX Runtime's tools make them, and their race with that engine."""

from __future__ import annotations

import tempfile
from pathlib import Path
from types import SimpleNamespace

import inference
import models
import numpy as np
from engines import ENGINES, random_image
from measurement import Measurement

FORMATS = ("QDQ", "QOperator")
SIDE = 224
# Images to calibrate on, and as many others to check on.
IMAGES = 8
# Two right engines round some values apart, which moves their distances by a few percent.
DISTANCE_MARGIN = 1.05


def quantised(source: Path, form: str) -> Path:
    """With uint8 activations and int8 weights by channel, which ONNX Runtime runs best on x86."""
    path = source.with_name(f"{source.stem}-{form}.onnx")
    if path.exists():
        return path
    from onnxruntime import quantization

    samples = (random_image(SIDE, seed=IMAGES + index) for index in range(IMAGES))
    with tempfile.TemporaryDirectory() as folder, models.writing(path) as unfinished:
        prepared = Path(folder, "prepared.onnx")
        quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            unfinished,
            SimpleNamespace(get_next=lambda: next(samples, None)),
            quant_format=quantization.QuantFormat[form],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
    return path


def measure(source: Path, form: str, threads: int, rounds: int) -> Measurement:
    """An error is the distance from the f32 model's outputs, as a share of their norm."""
    samples = [random_image(SIDE, seed=index) for index in range(IMAGES)]
    job = inference.Job(f"{source.stem}, {form}", quantised(source, form), samples[:1], threads)
    exact = np.array(inference.reference_outputs(source, samples))
    found = Measurement(job.name, threads)
    contenders = {name: ENGINES[name] for name in ("Tenon", "ONNX Runtime")}
    runs, outputs = inference.start(job, contenders, samples, found)
    distances = {
        name: float(np.linalg.norm(np.array(arrays) - exact) / np.linalg.norm(exact))
        for name, arrays in outputs.items()
    }
    for name, distance in distances.items():
        found.check(name, distance, DISTANCE_MARGIN * distances.get("ONNX Runtime", distance))
    found.seconds = inference.seconds_per_request(job, runs, rounds)
    return found
