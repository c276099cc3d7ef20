"""Networks of float16 and bfloat16, which are computed in float32."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenon

RNG = np.random.default_rng(0)


def chain(x, *layers):
    """A graph in which each layer, a type and its constants, reads the one before."""
    graph, name = tenon.Graph(opset=20), "x"
    graph.add_input(name, x.dtype.name, x.shape)
    for depth, (op_type, *constants) in enumerate(layers):
        attributes = constants.pop() if constants and isinstance(constants[-1], dict) else {}
        names = [f"c{depth}.{index}" for index in range(len(constants))]
        for constant_name, constant in zip(names, constants):
            graph.add_constant(constant_name, np.asarray(constant))
        graph.add_node(op_type, [name, *names], [name := f"v{depth}"], **attributes)
    graph.add_output(name)
    return tenon.Session(graph)


def output(session, x):
    return tenon.onnx_backend.BackendRep(session).run(x)[0]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_network_is_cast_only_at_its_ends(dtype):
    shapes = [(1, 3, 8, 8), (8, 3, 3, 3), (8,), (8, 5), (5,)]
    x, w, ones, matrix, bias = (RNG.uniform(0.1, 1, shape).astype(dtype) for shape in shapes)

    def network(x, w, ones, matrix, bias):
        return chain(
            x,
            ("Conv", w),
            ("BatchNormalization", *[ones] * 4),
            ("Relu",),
            ("GlobalAveragePool",),
            ("Flatten",),
            ("MatMul", matrix),
            ("Mul", bias),
            ("Sqrt",),
            ("Softmax",),
        )

    wide = [array.astype(np.float32) for array in (x, w, ones, matrix, bias)]
    narrow, plain = network(x, w, ones, matrix, bias), network(*wide)
    assert_array_equal(output(narrow, x), output(plain, wide[0]).astype(dtype), strict=True)
    steps = [step.op_type for step in narrow.profile({"x": x})]
    assert steps == ["Cast", *[step.op_type for step in plain.profile({"x": wide[0]})], "Cast"]
    assert narrow.outputs[0].dtype == np.dtype(dtype).name


def test_a_cast_or_a_comparison_sees_the_rounded_value():
    x, third = np.float16([1, 60000]), np.float16(1 / 3)
    assert output(chain(x, ("Div", np.float16(3)), ("Cast", {"to": 1})), x)[0] == third
    assert output(chain(x, ("Div", np.float16(3)), ("Equal", third)), x)[0]
    assert output(chain(x, ("Add", x), ("IsInf",)), x).tolist() == [False, True]
    wide = np.float32([1 / 3])
    rounded = output(chain(wide, ("Cast", {"to": 10}), ("Neg",), ("Cast", {"to": 1})), wide)
    assert rounded == -np.float32(third)


def test_a_table_stays_narrow():
    table, ids = RNG.standard_normal((1000, 64)).astype(np.float16), np.array([3, 999])
    graph = tenon.Graph(opset=20)
    graph.add_input("ids", "int64", [2])
    graph.add_constant("table", table)
    graph.add_node("Gather", ["table", "ids"], ["rows"])
    graph.add_node("Tanh", ["rows"], ["y"])
    graph.add_output("y")
    session = tenon.Session(graph)
    assert_allclose(output(session, ids), np.tanh(table[ids]), rtol=1e-3)
    assert session.memory_plan().weight_bytes == table.nbytes


def test_arithmetic_does_not_mix_a_half_with_another_float():
    with pytest.raises(tenon.InvalidArgumentError, match="mix float16 and float32"):
        chain(np.float16([1]), ("Add", np.float32([1])))
