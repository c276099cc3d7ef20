"""Exports torchvision's image classifiers to ONNX, with seeded random weights."""

from __future__ import annotations

import warnings
from pathlib import Path

import torch
import torchvision

NETWORKS = ("resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0", "squeezenet1_1")


def build(name: str, side: int) -> torch.nn.Module:
    """Makes an untrained network whose activations are of a trained one's size."""
    torch.manual_seed(0)
    network: torch.nn.Module = torchvision.models.get_model(name, weights=None)
    # Some layers start as zeros, and with the default statistics activations fade to nothing.
    # Either way, any answer would match.
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            layer.reset_parameters()
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            torch.nn.init.normal_(layer.bias, 0.0, 0.2)
    with torch.no_grad():
        network.train()(torch.randn(4, 3, side, side))
    return network.eval()


def exported(name: str, folder: Path, side: int = 224) -> Path:
    """Gives the path of a network's ONNX file, which is written if it is missing."""
    path = folder / f"{name}-{side}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".partial")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                build(name, side),
                (torch.randn(1, 3, side, side),),
                str(unfinished),
                input_names=["image"],
                output_names=["logits"],
                opset_version=17,
                dynamo=False,
            )
        unfinished.rename(path)
    return path
