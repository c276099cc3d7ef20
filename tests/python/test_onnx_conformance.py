"""All of ONNX's node tests, through `tenon.onnx_backend`. `pytest -k test_topk` runs some."""

import functools
import re
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.backend.test.runner import Runner
from onnx_cases import CASES, as_array
from small_stack import on_small_stack

import tenon

BY_NAME = {case.name: case for case in CASES}
LEAST_PASSING = 1600

# These expect 2e-7 where the exact answer is 0: the rounding of the float32 FFT that made them.
# They are held to a looser tolerance, and are not counted as passing.
NOISY = {"test_dft_inverse": 1e-6, "test_dft_inverse_opset19": 1e-6}

# What a refusal may name, other than an operator.
FEATURES = re.compile(
    r"strings|complex numbers|\d-bit (floats|numbers)|sequence, map, optional|opset \d+ is not"
)


def op_types(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from op_types(attribute.g)


def run_case(case):
    model = tenon.onnx_backend.prepare(case.model, "CPU")
    return [model.run(list(inputs)) for inputs, _ in case.data_sets]


@functools.cache
def refusal(name):
    """Why the case is refused, or None if it passes. A wrong answer or another error raises."""
    case = BY_NAME[name]
    try:
        results = on_small_stack(run_case, case)
    except tenon.UnsupportedError as error:
        return str(error)
    for outputs, (_, expected) in zip(results, case.data_sets):
        expected = list(map(as_array, expected))
        Runner.assert_similar_outputs(expected, outputs, case.rtol, NOISY.get(name, case.atol))
        for output, wanted in zip(outputs, expected):
            if wanted.dtype.kind in "iu":
                np.testing.assert_array_equal(output, wanted)
    return None


@pytest.mark.parametrize("name", BY_NAME)
def test_a_case_passes_or_is_refused_by_name(name):
    if (message := refusal(name)) is not None:
        names = set(op_types(BY_NAME[name].model.graph))
        assert FEATURES.search(message) or names & set(re.findall(r"\w+", message)), message


def test_enough_cases_pass(record_property):
    passing = sum(refusal(name) is None for name in BY_NAME if name not in NOISY)
    record_property("passing", passing)
    print(f"{passing} of {len(BY_NAME)} node tests pass")
    assert passing >= LEAST_PASSING


def one_node(op_type, dtype=TensorProto.FLOAT):
    x, y, z = (helper.make_tensor_value_info(name, dtype, [2]) for name in "xyz")
    graph = helper.make_graph([helper.make_node(op_type, ["x", "y"], ["z"])], "one", [x, y], [z])
    return helper.make_model(graph)


def test_inputs_come_in_order_or_by_name():
    x, y = np.float32([5, 7]), np.float32([1, 2])
    model = tenon.onnx_backend.prepare(one_node("Sub"), "CPU", threads=1)
    assert model.session.context.threads == 1
    for outputs in [
        model.run([x, y]),
        model.run({"y": y, "x": x}),
        tenon.onnx_backend.run_model(one_node("Sub"), (x, y)),
        tenon.onnx_backend.run_node(one_node("Sub").graph.node[0], [x, y]),
    ]:
        assert outputs[0].tolist() == outputs["z"].tolist() == [4, 5]
    with pytest.raises(tenon.InvalidArgumentError, match=r"1 inputs are given; expected \['x'"):
        model.run(x)


def test_a_node_follows_the_operator_set_that_is_asked_for():
    node, x = helper.make_node("Softmax", ["x"], ["y"]), np.zeros((1, 2, 2), np.float32)
    assert tenon.onnx_backend.run_node(node, x, opset_version=11)[0].max() == 0.25
    assert tenon.onnx_backend.run_node(node, x)[0].max() == 0.5


def test_it_says_what_it_can_run():
    backend = tenon.onnx_backend
    assert backend.supports_device("CPU")
    assert not backend.supports_device("TPU")
    assert backend.is_compatible(one_node("Add"))
    assert not backend.is_compatible(one_node("Add"), "TPU")
    assert not backend.is_compatible(one_node("StringConcat", TensorProto.STRING))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_an_output_that_is_a_tensor_keeps_its_dtype(dtype, monkeypatch):
    """A session gives such outputs when an input is on a GPU."""
    prepared, y = tenon.onnx_backend.prepare(one_node("Add")), np.arange(6, dtype=dtype)
    monkeypatch.setattr(prepared.session, "run", lambda _: {"y": tenon.Tensor(y)})
    np.testing.assert_array_equal(prepared.run({})[0], y, strict=True)


def test_it_says_what_to_install_without_onnx(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "tenon.onnx_backend", raising=False)
    with pytest.raises(ModuleNotFoundError, match="run: pip install onnx") as caught:
        __import__("tenon.onnx_backend")
    assert isinstance(caught.value, tenon.Error)
