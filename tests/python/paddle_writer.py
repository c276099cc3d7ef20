"""Has Paddle write each network into a folder of its own, with inputs and Paddle's answers.

Usage: paddle_writer.py FOLDER [NAME...]. Paddle 2 writes .pdmodel files, and Paddle 3 .json.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import inference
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


def predictor_of(prefix):
    """Paddle's plain kernels, on the files as they were written."""
    model = next(prefix.parent.glob("*.json"), prefix.with_suffix(".pdmodel"))
    config = inference.Config()
    config.set_prog_file(str(model))
    if (parameters := prefix.with_suffix(".pdiparams")).exists():
        config.set_params_file(str(parameters))
    config.disable_glog_info()
    config.switch_ir_optim(False)
    getattr(config, "disable_mkldnn", lambda: None)()
    return inference.create_predictor(config)


def write(name, folder):
    make, specs = CASES[name]
    random = np.random.default_rng(0)
    paddle.seed(0)
    network = make()
    network.eval()
    vary_parameters(network, random)
    declared = [paddle.static.InputSpec(s.declared, s.dtype, f"x{i}") for i, s in enumerate(specs)]
    paddle.jit.save(network, str(folder / "inference"), input_spec=declared)
    predictor = predictor_of(folder / "inference")
    for run, shapes in enumerate(zip(*(spec.shapes for spec in specs))):
        inputs = {f"x{i}": draw(specs[i], shape, random) for i, shape in enumerate(shapes)}
        for name, array in inputs.items():
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        names = predictor.get_output_names()
        outputs = {name: predictor.get_output_handle(name).copy_to_cpu() for name in names}
        np.savez(folder / f"inputs{run}.npz", **inputs)
        np.savez(folder / f"outputs{run}.npz", **outputs)


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        write(name, Path(sys.argv[1]) / name)
