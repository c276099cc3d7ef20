"""Graphs, sessions and their options."""

import gc
import logging
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from test_tensors import COPIED_VIEWS, SHARED_VIEWS, Producer

import tenon

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.standard_normal((8, 3, 3, 3), np.float32)
X = RANDOM.standard_normal((2, 3, 10, 12), np.float32)


def onnx_model():
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["sums"], "conv", strides=[2, 2]),
        helper.make_node("LeakyRelu", ["sums"], ["y"], alpha=0.25),
        helper.make_node("GlobalAveragePool", ["y"], ["mean"]),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 3, 10, 12])
    outputs = [
        helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", 8, 4, 5]),
        helper.make_tensor_value_info("mean", onnx.TensorProto.FLOAT, None),
    ]
    graph = helper.make_graph(nodes, "g", [x], outputs, [numpy_helper.from_array(WEIGHTS, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


MODEL = onnx_model()


def built_graph(weights=WEIGHTS):
    graph = tenon.Graph(17)
    graph.add_input("x", np.float32, [None, 3, 10, 12])
    graph.add_constant("w", weights)
    graph.add_node("Conv", ["x", "w"], ["sums"], strides=(2, 2), group=1, auto_pad="VALID")
    graph.add_node("LeakyRelu", ["sums"], ["y"], alpha=0.25)
    graph.add_node("GlobalAveragePool", ["y"], ["mean"])
    graph.add_output("y")
    graph.add_output("mean")
    return graph


def one_node(op_type, dtype, rank):
    graph = tenon.Graph()
    graph.add_input("x", dtype, [None] * rank)
    graph.add_node(op_type, ["x"], ["y"])
    graph.add_output("y")
    return tenon.Session(graph)


def assert_right(outputs, x=X):
    expected = onnxruntime.InferenceSession(MODEL).run(None, {"x": x})
    assert list(outputs) == ["y", "mean"]
    for found, wanted in zip(outputs.values(), expected):
        assert type(found) is np.ndarray and found.shape == wanted.shape
        np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize("form", ["path", "str", "bytes", "memoryview", "loaded", "built"])
def test_every_form_of_a_model_runs(form, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(MODEL)
    forms = {"path": path, "str": str(path), "bytes": MODEL, "memoryview": memoryview(MODEL)}
    forms |= {"loaded": tenon.Graph.load_onnx(path), "built": built_graph()}
    assert_right(tenon.Session(forms[form]).run({"x": X}))


def test_a_session_describes_itself():
    session = tenon.Session(MODEL)
    assert session.inputs == (tenon.ValueInfo("x", "float32", (None, 3, 10, 12)),)
    assert session.outputs[0] == tenon.ValueInfo("y", "float32", (None, 8, 4, 5))
    steps = session.profile({"x": X})
    (conv,) = [step for step in steps if step.name == "conv"]
    assert conv.flops == 2 * WEIGHTS.size * 2 * 4 * 5 and conv.seconds > 0 and conv.kernel
    plan = session.memory_plan()
    assert plan.peak_bytes >= plan.lower_bound_bytes and plan.weight_bytes >= WEIGHTS.nbytes


VIEWS = SHARED_VIEWS | COPIED_VIEWS


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_array_is_an_input(view):
    y = one_node("Sqrt", "float32", view.ndim).run({"x": view})["y"]
    assert y.shape == view.shape and y.flags.c_contiguous and y.flags.writeable
    np.testing.assert_allclose(y, np.sqrt(view), rtol=1e-6)


def test_dlpack_tensors_are_inputs():
    session = tenon.Session(MODEL)
    assert_right(session.run({"x": Producer(X)}))
    assert_right(session.run({"x": tenon.Tensor(X)}))


def test_a_bfloat16_output_is_a_tensor():
    x = tenon.Tensor.zeros([3], "bfloat16")
    y = one_node("Identity", "bfloat16", 1).run({"x": x})["y"]
    assert isinstance(y, tenon.Tensor) and (y.dtype, y.shape) == ("bfloat16", (3,))


def test_outputs_outlive_their_session_and_later_runs():
    session = tenon.Session(MODEL, threads=2)
    outputs = session.run({"x": X})
    session.run({"x": -X})
    del session
    gc.collect()
    assert_right(outputs)


def test_an_output_never_shares_an_inputs_memory():
    assert not np.shares_memory(one_node("Identity", "float32", 4).run({"x": X})["y"], X)


def test_a_graph_keeps_its_constants_and_a_session_needs_none():
    weights = WEIGHTS.copy()
    graph = built_graph(weights)
    alive = weakref.ref(weights)
    del weights
    session = tenon.Session(graph)
    alive().fill(0)
    del graph
    assert alive() is None
    assert_right(session.run({"x": X}))


def test_attributes_may_be_tensors_and_floats():
    graph = tenon.Graph()
    graph.add_node("Constant", [], ["a"], value=np.array([1, 2], np.float32))
    graph.add_node("Constant", [], ["b"], value_floats=[0.5, 4])
    graph.add_node("Mul", ["a", "b"], ["y"])
    graph.add_output("y")
    np.testing.assert_array_equal(tenon.Session(graph).run({})["y"], [0.5, 8])


@pytest.mark.parametrize("isa", tenon.isas())
def test_options_reach_the_context(isa):
    session = tenon.Session(MODEL, 3, "cpu:0", isa=isa, plan_cache_size=1)
    context = session.context
    assert (context.threads, context.device, context.isa) == (3, "cpu:0", isa)
    assert_right(session.run({"x": X}))
    assert tenon.Session(MODEL, context=context).context is context


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"thread": 2}, tenon.InvalidTypeError, "unknown options .'thread'."),
        ({"threads": -1}, tenon.InvalidArgumentError, "threads is -1"),
        ({"threads": 2**64 + 1}, tenon.InvalidArgumentError, "unsigned 64-bit"),
        ({"threads": 10**6}, tenon.InvalidArgumentError, "threads is 1000000"),
        ({"threads": 1.5}, tenon.InvalidTypeError, "float"),
        ({"device": "tpu"}, tenon.InvalidArgumentError, "tpu"),
        ({"device": f"cpu:{2**32}"}, tenon.InvalidArgumentError, "32-bit"),
        ({"device": "cuda:999"}, tenon.DeviceError, "cuda:999"),
        ({"isa": "mmx"}, tenon.InvalidArgumentError, "portable"),
        ({"plan_cache_size": 0}, tenon.InvalidArgumentError, "plan_cache_size"),
        ({"context": "cpu"}, tenon.InvalidTypeError, "tenon.Context"),
        ({"context": tenon.Context(), "threads": 1}, tenon.InvalidArgumentError, "not both"),
    ],
)
def test_wrong_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        tenon.Session(MODEL, **options)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, '"x"'),
        ({"x": X, "stray": X}, "stray"),
        ({"x\0": X}, "NUL"),
        ({"\ud800": X}, "Unicode"),
        ({0: X}, "int"),
        ({"x": X[:, :2]}, r"\[2, 2, 10, 12\]"),
        ({"x": X.astype(np.float64)}, "float64"),
        ({"x": X.astype(np.complex64)}, "'x' has dtype complex64"),
        ({"x": X.tolist()}, "'x' is of type list"),
        ({"x": np.array(["text"])}, "'x' has dtype <U4"),
        (X, "expected a dict"),
    ],
)
def test_wrong_inputs_are_refused_and_the_session_goes_on(inputs, message):
    session = tenon.Session(MODEL)
    with pytest.raises(tenon.Error, match=message):
        session.run(inputs)
    assert_right(session.run({"x": X}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: g.add_node("Levitate", ["y"], ["z"]), "Levitate"),
        (lambda g: g.add_node("Relu", "y", ["z"]), "inputs is of type str"),
        (lambda g: g.add_node("Relu", ["x"], ["y"]), "defined twice"),
        (lambda g: g.add_node("Flatten", ["y"], ["z"], axis=2**64 + 1), "64-bit"),
        (lambda g: g.add_node("LeakyRelu", ["y"], ["z"], alpha=1e39), "float32"),
        (lambda g: g.add_node("Transpose", ["y"], ["z"], perm=[0, "a"]), "a number"),
        (lambda g: g.add_node("Transpose", ["y"], ["z"], perm=None), "NoneType"),
        (lambda g: g.add_input("z", str, [1]), "has dtype"),
        (lambda g: g.add_input("z", "float32", [-2]), "-2"),
        (lambda g: g.add_constant("z", [1.0]), "list"),
    ],
)
def test_a_refused_change_leaves_the_graph_as_it_was(change, message):
    graph = built_graph()
    with pytest.raises(tenon.Error, match=message):
        change(graph)
    graph.add_node("Relu", ["y"], ["z"])
    assert_right(tenon.Session(graph).run({"x": X}))


def test_threads_share_a_session():
    session = tenon.Session(MODEL, threads=2)
    batches = [X[: 1 + seed % 2] * seed for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(batches, pool.map(lambda x: session.run({"x": x}), batches)):
            assert_right(outputs, x)


def test_a_graph_may_grow_while_other_threads_make_sessions_of_it():
    graph = built_graph()

    def grow_and_run(index):
        graph.add_node("Relu", ["y"], [f"extra {index}"])
        return tenon.Session(graph).run({"x": X})

    with ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(grow_and_run, range(32)):
            assert_right(outputs)


@pytest.fixture
def messages():
    received = []
    yield received
    tenon.set_log_callback(None)


def test_the_log_gets_messages_of_its_level(messages):
    tenon.set_log_callback(lambda *message: messages.append(message), logging.WARNING)
    tenon.Session(MODEL).run({"x": X})
    assert messages == []
    tenon.set_log_callback(lambda *message: messages.append(message), logging.DEBUG)
    tenon.Session(MODEL).run({"x": X})
    assert {level for level, _ in messages} == {logging.DEBUG, logging.INFO}
    with pytest.raises(tenon.InvalidArgumentError, match="level is 'loud'"):
        tenon.set_log_callback(print, "loud")


def test_the_library_describes_itself():
    assert "Conv" in tenon.operators() and tenon.operators() == sorted(tenon.operators())
    assert tenon.devices()["cpu:0"]
    assert tenon.isas()[0] == "portable"
