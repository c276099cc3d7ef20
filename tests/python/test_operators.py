"""ONNX's own test cases for the listed operators, with constant inputs, on each instruction set."""

import contextlib

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_cases import CASES as ALL_CASES
from onnx_cases import as_array
from operator_table import DTYPES

import tenon

OPERATORS = set(tenon.operators())
CASES = [
    case
    for case in ALL_CASES
    if all(node.op_type in OPERATORS and not node.domain for node in case.model.graph.node)
]


def with_constants(case, is_constant):
    """The case's model with some inputs made constants, and the values of the others."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    feeds = {}
    for index, (info, value) in enumerate(zip(model.graph.input, case.data_sets[0][0])):
        value = as_array(value)
        if isinstance(value, (np.ndarray, np.generic)) and is_constant(index):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), info.name))
        else:
            feeds[info.name] = np.asarray(value) if isinstance(value, np.generic) else value
    return model.SerializeToString(), feeds


def passes(case, is_constant, isa):
    """Whether the case runs. It may be refused as unsupported, but never get a wrong answer."""
    model, feeds = with_constants(case, is_constant)
    try:
        outputs = tenon.Session(model, threads=1, isa=isa).run(feeds)
    except (tenon.UnsupportedError, tenon.InvalidTypeError):
        return False
    for output, expected in zip(outputs.values(), map(as_array, case.data_sets[0][1])):
        if isinstance(output, tenon.Tensor):
            return False  # numpy has no bfloat16 to compare in.
        assert (output.dtype, output.shape) == (expected.dtype, expected.shape), case.name
        # Folding rounds float16 after each node, so its last two bits may differ.
        rtol, atol = (2e-3, 2e-4) if output.dtype == np.float16 else (0, 2e-6)
        np.testing.assert_allclose(output, expected, max(rtol, case.rtol), atol, err_msg=case.name)
    return True


@pytest.mark.parametrize(
    ("is_constant", "isa"),
    [
        *[pytest.param(lambda index: index > 0, isa, id=f"weights-{isa}") for isa in tenon.isas()],
        pytest.param(lambda index: True, None, id="folded"),
    ],
)
def test_no_case_gets_a_wrong_answer(is_constant, isa):
    assert sum(passes(case, is_constant, isa) for case in CASES) > 1600


def test_every_listed_operator_passes_a_case():
    passed = [case for case in CASES if passes(case, lambda index: True, None)]
    covered = {node.op_type for case in passed for node in case.model.graph.node}
    of_other_domains = {name for name in OPERATORS if name.startswith(("tenon.", "com.microsoft."))}
    assert OPERATORS - of_other_domains - covered == set()


def retyped(case, dtype):
    """A case of one node and float32 data, with all that shares the data's type made `dtype`."""
    model, feeds = with_constants(case, lambda index: False)
    model = onnx.load_from_string(model)
    (node,), (opset,) = model.graph.node, model.opset_import
    formal = onnx.defs.get_schema(node.op_type, opset.version).inputs
    types = {name: formal[min(at, len(formal) - 1)].type_str for at, name in enumerate(node.input)}
    for info in model.graph.input:
        if types[info.name] == formal[0].type_str:
            feeds[info.name] = feeds[info.name].astype(dtype)
            info.type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return model.SerializeToString(), feeds


def run(model, feeds):
    return list(tenon.Session(model, threads=1).run(feeds).values())


def test_the_manual_is_right_about_each_operators_floats():
    def is_plain(case):
        graph = case.model.graph
        first = graph.input[0].type.tensor_type.elem_type if graph.input else None
        has_bodies = any(attribute.g.node for attribute in graph.node[0].attribute)
        return len(graph.node) == 1 and first == onnx.TensorProto.FLOAT and not has_bodies

    cases = {}
    for case in filter(is_plain, CASES):
        op_type = case.model.graph.node[0].op_type
        if op_type not in cases and passes(case, lambda index: False, None):
            cases[op_type] = case
    floats = {"float32": [], "float32, halves": ["float16"]}
    floats |= {key: ["float16", "float64"] for key in ["floats", "any"]}
    found, claimed = {}, {}
    for op_type, case in cases.items():
        if DTYPES[op_type] in floats and op_type != "BitCast":
            found[op_type], claimed[op_type] = [], floats[DTYPES[op_type]]
            for dtype in ["float16", "float64"]:
                with contextlib.suppress(tenon.UnsupportedError, tenon.InvalidArgumentError):
                    model, feeds = retyped(case, dtype)
                    outputs, (plain, wide) = run(model, feeds), retyped(case, "float32")
                    wide = {name: feeds[name].astype(array.dtype) for name, array in wide.items()}
                    for output, expected in zip(outputs, run(plain, wide)):
                        expected = expected.astype(output.dtype)
                        np.testing.assert_allclose(output, expected, 2e-3, 1e-4, err_msg=op_type)
                    found[op_type].append(dtype)
    assert len(found) > 100
    assert found == claimed
