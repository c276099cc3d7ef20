"""A model's own functions, which are written out where they are called."""

import numpy as np
import pytest
from onnx import parser

import tenon

HEADER = '<ir_version: 10, opset_import: ["" : 18, "my" : 1]>'
FUNCTION = '<domain: "my", opset_import: ["" : 18, "my" : 1]>'
X = np.float32([-4, 2])


def run(nodes, *functions, outputs="float[2] y"):
    text = f"{HEADER} main (float[2] x) => ({outputs}) {{ {nodes} }}"
    model = parser.parse_model(text + "".join(f"\n{FUNCTION} {body}" for body in functions))
    return [output.tolist() for output in tenon.onnx_backend.run_model(model, X)]


LEAK = (
    "Leak <slope: float = 0.5> (a) => (b) { t = LeakyRelu <alpha: float = @slope> (a) b = Neg(t) }"
)


def test_attributes_come_from_the_call_or_the_default_or_are_left_out():
    assert run("y = my.Leak <slope = 0.25> (x)", LEAK) == [[1, -2]]
    assert run("y = my.Leak(x)", LEAK) == [[2, -2]]
    outer = "Outer <s> (a) => (b) { b = my.Leak <slope: float = @s> (a) }"
    assert run("y = my.Outer <s = 2.0> (x)", outer, LEAK) == [[8, -2]]
    assert run("y = my.Outer(x)", outer, LEAK) == [[2, -2]]


def test_each_call_has_its_own_names():
    assert run("t = my.Leak(x) b = my.Leak(t) y = Add(t, b)", LEAK) == [[0, -1]]


def test_inputs_and_outputs_may_be_left_out_or_passed_through():
    clip = "Both (a, low, high) => (b, c, a) { b = Clip(a, low, high) c = Neg(b) }"
    nodes = "one = Constant <value_float = 1.0> () y, , z = my.Both(x, , one)"
    assert run(nodes, clip, outputs="float[2] y, float[2] z") == [[-4, 1], [-4, 2]]


def test_branches_call_functions_and_read_their_values():
    choose = """Choose <s> (a) => (b) {
        zero = Constant <value_float = 0.0> () total = ReduceSum <keepdims = 0> (a)
        test = Less(total, zero)
        b = If(test) <
            then_branch = yes () => (float[2] r) { r = my.Leak <slope: float = @s> (a) },
            else_branch = no () => (float[2] r) { r = Abs(a) }>
    }"""
    nodes = "y = my.Choose <s = 1.0> (x) z = my.Choose(y)"
    assert run(nodes, choose, LEAK, outputs="float[2] y, float[2] z") == [[4, -2], [4, 2]]


def test_faults_are_named():
    with pytest.raises(tenon.InvalidDataError, match="must not call itself"):
        run("y = my.Again(x)", "Again (a) => (b) { b = my.Again(a) }")
    with pytest.raises(tenon.InvalidDataError, match=r'function "Leak": a call has \[2, 1\]'):
        run("y = my.Leak(x, x)", LEAK)
    with pytest.raises(tenon.UnsupportedError, match=r"unsupported operators: my\.Absent"):
        run("y = my.Calls(x)", "Calls (a) => (b) { b = my.Absent(a) }")


def test_calls_that_multiply_without_end_are_refused():
    twice = [f"F{n} (a) => (b) {{ t = my.F{n + 1}(a) b = my.F{n + 1}(t) }}" for n in range(40)]
    padded = f'F40 (a) => (b) {{ b = Constant <value_string = "{"x" * 2**20}"> () }}'
    with pytest.raises(tenon.UnsupportedError, match="MiB to write out"):
        run("y = my.F0(x)", *twice, padded)
