"""Passes that can be listed and disabled, and the reference kernels."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_graphs import RandomGraph
from test_networks import assert_close, reference
from tuning import kernels, layer, logged

import tenon

RNG = np.random.default_rng(0)
FEEDS = {"x": RNG.standard_normal((1, 8, 6, 6), np.float32)}


def network():
    """One that gives work to each pass of the table below."""
    graph = tenon.Graph(opset=17)
    graph.add_input("x", "float32", FEEDS["x"].shape)
    graph.add_constant("turned", np.sin(np.arange(576, dtype=np.float32)).reshape(3, 3, 8, 8))
    graph.add_constant("ones", np.ones(8, np.float32))
    graph.add_constant("pads", np.array([0, 0, 1, 1, 0, 0, 1, 1]))
    graph.add_constant("low", np.array(-1, np.float32))
    graph.add_node("Transpose", ["turned"], ["w"], perm=[3, 2, 0, 1])
    graph.add_node("Pad", ["x", "pads"], ["padded"])
    graph.add_node("Conv", ["padded", "w"], ["conv"])
    graph.add_node("Identity", ["conv"], ["same"])
    graph.add_node("BatchNormalization", ["same", *["ones"] * 4], ["norm"])
    graph.add_node("Sigmoid", ["norm"], ["gate"])
    graph.add_node("Mul", ["norm", "gate"], ["silu"])
    graph.add_node("Clip", ["silu", "low"], ["y"])
    graph.add_output("y")
    return graph


def steps(**options):
    profile = tenon.Session(network(), **options).profile(FEEDS)
    return [(step.op_type, step.kernel) for step in profile if step.op_type != "Copy"]


def test_each_pass_is_listed_with_one_line():
    passes = tenon.passes()
    assert list(passes).index("fold_constants") < list(passes).index("fuse_epilogues")
    assert all(summary and "\n" not in summary for summary in passes.values())


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("remove_identities", "BatchNormalization"),
        ("fold_constants", "BatchNormalization"),
        ("fold_batch_norm", "BatchNormalization"),
        ("recognize_activations", "Sigmoid"),
        ("fuse_padding", "Pad"),
        ("fuse_epilogues", "Silu"),
    ],
)
def test_a_disabled_pass_leaves_its_work_to_the_run(name, left):
    assert [op_type for op_type, _ in steps()] == ["Conv+Silu", "Clip"]
    assert left in [op_type.split("+")[0] for op_type, _ in steps(disabled_passes=[name])]


def test_a_clip_that_is_not_specialised_runs_another_kernel():
    assert steps()[-1] != steps(disabled_passes=["specialize_activations"])[-1]


@pytest.mark.parametrize("name", ["fold_constant", "", "pack_weights", "own_constants"])
def test_an_unknown_pass_or_a_needed_step_is_refused_with_the_valid_names(name):
    with pytest.raises(tenon.InvalidArgumentError, match=f'unknown pass "{name}"') as raised:
        tenon.Session(network(), disabled_passes=["fuse_padding", name])
    assert all(known in str(raised.value) for known in tenon.passes())


@pytest.mark.parametrize(
    ("option", "value"),
    [("disabled_passes", "fuse_padding"), ("disabled_passes", [1]), ("kernels", "fast")],
)
def test_a_malformed_option_is_named(option, value):
    with pytest.raises(tenon.Error, match=option):
        tenon.Session(network(), **{option: value})


def test_the_log_names_each_pass_and_what_it_changed():
    with logged(logging.INFO) as messages:
        tenon.Session(network(), disabled_passes=["fuse_padding"])
    said = [message for message in messages if message.startswith("pass ")]
    names = [message.split()[1].rstrip(":") for message in said]
    assert list(dict.fromkeys(names)) == list(tenon.passes())
    assert "pass remove_identities: 8 operations became 7: -1 Identity" in said
    assert "pass fuse_epilogues: 4 operations became 3: -1 Conv, +1 Conv+Silu, -1 Silu" in said
    assert "pass fuse_training_norm: no operation changed" in said
    assert "pass fuse_padding is disabled" in said


def test_random_graphs_are_right_with_any_passes_disabled_and_with_the_reference_kernels():
    random, context = np.random.default_rng(1), tenon.Context(threads=1)
    for seed in range(150):
        graph = RandomGraph(seed)
        model, some = graph.model(), [name for name in tenon.passes() if random.random() < 0.5]
        expected = reference(model, graph.feeds)
        for options in (
            {"disabled_passes": some},
            {"disabled_passes": list(tenon.passes())},
            {"disabled_passes": some, "kernels": "reference"},
        ):
            session = tenon.Session(model, context=context, **options)
            assert_close(session.run(graph.feeds), expected, (seed, options))


def test_constant_nodes_are_read_and_copied_with_every_pass_disabled():
    addend, graph = np.arange(3, dtype=np.float32), tenon.Graph(opset=17)
    graph.add_input("x", "float32", [None])
    graph.add_node("Constant", [], ["addend"], value=addend)
    graph.add_node("Constant", [], ["zero"], value_int=0)
    graph.add_node("Cast", ["zero"], ["training"], to=9)
    graph.add_node("Add", ["x", "addend"], ["sum"])
    graph.add_node("Dropout", ["sum", "", "training"], ["y"])
    graph.add_output("y")
    session = tenon.Session(graph, disabled_passes=list(tenon.passes()))
    addend[:] = -1
    assert_array_equal(session.run({"x": np.ones(3, np.float32)})["y"], [1, 2, 3])


def test_the_reference_kernels_fuse_nothing_and_need_no_workspace():
    found = dict(steps(kernels="reference"))
    assert list(found) == ["Pad", "Conv", "BatchNormalization", "Sigmoid", "Mul", "Clip"]
    assert found["Conv"] == "reference_conv"
    w = RNG.standard_normal((5, 8, 3, 3), np.float32)
    plan = tenon.Session(layer("Conv", FEEDS["x"], w), kernels="reference").memory_plan()
    assert (plan.workspace_bytes, plan.weight_bytes) == (0, w.nbytes)


@pytest.mark.parametrize(
    ("left", "right"), [((7,), (7,)), ((7,), (2, 7, 3)), ((2, 1, 4, 7), (7,)), ((3, 0), (0, 2))]
)
def test_the_reference_product_takes_vectors_and_empty_sums(left, right):
    x, w = RNG.standard_normal(left, np.float32), RNG.standard_normal(right, np.float32)
    session = tenon.Session(layer("MatMul", x, w), kernels="reference")
    assert_allclose(session.run({"x": x})["y"], x @ w, atol=1e-6)


def test_the_reference_product_is_rounded_only_once():
    x, w, c = (RNG.integers(-4000, 4000, shape) for shape in [(300, 4), (5, 300), (5,)])
    feeds, constants = {"x": x.astype(np.float32)}, (w.astype(np.float32), c.astype(np.float32))
    graph = layer("Gemm", x, *constants, transA=1, transB=1, alpha=0.5, beta=3.0)
    session = tenon.Session(graph, kernels="reference")
    assert kernels(session, feeds) == ["reference_matmul"]
    assert_array_equal(session.run(feeds)["y"], (0.5 * x.T @ w.T + 3 * c).astype(np.float32))


def test_the_reference_convolution_takes_one_dimension():
    x, w = RNG.standard_normal((2, 4, 9), np.float32), RNG.standard_normal((6, 2, 3), np.float32)
    graph = layer("Conv", x, w, w[:, 0, 0], group=2, pads=[2, 1], strides=[2], dilations=[2])
    tuned, plain = (tenon.Session(graph, kernels=k).run({"x": x}) for k in ("tuned", "reference"))
    assert_allclose(plain["y"], tuned["y"], atol=1e-5)
