"""Gradients of convolution, pooling and batch normalisation, against finite differences."""

import sys
from pathlib import Path

import numpy as np
import pytest

import tenon

CONTEXTS = [tenon.Context(threads=3, isa=isa) for isa in tenon.isas()]
ALONE = tenon.Context(threads=1, isa=tenon.isas()[-1])


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


def graph_of(nodes, inputs, constants=None, outputs=("y",)):
    graph = tenon.Graph(19)
    for name, value in inputs.items():
        graph.add_input(name, np.float32, value.shape)
    for name, value in (constants or {}).items():
        graph.add_constant(name, value)
    for op_type, reads, defines, attributes in nodes:
        graph.add_node(op_type, reads.split(), defines.split(), **attributes)
    for name in outputs:
        graph.add_output(name)
    return graph


def gradients(graph, inputs, dy, **options):
    scheduler = tenon.Scheduler(graph, training=True, variables=[*inputs], poison=True, **options)
    scheduler.forward(inputs)
    return scheduler.backward({"y": dy})


def check(graph, inputs, step, tolerance):
    """Compares slopes along a few directions, then the instruction sets, threads and fusion."""
    random = np.random.default_rng(1)
    forward = tenon.Scheduler(graph, training=True, fuse=False, context=ALONE).forward
    dy = normal(random, *forward(inputs)["y"].shape)
    found = gradients(graph, inputs, dy, context=ALONE)
    for name, value in inputs.items():
        for _ in range(3):
            move = step * np.sign(normal(random, *value.shape))
            up, down = (forward(inputs | {name: value + m})["y"] for m in (move, -move))
            slope = np.sum((up.astype(float) - down) * dy) / 2
            scale = step * max(np.linalg.norm(found[name]), 1)
            assert abs(slope - np.sum(found[name] * move, dtype=float)) <= tolerance * scale, name
    others = [gradients(graph, inputs, dy, context=context) for context in CONTEXTS]
    assert all(np.array_equal(found[name], others[-1][name]) for name in inputs)
    others.append(gradients(graph, inputs, dy, context=ALONE, fuse=False, reuse_memory=False))
    for other in others:
        for name in inputs:
            assert abs(found[name] - other[name]).max() <= 1e-4 * max(abs(found[name]).max(), 1)


def window(random, axes):
    size, dilations = random.integers(1, 4, axes), random.integers(1, 3, axes)
    attributes = {
        "kernel_shape": size.tolist(),
        "strides": random.integers(1, 4, axes).tolist(),
        "dilations": dilations.tolist(),
        "pads": random.integers(0, np.tile(size, 2)).tolist(),
    }
    return attributes, (size - 1) * dilations + random.integers(2, 12, axes)


@pytest.mark.parametrize("seed", range(60))
def test_convolution(seed):
    random = np.random.default_rng(seed)
    attributes, image = window(random, 1 if seed % 5 == 0 else 2)
    groups, channels, filters = [(1, 3, 7), (1, 19, 33), (3, 5, 2), (21, 1, 1)][seed % 4]
    inputs = {
        "x": normal(random, seed % 3 + 1, groups * channels, *image),
        "w": normal(random, groups * filters, channels, *attributes["kernel_shape"]),
        "b": normal(random, groups * filters),
    }
    graph = graph_of([("Conv", "x w b", "y", attributes | {"group": groups})], inputs)
    check(graph, inputs, step=1, tolerance=1e-4)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_convolution_adds_to_the_gradient_from_another(stride):
    random = np.random.default_rng(0)
    shapes = {"x": (3, 32, 20, 20), "near": (48, 32, 1, 1), "wide": (48, 32, 3, 3)}
    inputs = {name: normal(random, *shape) for name, shape in shapes.items()}
    nodes = [
        ("Conv", "x near", "a", {"strides": [stride] * 2}),
        ("Conv", "x wide", "b", {"strides": [stride] * 2, "pads": [1] * 4}),
        ("Add", "a b", "y", {}),
    ]
    for order in (nodes, [nodes[1], nodes[0], nodes[2]]):
        check(graph_of(order, inputs), inputs, step=1, tolerance=1e-4)
    scheduler = tenon.Scheduler(graph_of(nodes, inputs), training=True, variables=["x"])
    scheduler.plan()
    assert "ConvInputGradient+Add" in [step.op_type for step in scheduler.planned_steps()]


@pytest.mark.parametrize("seed", range(60))
def test_pooling(seed):
    random = np.random.default_rng(seed)
    attributes, image = window(random, 1 if seed % 5 == 0 else 2)
    attributes["ceil_mode"] = seed // 3 % 2
    if seed % 3:
        attributes["count_include_pad"] = seed % 3 - 1
    shape = (2, [1, 5, 16, 70][seed % 4], *image)
    # A step changes no maximum, since a channel's values are whole numbers apart.
    ranks = random.random(shape).reshape(*shape[:2], -1).argsort()
    inputs = {"x": ranks.reshape(shape).astype(np.float32)}
    graph = graph_of([("AveragePool" if seed % 3 else "MaxPool", "x", "y", attributes)], inputs)
    check(graph, inputs, step=0.25, tolerance=1e-3)


def test_the_first_of_equal_maxima_gets_the_gradient():
    inputs = {"x": np.array([[[0, 7, 7, 7, 1]]], np.float32)}
    graph = graph_of([("MaxPool", "x", "y", {"kernel_shape": [3]})], inputs)
    found = gradients(graph, inputs, np.array([[[1, 2, 4]]], np.float32))
    assert found["x"].tolist() == [[[0, 3, 4, 0, 0]]]


def norm_inputs(shape):
    random, channels = np.random.default_rng(0), shape[1]
    inputs = {"x": 2 * normal(random, *shape) + 1, "scale": normal(random, channels)}
    inputs |= {"bias": normal(random, channels), "mean": normal(random, channels)}
    return inputs | {"variance": abs(normal(random, channels)) + 1}


NORM = "x scale bias mean variance"
NORM_SHAPES = [(9, 5), (3, 17, 7), (2, 3, 30, 21), (2, 80, 5, 5), (2, 4, 3, 2, 3)]


@pytest.mark.parametrize("shape", NORM_SHAPES)
@pytest.mark.parametrize("training", [0, 1])
def test_batch_norm(shape, training):
    inputs = norm_inputs(shape)
    graph = graph_of([("BatchNormalization", NORM, "y", {"training_mode": training})], inputs)
    check(graph, inputs, step=1 / 64, tolerance=1e-3)


@pytest.mark.parametrize("shape", NORM_SHAPES)
@pytest.mark.parametrize("tail", ["Relu", "Clip", "Add", "Add Relu", "Add Clip", "Relu Add"])
def test_batch_norm_with_what_it_absorbs(shape, tail):
    inputs = norm_inputs(shape) | {"other": normal(np.random.default_rng(2), *shape)}
    nodes = [("BatchNormalization", NORM, "v0", {"training_mode": 1})]
    for index, op_type in enumerate(tail.split()):
        more = {"Relu": "", "Clip": "low high", "Add": "other"}[op_type]
        nodes.append((op_type, f"v{index} {more}", f"v{index + 1}", {}))
    # Its gradient reads that result, which backward therefore makes again.
    nodes.append(("Mul", f"v{len(nodes) - 1} other", "y", {}))
    graph = graph_of(nodes, inputs, {"low": np.float32(-0.5), "high": np.float32(1)})
    # The few values that a step takes across a bound limit the accuracy.
    check(graph, inputs, step=1 / 4096, tolerance=0.1)


def test_training_mode_measures_a_batch_far_from_zero_and_inference_does_not():
    constants = norm_inputs((4, 19, 20, 20))
    inputs = {"x": constants.pop("x") + 1000}
    node = ("BatchNormalization", NORM, "y means variances", {"training_mode": 1, "momentum": 0.75})
    graph = graph_of([node], inputs, constants, outputs=["y", "means", "variances"])
    scheduler, x = tenon.Scheduler(graph, training=True, poison=True), inputs["x"].astype(float)

    def normalized(mean, variance):
        factor = constants["scale"] / np.sqrt(variance + 1e-5)
        return ((x.T.swapaxes(2, 3) - mean) * factor + constants["bias"]).swapaxes(2, 3).T

    mean, variance = x.mean((0, 2, 3)), x.var((0, 2, 3))
    running = 0.75 * constants["mean"] + mean / 4, 0.75 * constants["variance"] + variance / 4
    for inference, statistics in [(False, (mean, variance)), (True, running)]:
        outputs, weights = scheduler.forward(inputs, inference=inference), scheduler.weights()
        np.testing.assert_allclose(outputs["y"], normalized(*statistics), rtol=1e-5, atol=5e-4)
        np.testing.assert_allclose([outputs["means"], outputs["variances"]], running, rtol=1e-5)
        np.testing.assert_allclose([weights["mean"], weights["variance"]], running, rtol=1e-5)


@pytest.mark.parametrize("training", [0, 1])
def test_statistics_are_not_learnt(training):
    constants = norm_inputs((4, 3))
    inputs = {"x": constants.pop("x")}
    node = ("BatchNormalization", NORM, "y", {"training_mode": training})
    scheduler = tenon.Scheduler(graph_of([node], inputs, constants), training=True)
    scheduler.forward(inputs)
    assert set(scheduler.backward({"y": inputs["x"]})) == {"scale", "bias"}


def test_a_session_takes_trained_weights():
    random = np.random.default_rng(0)
    constants = norm_inputs((4, 6, 5, 5)) | {"w": normal(random, 6, 6, 3, 3)}
    inputs = {"image": constants.pop("x")}

    def graph(training):
        norm = ("BatchNormalization", NORM, "y", {"training_mode": training})
        return graph_of([("Conv", "image w", "x", {}), norm], inputs, constants)

    scheduler, deployed = tenon.Scheduler(graph(1), training=True), graph(0)
    y = scheduler.forward(inputs)["y"]
    tenon.Sgd(0.01).step(scheduler, scheduler.backward({"y": y}))
    expected = scheduler.forward(inputs, inference=True)["y"]
    assert abs(tenon.Session(deployed).run(inputs)["y"] - expected).max() > 0.1
    deployed.replace_constants(scheduler.weights())
    np.testing.assert_allclose(tenon.Session(deployed).run(inputs)["y"], expected, atol=1e-4)


def test_backward_makes_cheap_values_again_rather_than_keep_them():
    random, nodes, depth = np.random.default_rng(0), [], 12
    constants = norm_inputs((4, 16, 8, 8)) | {"w": normal(random, 16, 16, 1, 1)}
    inputs = {"v0": constants.pop("x")}
    for i in range(depth):
        nodes += [
            ("Conv", f"v{i} w", f"c{i}", {}),
            ("BatchNormalization", NORM.replace("x", f"c{i}"), f"n{i}", {"training_mode": 1}),
            ("Relu", f"n{i}", "y" if i == depth - 1 else f"v{i + 1}", {}),
        ]
    plan = tenon.Scheduler(graph_of(nodes, inputs, constants), training=True).plan()
    assert plan.peak_bytes < (depth + 4) * inputs["v0"].nbytes


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """ResNet-18's file, and a function that gives a batch with PyTorch's step on it in float64."""
    pytest.importorskip("torchvision")
    sys.path.append(str(Path(__file__).parents[2] / "benches"))
    torch, models = __import__("torch"), __import__("models")

    def step(seed):
        random = np.random.default_rng(seed)
        feeds = {"image": normal(random, 4, 3, 64, 64), "labels": random.integers(1000, size=4)}
        network = models.for_training("resnet18").double()
        logits = network(torch.tensor(feeds["image"]).double())
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor(feeds["labels"]))
        loss.backward()
        return feeds, loss.item(), network

    return models.exported_for_training("resnet18", tmp_path_factory.mktemp("models")), step


def resnet_error(model, step, context):
    """The greatest relative error of a weight's gradient."""
    feeds, loss, network = step
    scheduler = tenon.Scheduler(model, training=True, poison=True, context=context)
    assert scheduler.forward(feeds)["loss"] == pytest.approx(loss, rel=1e-5)
    for name, value in network.named_buffers():
        if name.endswith("running_mean"):
            np.testing.assert_allclose(scheduler.weights()[name], value, atol=1e-5)
    found = scheduler.backward()
    expected = {name: weight.grad.numpy() for name, weight in network.named_parameters()}
    assert found.keys() == expected.keys()
    return np.max([np.linalg.norm(found[k] - g) / np.linalg.norm(g) for k, g in expected.items()])


@pytest.mark.parametrize("context", CONTEXTS, ids=tenon.isas())
def test_a_training_step_of_resnet_18_matches_pytorch(resnet, context):
    # In about one batch in three, rounding takes some Relu's input across zero, which moves the
    # gradients by a percent or so. PyTorch's own float32 does the same.
    model, step = resnet
    for seed in range(10):
        error = resnet_error(model, step(seed), context)
        assert error < 0.1, seed
        if error < 1e-4:
            return
    pytest.fail("no batch matches closely")
