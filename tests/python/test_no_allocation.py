"""With a fixed size and bound outputs, a run calls no allocator, whatever its operators."""

import logging
import platform
import subprocess

import c_programs
import numpy as np
import pytest
from onnx_cases import CASES, as_array
from random_graphs import RandomGraph

import tenon


@pytest.fixture(scope="module")
def allocations(tmp_path_factory):
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("the counting allocator needs glibc")
    folder = tmp_path_factory.mktemp("allocations")
    program = c_programs.build("tests/python/count_allocations.c", folder)

    def count(model, inputs, replicas=1, stages=1, micro_batch_size=0):
        """Those of the runs after the first."""
        (folder / "model.onnx").write_bytes(model)
        tenon.save_safetensors(folder / "inputs", inputs)
        command = [program, "model.onnx", "inputs", *map(str, [replicas, stages, micro_batch_size])]
        first, *later = map(int, subprocess.check_output(command, cwd=folder).split())
        assert first > 0
        return sum(later)

    return count


def test_random_networks(allocations):
    for seed in range(40):
        graph = RandomGraph(seed)
        assert allocations(graph.model(), graph.feeds) == 0, seed


def runs_as_one_plan(model, inputs):
    warnings = []
    tenon.set_log_callback(lambda _, message: warnings.append(message), logging.WARNING)
    try:
        tenon.Session(model, fixed_size=True).run(inputs)
    except tenon.UnsupportedError:
        return False
    finally:
        tenon.set_log_callback(None)
    return not any("allocate in spite of fixed_size" in warning for warning in warnings)


def test_each_operator_with_each_set_of_attributes_in_onnxs_node_tests(allocations):
    seen, allocating = set(), []
    for case in CASES:
        graph, values = case.model.graph, list(map(as_array, case.data_sets[0][0]))
        node = graph.node[0]
        form = (node.op_type, len(node.input), *((a.name, a.s) for a in node.attribute))
        is_plain = all(isinstance(v, np.ndarray) and v.dtype.kind in "fiub" for v in values)
        if len(graph.node) > 1 or form in seen or not is_plain:
            continue
        model, inputs = (
            case.model.SerializeToString(),
            {i.name: v for i, v in zip(graph.input, values)},
        )
        if runs_as_one_plan(model, inputs):
            seen.add(form)
            allocating += [case.name] * (allocations(model, inputs) > 0)
    assert len(seen) > 200
    assert allocating == []


@pytest.mark.parametrize("sharing", [(2, 1, 0), (1, 2, 1), (2, 2, 2)])
def test_batches_that_are_shared_out(allocations, sharing):
    (case,) = (case for case in CASES if case.name == "test_softmax_example")
    model = type(case.model).FromString(case.model.SerializeToString())
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    assert allocations(model.SerializeToString(), {"x": np.ones((7, 3), "f")}, *sharing) == 0
