"""Deep inputs and large kernels on a small stack. ONNX's node tests run on one too."""

import numpy as np
import pytest
from small_stack import on_small_stack
from test_limits import nest, nested_graphs

import tenon


def test_the_deepest_graph_runs():
    def run():
        return tenon.Session(nest(32)).run({"flag": np.bool_(True), "x": np.float32(2)})["y"]

    assert on_small_stack(run) == -2


@pytest.mark.parametrize("depth", [33, 2_000])
def test_a_deeper_file_is_refused(depth):
    with pytest.raises(tenon.UnsupportedError, match="nested over"):
        on_small_stack(tenon.Session, nested_graphs(depth))


def test_deep_json_is_refused(tmp_path):
    (tmp_path / "model.json").write_bytes(b'{"a":' * 1000)
    with pytest.raises(tenon.InvalidDataError, match="recursion limit"):
        on_small_stack(tenon.Session, tmp_path / "model.json")


def test_a_long_chain_trains():
    def gradient():
        graph = tenon.Graph()
        graph.add_constant("0", np.float32([3]))
        for index in range(20_000):
            graph.add_node("Neg", [str(index)], [str(index + 1)])
        graph.add_output("20000")
        assert tenon.Session(graph).run({})["20000"] == 3
        scheduler = tenon.Scheduler(graph, training=True)
        scheduler.forward({})
        return scheduler.backward()["0"]

    assert on_small_stack(gradient) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
@pytest.mark.parametrize(("size", "groups"), [(1, 1), (3, 1), (3, 64), (7, 64), (3, 16)])
def test_convolutions_run(dtype, size, groups):
    x, w = np.ones((1, 28, 28, 64), dtype), np.ones((64, size, size, 64 // groups), dtype)

    def convolve():
        y = tenon.conv.fprop(x, w, groups=groups, threads=1)
        if dtype is not np.int8:
            dy = np.ones_like(y)
            tenon.conv.dgrad(dy, w, x.shape, groups=groups, threads=1)
            tenon.conv.wgrad(dy, x, w.shape, groups=groups, threads=1)
        return y

    np.testing.assert_allclose(on_small_stack(convolve), w[0].size, rtol=1e-4)
