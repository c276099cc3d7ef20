"""The benchmarks' ONNX models: torchvision's, with seeded random weights, and some trained ones."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import ocr_files
import onnx
import torch
import torchvision
from engines import Feeds, random_image


class Case(NamedTuple):
    path: Path
    feeds: Feeds


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Gives a name to write to. The file takes its real one only when it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".partial.onnx")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield unfinished
    unfinished.rename(path)


def minilm(tokens: int) -> Case:
    from huggingface_hub import hf_hub_download

    ids = np.random.default_rng(0).integers(1000, 30000, (1, tokens))
    return Case(
        Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")),
        {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0},
    )


def without_subnormals(source: Path, path: Path) -> Path:
    """A copy whose subnormal weights are zero, as Tenon makes them. They slow the peers down."""
    if path.exists():
        return path
    model = onnx.load(source)
    constants = (node.attribute[0].t for node in model.graph.node if node.op_type == "Constant")
    for tensor in [*model.graph.initializer, *constants]:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            values = onnx.numpy_helper.to_array(tensor)
            flushed = np.where(abs(values) < np.finfo(np.float32).tiny, np.float32(0), values)
            tensor.CopyFrom(onnx.numpy_helper.from_array(flushed, tensor.name))
    with writing(path) as unfinished:
        onnx.save_model(model, unfinished)
    return path


def ocr(folder: Path, version: str, kind: str, size: tuple[int, int]) -> Case:
    """PP-OCR's detector on a scanned page, or its recogniser on that page's title."""
    from PIL import Image

    page = Image.open(ocr_files.page())
    part = page if kind == "det" else page.crop((0, 8, 300, 38))
    pixels = np.asarray(part.convert("RGB").resize(size), np.float32) / 127.5 - 1
    path = without_subnormals(ocr_files.model(version, kind), folder / f"ocr_{version}_{kind}.onnx")
    return Case(path, {"x": pixels.transpose(2, 0, 1)[None].copy()})


# Those that are not torchvision's. Each takes a folder to keep its file in.
OTHERS: dict[str, Callable[[Path], Case]] = {
    "ocr_v4_det": lambda folder: ocr(folder, "v4", "det", (640, 640)),
    "ocr_v6_det": lambda folder: ocr(folder, "v6", "det", (640, 640)),
    "ocr_v4_rec": lambda folder: ocr(folder, "v4", "rec", (320, 48)),
    "ocr_v6_rec": lambda folder: ocr(folder, "v6", "rec", (320, 48)),
    "minilm_16": lambda _: minilm(16),
    "minilm_128": lambda _: minilm(128),
}
CLASSIFIERS = ("resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0", "squeezenet1_1")
NETWORKS = (*CLASSIFIERS, "vit_b_16", *OTHERS)


def case(name: str, folder: Path, side: int, batch: int = 1) -> Case:
    if name in OTHERS:
        return OTHERS[name](folder)
    return Case(exported(name, folder, side, batch), random_image(side, batch))


def build(name: str, side: int) -> torch.nn.Module:
    """Makes an untrained network whose activations are of a trained one's size."""
    torch.manual_seed(0)
    sizes = {"image_size": side} if name.startswith("vit_") else {}
    network: torch.nn.Module = torchvision.models.get_model(name, weights=None, **sizes)
    # Some layers start as zeros, and with the default statistics activations fade to nothing.
    # Either way, any answer would match.
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            layer.reset_parameters()
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            torch.nn.init.normal_(layer.bias, 0.0, 0.2)
        if hasattr(layer, "layer_scale"):
            torch.nn.init.uniform_(layer.layer_scale, 0.1, 0.3)
    with torch.no_grad():
        network.train()(torch.randn(4, 3, side, side))
    return network.eval()


def exported(name: str, folder: Path, side: int = 224, batch: int = 1) -> Path:
    """Gives the path of a network's ONNX file, which is written if it is missing."""
    path = folder / f"{name}-{side}{f'-batch{batch}' if batch > 1 else ''}.onnx"
    if not path.exists():
        with writing(path) as unfinished:
            torch.onnx.export(
                build(name, side),
                (torch.randn(batch, 3, side, side),),
                str(unfinished),
                input_names=["image"],
                output_names=["logits"],
                opset_version=17,
                dynamo=False,
            )
    return path


def for_training(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    network: torch.nn.Module = torchvision.models.get_model(name, weights=None)
    return network.train()


def exported_for_training(name: str, folder: Path) -> Path:
    """The same in training mode, for any batch and side, and with a "loss" against "labels"."""
    path = folder / f"{name}-training.onnx"
    if not path.exists():
        with writing(path) as unfinished:
            torch.onnx.export(
                for_training(name),
                (torch.randn(2, 3, 64, 64),),
                str(unfinished),
                input_names=["image"],
                output_names=["logits"],
                dynamic_axes={"image": {0: "batch", 2: "side", 3: "side"}},
                training=torch.onnx.TrainingMode.TRAINING,
                do_constant_folding=False,
                opset_version=17,
                dynamo=False,
            )
            onnx.save_model(with_loss(name, onnx.load(unfinished)), unfinished)
    return path


def with_loss(name: str, model: onnx.ModelProto) -> onnx.ModelProto:
    graph, helper = model.graph, onnx.helper
    graph.input.append(helper.make_tensor_value_info("labels", onnx.TensorProto.INT64, ["batch"]))
    graph.node.append(helper.make_node("SoftmaxCrossEntropyLoss", ["logits", "labels"], ["loss"]))
    graph.output[0].CopyFrom(helper.make_tensor_value_info("loss", onnx.TensorProto.FLOAT, []))
    # Tracing ran the network once, which moved its running statistics.
    fresh = for_training(name).state_dict()
    for weight in graph.initializer:
        weight.CopyFrom(onnx.numpy_helper.from_array(fresh[weight.name].numpy(), weight.name))
    return model
