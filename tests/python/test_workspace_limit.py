"""How a limit on the workspace steers a session's choice of kernels."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from random_graphs import RandomGraph
from test_networks import assert_close, reference
from tuning import kernels, layer, logged

import tenon

RNG = np.random.default_rng(0)
LAYERS = {
    "winograd": ("Conv", (1, 32, 32, 32), (32, 32, 3, 3), {"pads": [1] * 4}),
    "first": ("Conv", (2, 3, 40, 40), (8, 3, 5, 5), {"pads": [2, 1, 0, 3], "strides": [2, 1]}),
    "transposed": ("ConvTranspose", (1, 8, 12, 12), (8, 16, 3, 3), {"strides": [2, 2]}),
    "stack": ("MatMul", (2, 4, 30, 9), (4, 9, 20), {}),
    "product": ("MatMul", (200, 300), (300, 20), {}),
}


def case(name):
    op_type, x_shape, w_shape, attributes = LAYERS[name]
    x, w = RNG.standard_normal(x_shape, np.float32), RNG.standard_normal(w_shape, np.float32)
    return layer(op_type, x, w, **attributes), {"x": x}


def workspace(graph, **options):
    return tenon.Session(graph, 1, **options).memory_plan().workspace_bytes


def ever_leaner(graph, **options):
    """Sessions, each limited to one byte less than the last took, until no kernel fits."""
    limit = None
    while True:
        try:
            session = tenon.Session(graph, workspace_limit_bytes=limit, **options)
        except tenon.OutOfMemoryError:
            return
        assert limit is None or session.memory_plan().workspace_bytes <= limit
        yield session
        limit = session.memory_plan().workspace_bytes - 1


@pytest.mark.parametrize("half_storage", [False, True])
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("winograd", ["winograd_4x4", "implicit_gemm"]),
        ("first", ["few_channels", "gathered"]),
        ("transposed", ["transposed_phases", "transposed_phases"]),
        ("stack", ["gemm", "gemm"]),
        ("product", ["gemm", "gemm"]),
    ],
)
def test_each_tighter_limit_is_met_with_the_same_results(name, ends, threads, half_storage):
    graph, feeds = case(name)
    fastest, *others = ever_leaner(graph, threads=threads, half_storage=half_storage)
    assert [kernels(session, feeds)[0] for session in (fastest, others[-1])] == ends
    assert len(others) >= 3
    expected = fastest.run(feeds)["y"]
    for session in others:
        assert_allclose(session.run(feeds)["y"], expected, atol=2e-5 * abs(expected).max())


def test_random_graphs_are_right_with_the_leanest_kernels():
    context = tenon.Context(threads=2)
    for seed in range(150):
        graph = RandomGraph(seed)
        model = graph.model()
        session = tenon.Session(model, context=context, workspace_proportion=1e-9)
        assert_close(session.run(graph.feeds), reference(model, graph.feeds), seed)


def test_a_limit_that_nothing_fits_names_the_node_and_its_need():
    graph, _ = case("winograd")
    with pytest.raises(tenon.OutOfMemoryError, match=r'Conv node "layer".* is 10$') as raised:
        workspace(graph, workspace_limit_bytes=10)
    need = int(re.search(r"needs (\d+) bytes", str(raised.value))[1])
    assert workspace(graph, workspace_limit_bytes=need) == need
    with pytest.raises(tenon.OutOfMemoryError):
        workspace(graph, workspace_limit_bytes=need - 1)


def test_a_shape_that_passes_the_limit_fails_alone():
    graph = tenon.Graph(opset=17)
    graph.add_input("x", "float32", [None, None])
    graph.add_node("MatMul", ["x", "x"], ["y"])
    graph.add_output("y")
    session = tenon.Session(graph, 1, workspace_limit_bytes=4096)
    with pytest.raises(tenon.OutOfMemoryError, match="workspace_limit_bytes"):
        session.run({"x": np.ones((500, 500), np.float32)})
    assert session.run({"x": np.ones((2, 2), np.float32)})["y"].tolist() == [[2, 2], [2, 2]]


@pytest.mark.parametrize("name", LAYERS)
def test_a_proportion_is_of_what_the_fastest_kernels_take(name):
    graph, _ = case(name)
    fastest = workspace(graph)
    assert workspace(graph, workspace_proportion=1.0) == fastest
    with logged() as messages:
        for proportion in (0.99, 0.5, 0.2):
            found = workspace(graph, workspace_proportion=proportion)
            assert found == workspace(graph, workspace_limit_bytes=int(fastest * proportion))
    assert not messages


def test_the_lower_of_a_proportion_and_a_limit_holds():
    graph, _ = case("winograd")
    fastest = workspace(graph)
    for proportion, limit in [(0.1, fastest - 1), (0.99, fastest // 10)]:
        found = workspace(graph, workspace_proportion=proportion, workspace_limit_bytes=limit)
        assert found <= fastest // 10


def test_a_proportion_that_nothing_fits_takes_the_leanest_with_a_warning():
    graph, _ = case("winograd")
    *_, leanest = ever_leaner(graph, threads=1)
    with logged() as messages:
        session = tenon.Session(graph, 1, workspace_proportion=1e-9)
    # Equal weights show that measuring the fastest kernel made none for it.
    assert session.memory_plan() == leanest.memory_plan()
    (message,) = messages
    assert 'Conv node "layer"' in message and "workspace_proportion" in message


@pytest.mark.parametrize("proportion", [0.0, -0.5, 1.01, float("nan"), float("inf")])
def test_a_proportion_out_of_range_is_refused(proportion):
    with pytest.raises(tenon.InvalidArgumentError, match="workspace_proportion"):
        workspace(case("product")[0], workspace_proportion=proportion)
