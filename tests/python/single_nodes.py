"""Small ONNX models built in a line or two, and their comparison with ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import tenon

node = helper.make_node


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def model_of(nodes, feeds, constants=None, outputs=("y",), opset=19):
    def described(name, value):
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        return helper.make_tensor_value_info(name, dtype, [None] * value.ndim)

    graph = helper.make_graph(
        nodes,
        "test",
        [described(name, value) for name, value in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


def peer_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def assert_agrees(model, feeds, tolerance=2e-5, **options):
    """Compares every output with ONNX Runtime's, on every instruction set. Gives a session."""
    expected = peer_session(model).run(None, feeds)
    for isa in tenon.isas():
        session = tenon.Session(model, threads=2, isa=isa, **options)
        for found, wanted in zip(session.run(feeds).values(), expected, strict=True):
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance, err_msg=isa)
    return session


def check(op_type, inputs, *, constant=True, channels_last=False, outputs=1, opset=19, **settings):
    """Compares one node. Inputs after the first are constants, or left out where they are None."""
    names = ["" if value is None else f"in{index}" for index, value in enumerate(inputs)]
    values = {name: np.asarray(value) for name, value in zip(names, inputs) if name}
    feeds = {name: value for name, value in values.items() if name == "in0" or not constant}
    constants = {name: value for name, value in values.items() if name not in feeds}
    nodes = []
    if channels_last:
        rank = feeds["in0"].ndim
        feeds["packed"] = np.ascontiguousarray(np.moveaxis(feeds.pop("in0"), 1, -1))
        nodes.append(
            node("Transpose", ["packed"], ["in0"], perm=[0, rank - 1, *range(1, rank - 1)])
        )
    results = [f"out{index}" for index in range(outputs)]
    nodes.append(node(op_type, names, results, **settings))
    return assert_agrees(model_of(nodes, feeds, constants, results, opset), feeds)
