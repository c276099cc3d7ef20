"""Whole transformers against ONNX Runtime: a trained MiniLM, and vision transformers."""

import io
import warnings
from collections import Counter

import numpy as np
import pytest
from model_builder import Builder, assert_close, runtime_outputs

import tenon

PIECES = {"Softmax", "ReduceMean", "Erf", "Sqrt", "Pow", "Where"}


def steps_of(session, feeds):
    """How many steps start with each type of node."""
    return Counter(step.op_type.split("+")[0] for step in session.profile(feeds))


@pytest.fixture(scope="module")
def minilm():
    hub = pytest.importorskip("huggingface_hub")
    file = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    cached = hub.try_to_load_from_cache(*file)
    try:
        path = cached if isinstance(cached, str) else hub.hf_hub_download(*file)
    except Exception as error:  # Its errors of network and server have no common base.
        pytest.skip(f"MiniLM cannot be downloaded: {error}")
    return path, tenon.Session(path, threads=2)


def sentences(lengths, tokens):
    mask = (np.arange(tokens) < np.array(lengths)[:, None]).astype(np.int64)
    ids = np.random.default_rng(tokens).integers(1000, 30000, mask.shape)
    types = mask * (np.arange(tokens) > tokens // 2)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": types}


@pytest.mark.parametrize(
    "lengths, tokens", [([1], 1), ([16], 16), ([23, 5, 17], 23), ([7, 0], 9), ([100], 128)]
)
def test_minilm_matches(minilm, lengths, tokens):
    (path, session), feeds = minilm, sentences(lengths, tokens)
    assert_close(session.run(feeds), runtime_outputs(path, feeds))


def test_minilm_is_fused_throughout(minilm):
    steps = steps_of(minilm[1], sentences([3, 2], 3))
    assert [steps[kind] for kind in ["Attention", "MatMul", "LayerNormalization"]] == [6, 36, 13]
    assert steps["Add"] == 2  # Those of the embeddings.
    assert not steps.keys() & {*PIECES, "Copy"}


WIDTH, HEADS, LAYERS = 48, 4, 2


class Vit:
    """A vision transformer for any batch of 32 by 32 images, as one exporter writes it."""

    def __init__(self, style):
        self.style = style
        self.b = b = Builder({"traced": 14, "dynamo": 20, "paddle": 13}[style])
        image = b.input((1, 3, 32, 32))
        patches = b.Conv(image, b.normal(WIDTH, 3, 8, 8, scale=0.1), strides=[8, 8])
        x = b.Transpose(b.Reshape(patches, [0, WIDTH, -1]), perm=[0, 2, 1])
        first = b.Expand(b.normal(1, 1, WIDTH), self.shape(image, 1, 1, 1))
        x = b.Add(b.Concat(first, x, axis=1), b.normal(1, 17, WIDTH))
        for _ in range(LAYERS):
            x = b.Add(x, self.linear(self.attention(self.norm(x)), WIDTH, WIDTH))
            hidden = self.gelu(self.linear(self.norm(x), WIDTH, 100))
            x = b.Add(self.linear(hidden, 100, WIDTH), x)
        logits = b.Gemm(b.Gather(self.norm(x), 0, axis=1), b.normal(10, WIDTH), transB=1)
        self.model = b.model(logits)

    def shape(self, x, kept, *sizes):
        return self.b.Concat(self.b.Slice(self.b.Shape(x), [0], [kept]), list(sizes), axis=0)

    def linear(self, x, inputs, outputs):
        b = self.b
        return b.Add(b.normal(outputs), b.MatMul(x, b.normal(inputs, outputs, scale=inputs**-0.5)))

    def norm(self, x):
        b = self.b
        if self.style == "dynamo":
            return b.LayerNormalization(x, b.normal(WIDTH), b.normal(WIDTH))
        centred = b.Sub(x, b.ReduceMean(x, axes=[-1]))
        deviation = b.Sqrt(b.Add(b.ReduceMean(b.Pow(centred, 2.0), axes=[-1]), 1e-6))
        return b.Add(b.Mul(b.Div(centred, deviation), b.normal(WIDTH)), b.normal(WIDTH))

    def gelu(self, x):
        b = self.b
        if self.style == "dynamo":
            return b.Gelu(x)
        return b.Mul(b.Mul(x, b.Add(b.Erf(b.Div(x, 2**0.5)), 1.0)), 0.5)

    def attention(self, x):
        b, scale = self.b, (WIDTH / HEADS) ** -0.5
        joined = b.Reshape(self.linear(x, WIDTH, 3 * WIDTH), self.shape(x, 2, 3, HEADS, -1))
        joined = b.Transpose(joined, perm=[2, 0, 3, 1, 4])
        q, k, v = (b.Squeeze(b.Slice(joined, [at], [at + 1], [0]), [0]) for at in range(3))
        k = b.Transpose(k, perm=[0, 1, 3, 2])
        if self.style == "paddle":
            weights = b.Identity(b.Softmax(b.MatMul(b.Add(b.Mul(q, np.float32([scale])), 0.0), k)))
        else:
            size = b.Cast(b.Slice(b.Shape(q), [-1], [4]), to=1)
            root = b.Sqrt(b.Div(1.0, b.Sqrt(size)))
            weights = b.Softmax(b.MatMul(b.Mul(q, root), b.Mul(k, root)))
        if self.style == "dynamo":
            weights = b.Where(b.IsNaN(weights), 0.0, weights)
        mixed = b.Transpose(b.MatMul(weights, v), perm=[0, 2, 1, 3])
        return b.Reshape(mixed, self.shape(x, 2, WIDTH))


def check_vit(model, name, batches):
    for isa in tenon.isas():
        session = tenon.Session(model, isa=isa)
        for batch in batches:
            feeds = {name: Builder(seed=batch).normal(batch, 3, 32, 32)}
            assert_close(session.run(feeds), runtime_outputs(model, feeds))
    steps = steps_of(session, feeds)
    assert (steps["Attention"], steps["LayerNormalization"]) == (LAYERS, 2 * LAYERS + 1)
    assert not steps.keys() & {*PIECES, "Gelu"}


@pytest.mark.parametrize("style", ["traced", "dynamo", "paddle"])
def test_a_small_vit_matches(style):
    check_vit(Vit(style).model, "x0", [1, 3])


@pytest.mark.parametrize("dynamo, opset", [(False, 14), (False, 17), (True, 20), (True, 23)])
def test_an_exported_vit_matches(dynamo, opset):
    torch, torchvision = map(pytest.importorskip, ["torch", "torchvision"])
    torch.manual_seed(0)
    network = torchvision.models.VisionTransformer(32, 8, LAYERS, HEADS, WIDTH, 100).eval()
    network.heads.head.reset_parameters()
    arguments, file = (network, (torch.randn(2, 3, 32, 32),)), io.BytesIO()
    options = {"input_names": ["image"], "opset_version": opset, "dynamo": dynamo}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if dynamo:
            pytest.importorskip("onnxscript")
            program = torch.onnx.export(*arguments, dynamic_shapes=[{0: "batch"}], **options)
            file.write(program.model_proto.SerializeToString())
        else:
            torch.onnx.export(*arguments, file, dynamic_axes={"image": {0: "batch"}}, **options)
    check_vit(file.getvalue(), "image", [1, 3])
