"""Weights that are held as float16, and partial sums that are rounded to it."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_graphs import RandomGraph
from test_networks import assert_close, reference
from tuning import kernels, layer, logged

import tenon

RNG = np.random.default_rng(0)
SLICE = 128


def rounded(array):
    return array.astype(np.float16).astype(np.float32)


def run(graph, x, **options):
    return tenon.Session(graph, **options).run({"x": x})["y"]


LAYERS = {
    "gemm": ("MatMul", (13, 600), (600, 70), {}),
    "pointwise": ("Conv", (1, 40, 5, 5), (24, 40, 1, 1), {}),
    "implicit_gemm": ("Conv", (2, 18, 9, 9), (40, 9, 3, 3), {"group": 2, "strides": [2, 2]}),
    "few_channels": ("Conv", (1, 3, 12, 12), (16, 3, 5, 5), {"pads": [2] * 4}),
    "depthwise": ("Conv", (1, 20, 8, 8), (20, 1, 3, 3), {"group": 20}),
    "winograd": ("Conv", (1, 64, 20, 20), (80, 32, 3, 3), {"group": 2, "pads": [1] * 4}),
    "transposed_blocks": ("ConvTranspose", (1, 12, 4, 5), (12, 10, 2, 2), {"strides": [2, 2]}),
    "transposed_phases": ("ConvTranspose", (1, 12, 4, 5), (12, 10, 3, 3), {"strides": [2, 2]}),
}


@pytest.mark.parametrize("isa", tenon.isas())
@pytest.mark.parametrize("kernel", LAYERS)
def test_each_kernel_computes_with_rounded_weights_in_half_the_memory(kernel, isa):
    op_type, x_shape, w_shape, attributes = LAYERS[kernel]
    x, w = RNG.standard_normal(x_shape, np.float32), RNG.standard_normal(w_shape, np.float32)
    graph = layer(op_type, x, w, **attributes)
    half = tenon.Session(graph, 3, isa=isa, half_storage=True)
    single = tenon.Session(graph, isa=isa, winograd_budget_bytes=0)
    assert kernels(half, {"x": x})[0].startswith(kernel)
    assert 2 * half.memory_plan().weight_bytes == single.memory_plan().weight_bytes
    found, expected = half.run({"x": x})["y"], run(layer(op_type, x, rounded(w), **attributes), x)
    tolerance = 2e-5 * abs(expected).max()
    assert abs(found - expected).max() < tolerance < abs(found - single.run({"x": x})["y"]).max()


def test_random_graphs_with_weights_that_float16_holds_exactly_are_unchanged():
    context = tenon.Context(threads=2)
    # Folding would make weights that have to be rounded.
    options = {"half_storage": True, "disabled_passes": ["fold_batch_norm"]}
    for seed in range(100):
        graph = RandomGraph(seed)
        for constant in graph.constants:
            if len(constant.dims) > 1:
                array = rounded(onnx.numpy_helper.to_array(constant))
                constant.CopyFrom(onnx.numpy_helper.from_array(array, constant.name))
        model = graph.model()
        found = tenon.Session(model, context=context, **options).run(graph.feeds)
        assert_close(found, reference(model, graph.feeds), seed)


@pytest.mark.parametrize("greatest", [1e5, 1e-5])
@pytest.mark.parametrize(("op_type", "shape"), [("MatMul", (8, 8)), ("Conv", (8, 8, 1, 1))])
def test_weights_outside_the_range_stay_float32_with_a_warning(op_type, shape, greatest):
    x, w = RNG.standard_normal((1, 8, 8, 8), np.float32), RNG.standard_normal(shape, np.float32)
    graph = layer(op_type, x, w * np.float32(greatest / abs(w).max()))
    with logged() as messages:
        found = run(graph, x, half_storage=True, half_partial_sums=True)
        run(layer(op_type, x, w), x, half_storage=True)
    assert_array_equal(found, run(graph, x))
    message, summary = messages
    assert f'{op_type} node "layer" keeps its weights in float32' in message
    assert "outside float16's range" in message
    assert "half_storage has no effect" in summary


def test_the_graphs_within_a_node_follow_the_options():
    helper, w = onnx.helper, RNG.standard_normal((16, 16), np.float32)

    def graph(node, *inputs, constants=()):
        output = helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, None)
        return helper.make_graph([node], "graph", inputs, [output], constants)

    product = graph(helper.make_node("MatMul", ["x", "w"], ["product"]))
    outer = graph(
        helper.make_node("If", ["which"], ["y"], then_branch=product, else_branch=product),
        helper.make_tensor_value_info("which", onnx.TensorProto.BOOL, []),
        helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, w.shape),
        constants=[onnx.numpy_helper.from_array(w, "w")],
    )
    model = helper.make_model(outer, opset_imports=[helper.make_opsetid("", 17)])
    feeds = {"which": np.array(True), "x": np.eye(16, dtype=np.float32)}
    with logged() as messages:
        session = tenon.Session(model.SerializeToString(), half_storage=True)
    assert_array_equal(session.run(feeds)["y"], rounded(w))
    assert not messages


def with_rounded_sums(start, parts):
    """The documented model. Every number here is an integer that float32 holds exactly."""
    total = start + parts[0]
    for part in parts[1:]:
        total = rounded(total) + part
    return total


def slices(depth):
    return np.array_split(np.arange(depth), -(-depth // SLICE))


def integers(*shape):
    return RNG.integers(-60, 60, shape).astype(np.float32)


@pytest.mark.parametrize("isa", tenon.isas())
@pytest.mark.parametrize("depth", [SLICE, SLICE + 1, 700])
def test_a_products_sums_are_rounded_between_slices(depth, isa):
    x, w, c = integers(15, depth), integers(depth, 37) // 4, integers(37)
    expected = with_rounded_sums(c, [x[:, part] @ w[part] for part in slices(depth)])
    graph, options = layer("Gemm", x, w, c), {"isa": isa, "half_storage": True}
    for threads in (1, 3):
        found = run(graph, x, threads=threads, half_partial_sums=True, **options)
        assert_array_equal(found, expected)
    assert_array_equal(run(graph, x, **options), x @ w + c)
    assert np.array_equal(expected, x @ w + c) == (depth <= SLICE)


@pytest.mark.parametrize("channels", [8, 130])
def test_a_convolutions_sums_are_rounded_between_taps_and_slices(channels):
    x, w, bias = integers(1, channels, 20, 20), integers(32, channels, 3, 3) // 4, integers(32)
    padded = np.pad(x[0], [(0, 0), (1, 1), (1, 1)])
    parts = [
        np.tensordot(w[:, part, r, s], padded[part, r : r + 20, s : s + 20], 1)
        for r, s in np.ndindex(3, 3)
        for part in slices(channels)
    ]
    graph = layer("Conv", x, w, bias, pads=[1] * 4)
    found = run(graph, x, half_storage=True, half_partial_sums=True)
    assert_array_equal(found[0], with_rounded_sums(bias[:, None, None], parts))
    assert not np.array_equal(found[0], sum(parts) + bias[:, None, None])


def test_a_convolution_of_few_channels_keeps_its_sums():
    x, w = integers(1, 7, 6, 6), integers(4, 7, 3, 3)
    graph = layer("Conv", x, w)
    assert_array_equal(run(graph, x, half_storage=True, half_partial_sums=True), run(graph, x))


def test_only_a_partial_sum_overflows():
    x, w = np.full((1, 2 * SLICE), 1000, np.float32), np.zeros((2 * SLICE, 2), np.float32)
    w[:SLICE, 0] = w[SLICE:, 1] = 1
    found = run(layer("MatMul", x, w), x, half_storage=True, half_partial_sums=True)
    assert_allclose(found, [[np.inf, 128_000]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"half_partial_sums": True}, "half_partial_sums needs half_storage"),
        ({"half_storage": True, "kernels": "reference"}, "half_storage needs the tuned kernels"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(options, message):
    with pytest.raises(tenon.InvalidArgumentError, match=message):
        tenon.Session(layer("Relu", integers(2)), **options)
