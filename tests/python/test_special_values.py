"""NaN, infinities and empty tensors, through each operator that needs only float inputs.

ONNX leaves much of this open, and its reference and ONNX Runtime differ. Each element must be what
one of them gives.
"""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

import tenon

OPSET = 21
SPECIAL = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, 3e38, -3e38, 1e-40, 100, -100]
ATTRIBUTES = {
    "AveragePool": {"kernel_shape": [1, 2]},
    "LpPool": {"kernel_shape": [1, 2]},
    "MaxPool": {"kernel_shape": [1, 2]},
    "Concat": {"axis": 1},
    "LRN": {"size": 1},
    "Mod": {"fmod": 1},
    "ArgMax": {"axis": -1},
    "ArgMin": {"axis": -1},
}


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


# Results that the manual gives, or on which ONNX Runtime's kernels for different CPUs may disagree.
FORMULAS = {
    "Gelu": lambda x, reference, *_: np.where(x == -np.inf, 0, reference),
    "LogSoftmax": lambda x, *_: log_softmax(x),
    "PRelu": lambda x, *_: np.where(x < 0, x * x[..., ::-1], x),
    "AveragePool": lambda x, *_: (x[..., 1:] + x[..., :-1]) / 2,
    "MaxPool": lambda x, *_: np.maximum(x[..., 1:], x[..., :-1]),
    "GlobalMaxPool": lambda x, *_: x.max((2, 3), keepdims=True, initial=-np.inf),
    "GlobalAveragePool": lambda x, *_: x.mean((2, 3), keepdims=True),
}


def operand_count(op_type):
    """1 or 2 if that many float tensors are all that it needs, and else 0."""
    if not onnx.defs.has(op_type, OPSET):
        return 0
    schema = onnx.defs.get_schema(op_type, OPSET)
    needed = [it for it in schema.inputs if it.option != it.option.Optional]
    unset = {name for name, it in schema.attributes.items() if it.required}
    if unset - set(ATTRIBUTES.get(op_type, {})) or schema.min_output > 1 or len(needed) > 2:
        return 0
    if not all("tensor(float)" in it.types for it in needed):
        return 0
    return 2 if needed and needed[0].option == needed[0].option.Variadic else len(needed)


# Their operands have shapes of their own, or they give several results.
OTHER_SHAPES = {"Conv", "ConvTranspose", "Det", "DFT", "Einsum", "Gemm", "GridSample", "MatMul"}
OTHER_SHAPES |= {"LayerNormalization", "NonMaxSuppression", "Split", "Upsample", "EyeLike"}
OTHER_SHAPES |= {"DynamicQuantizeLinear", "QuantizeLinear", "Resize", "Unique"}
OPERATORS = [name for name in tenon.operators() if name not in OTHER_SHAPES and operand_count(name)]


def model_of(op_type, inputs):
    attributes = ATTRIBUTES.get(op_type, {})
    if op_type.startswith("Reduce"):
        axes = [helper.make_tensor("axes", TensorProto.INT64, [1], [-1])]
        node, constants = helper.make_node(op_type, ["a", "axes"], ["y"]), axes
    else:
        node, constants = helper.make_node(op_type, list(inputs), ["y"], **attributes), []
    declared = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in inputs]
    graph = helper.make_graph([node], "g", declared, [onnx.ValueInfoProto(name="y")], constants)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)])


def references(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    for engine in [
        lambda: ReferenceEvaluator(model),
        lambda: onnxruntime.InferenceSession(model.SerializeToString(), options),
    ]:
        # Either may refuse what the other takes.
        try:
            yield engine().run(None, inputs)[0]
        except Exception:
            continue


def check(op_type, a, b):
    inputs = dict(list({"a": a, "b": b}.items())[: operand_count(op_type)])
    model = model_of(op_type, inputs)
    expected = list(references(model, inputs))
    try:
        y = tenon.Session(model.SerializeToString()).run(inputs)["y"]
    except tenon.InvalidArgumentError:
        assert len(expected) < 2
        return
    if op_type in FORMULAS:
        expected = [FORMULAS[op_type](a, *expected)]
    expected = [it for it in expected if it.shape == y.shape]
    assert expected, y.shape
    close = np.any([np.isclose(y, it, 1e-4, 1e-6, equal_nan=True) for it in expected], axis=0)
    assert close.all(), (y[~close], [it[~close] for it in expected])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("op_type", OPERATORS)
def test_every_pair_of_special_values(op_type):
    pairs = np.float32(list(itertools.product(SPECIAL, SPECIAL))).reshape(-1, 1, 1, 2)
    check(op_type, pairs, pairs[..., ::-1].copy())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("shape", [(0, 2, 3, 4), (2, 0, 3, 4), (2, 3, 4, 0)], ids=str)
@pytest.mark.parametrize("op_type", OPERATORS)
def test_an_empty_tensor(op_type, shape):
    check(op_type, np.zeros(shape, np.float32), np.zeros(shape, np.float32))
