"""Whole graphs against ONNX Runtime."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from random_graphs import RandomGraph

import tenon


def reference(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options).run(None, feeds)


def assert_close(outputs, expected, label):
    for (name, output), wanted in zip(outputs.items(), expected):
        assert output.shape == wanted.shape, (label, name)
        assert abs(output - wanted).max() <= 1e-4 * max(abs(wanted).max(), 0.1), (label, name)


@pytest.mark.parametrize("isa", tenon.isas())
def test_random_graphs_match_and_do_not_depend_on_the_thread_count(isa):
    contexts = [tenon.Context(threads=threads, isa=isa) for threads in (1, 3)]
    for seed in range(600):
        graph = RandomGraph(seed)
        model, original = graph.model(), graph.feeds["x"].copy()
        alone, together = (tenon.Session(model, context=c).run(graph.feeds) for c in contexts)
        assert_close(alone, reference(model, graph.feeds), seed)
        assert all(np.array_equal(alone[name], together[name]) for name in alone), seed
        assert np.array_equal(graph.feeds["x"], original), seed


@pytest.fixture(scope="module")
def models():
    pytest.importorskip("torchvision")
    sys.path.append(str(Path(__file__).parents[2] / "benches"))
    return __import__("models")


@pytest.mark.parametrize(
    "name",
    [
        "resnet18",
        "resnet50",
        "mobilenet_v2",
        "efficientnet_b0",
        "squeezenet1_1",
        "mobilenet_v3_small",
        "shufflenet_v2_x1_0",
        "densenet121",
        "regnet_y_400mf",
        "convnext_tiny",
        "swin_t",
    ],
)
def test_torchvision_classifiers_match(models, name, tmp_path):
    path = models.exported(name, tmp_path, side=64)
    feeds = {"image": np.random.default_rng(0).standard_normal((1, 3, 64, 64), dtype=np.float32)}
    expected = reference(path, feeds)
    for isa in tenon.isas():
        assert_close(tenon.Session(path, isa=isa).run(feeds), expected, isa)
