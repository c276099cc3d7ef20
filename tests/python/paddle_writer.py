"""Has Paddle write each network into a folder of its own, with inputs and Paddle's answers.

Usage: paddle_writer.py FOLDER [NAME...]. The variable FLAGS_enable_pir_api chooses the format.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import paddle
from paddle_networks import CASES


def vary_parameters(network, random):
    """Replaces the zeros and ones that biases and normalisations start with."""
    for parameter in network.parameters():
        if parameter.ndim == 1:
            values = parameter.numpy() + random.uniform(-0.3, 0.3, parameter.shape)
            parameter.set_value(values.astype("float32"))


def draw(spec, shape, random):
    values = random.uniform(*spec.bounds, shape) if spec.bounds else random.normal(size=shape)
    return values.astype(spec.dtype)


def write(name, folder):
    make, specs = CASES[name]
    random = np.random.default_rng(0)
    paddle.seed(0)
    network = make()
    network.eval()
    vary_parameters(network, random)
    folder.mkdir(parents=True, exist_ok=True)
    for run, shapes in enumerate(zip(*(spec.shapes for spec in specs))):
        inputs = [draw(spec, shape, random) for spec, shape in zip(specs, shapes)]
        outputs = paddle.utils.flatten(network(*map(paddle.to_tensor, inputs)))
        np.savez(folder / f"inputs{run}.npz", **{f"x{i}": x for i, x in enumerate(inputs)})
        np.savez(folder / f"outputs{run}.npz", *[y.numpy() for y in outputs if y is not None])
    declared = [paddle.static.InputSpec(s.declared, s.dtype, f"x{i}") for i, s in enumerate(specs)]
    paddle.jit.save(network, str(folder / "inference"), input_spec=declared)


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        write(name, Path(sys.argv[1]) / name)
