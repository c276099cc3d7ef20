"""ONNX's own test cases for every operator that Tenon lists, on every instruction set."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_cases import CASES as ALL_CASES
from onnx_cases import as_array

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
        np.testing.assert_allclose(output, expected, rtol=case.rtol, atol=2e-6, err_msg=case.name)
    return True


@pytest.mark.parametrize("isa", tenon.isas())
@pytest.mark.parametrize(
    "is_constant",
    [lambda index: False, lambda index: index > 0, lambda index: True],
    ids=["inputs", "weights", "folded"],
)
def test_no_case_gets_a_wrong_answer(is_constant, isa):
    assert sum(passes(case, is_constant, isa) for case in CASES) > 600


def test_every_listed_operator_passes_a_case():
    passed = [case for case in CASES if passes(case, lambda index: True, None)]
    covered = {node.op_type for case in passed for node in case.model.graph.node}
    own = {name for name in OPERATORS if name.startswith("tenon.")}
    assert OPERATORS - own - covered == set()
