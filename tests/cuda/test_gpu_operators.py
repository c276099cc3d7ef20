"""Operators and networks on a GPU, against the CPU."""

import numpy as np
import pytest
from gpu import GPU, IS_SMALL
from gpu_sessions import NETWORKS, agree, assert_close, built, copies, on_cpu
from model_builder import Builder
from random_graphs import RandomGraph

import tenon

SHAPE = (1, 3, 12, 12) if IS_SMALL else (3, 3, 97, 130)


@pytest.mark.parametrize("network", NETWORKS)
def test_a_network_runs_wholly_on_the_gpu(network):
    model, feeds = built(network, SHAPE)
    steps = agree(model, feeds).profile(feeds)
    assert on_cpu(steps) == []
    assert copies(steps) == {"Upload": 1, "Download": 1}


def test_random_graphs():
    for seed in range(60 if IS_SMALL else 600):
        graph = RandomGraph(seed)
        agree(graph.model(), graph.feeds, seed)


def test_random_graphs_with_some_operators_on_the_cpu():
    random, types = np.random.default_rng(0), ["Conv", "Relu", "Concat", "Add", "MatMul", "Mul"]
    for seed in range(600, 620 if IS_SMALL else 900):
        graph, excluded = RandomGraph(seed), random.choice(types, 2).tolist()
        session = agree(graph.model(), graph.feeds, seed, excluded_operators=excluded)
        if not IS_SMALL or seed % 4 == 0:
            ran = [s.op_type for s in session.profile(graph.feeds) if s.kernel.startswith("cuda")]
            assert not set(excluded) & set("+".join(ran).split("+"))


def test_onnxs_node_tests():
    from onnx_cases import CASES, as_array

    ran = 0
    for case in CASES[:: 3 if IS_SMALL else 1]:
        model, names = case.model.SerializeToString(), [x.name for x in case.model.graph.input]
        try:
            feeds = dict(zip(names, map(as_array, case.data_sets[0][0])))
            expected = tenon.Session(model).run(feeds)
        except tenon.Error:
            continue
        if not any(isinstance(output, tenon.Tensor) for output in expected.values()):
            assert_close(tenon.Session(model, device=GPU).run(feeds), expected, case.name)
            ran += 1
    assert ran > 250


def only_on_gpu(b, *outputs):
    assert on_cpu(agree(b.model(*outputs), b.feeds).profile(b.feeds)) == []


@pytest.mark.parametrize("shape", [(1, 20000, 1), (2, 1100, 33), (300, 3, 1), (3, 5, 70)])
def test_long_and_short_reductions(shape):
    b = Builder()
    x = b.input(shape)
    kinds = ["ReduceMean", "ReduceL2", "ReduceMax", "ReduceMin"]
    only_on_gpu(b, *(getattr(b, kind)(x, [1]) for kind in kinds))


def test_nan_and_infinity_pass_through_as_on_the_cpu():
    b = Builder()
    values = b.normal(1, 4, 3, 4)
    values[0, :3, 1, 1] = [np.nan, np.inf, -np.inf]
    x = b.input(values)
    extremes = [b.Max(x, 0.0), b.Min(0.0, x), b.ReduceMax(x, [2]), b.Relu(x)]
    only_on_gpu(b, *extremes, b.MaxPool(x, kernel_shape=[2, 2]))


def test_attention_with_tiles_that_are_not_full():
    b = Builder()
    x = b.LayerNormalization(b.input((2, 1, 70, 20)), b.normal(20), b.normal(20))
    scores = b.Mul(b.MatMul(x, b.Transpose(x, perm=[0, 1, 3, 2])), 0.1)
    only_on_gpu(b, b.MatMul(b.Softmax(scores), x))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_upward_path_of_a_detector(mode):
    b = Builder()
    x = b.ConvTranspose(b.input((1, 4, 3, 2)), b.normal(4, 4, 2, 2), b.normal(4), strides=[2, 2])
    larger = b.Resize(x, None, np.array([1, 1, 2, 1.5], np.float32), mode=mode)
    only_on_gpu(b, b.Add(larger, b.Mul(b.input((1, 4, 12, 6)), b.input((1, 4, 1, 1)))))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
@pytest.mark.parametrize("width", [1, 3, 16])
def test_gather_moves_any_dtype(dtype, width):
    b = Builder()
    table = b.input(np.arange(10 * width).reshape(2, 5, width).astype(dtype))
    only_on_gpu(b, b.Gather(table, b.input(np.array([[4, -5], [2, 2]], np.int32)), axis=1))


def test_an_index_out_of_range_is_the_cpus_error_and_the_session_goes_on():
    b = Builder()
    model = b.model(b.Relu(b.Gather(b.input((5, 4)), b.input(np.array([1, 2])))))
    session = tenon.Session(model, device=GPU, cuda_graphs=True)
    for index in (5, -6, 1 << 40):
        with pytest.raises(tenon.InvalidArgumentError, match=f"Gather .* index {index} is out of"):
            session.run({**b.feeds, "x1": np.array([0, index])})
        assert_close(session.run(b.feeds), tenon.Session(model).run(b.feeds))
