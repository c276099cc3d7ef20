"""Small files whose parts multiply as they are loaded get a refusal or an answer, never a crash."""

import gzip
import json
import re
import struct

import numpy as np
import pytest
from model_builder import Builder
from onnx import helper
from test_limits import CAPPED, LOADERS, MODEL
from test_process import python

LONG = "n" * 100_000
MANY = 20_000


def calling(function, inputs, outputs):
    call = helper.make_node(function.name, inputs, outputs, domain="own")
    graph = helper.make_graph([call], "g", [], [])
    return helper.make_model(graph, functions=[function]).SerializeToString()


def nodes_of_a_long_function():
    body = [helper.make_node("Sum", [], [], name="a")] * MANY
    return calling(helper.make_function("own", LONG, [], [], body, []), [], [])


def copies_of_a_long_argument():
    function = helper.make_function("own", "f", ["x"], ["x"] * MANY, [], [])
    return calling(function, [LONG], [f"y{index}" for index in range(MANY)])


def broadcast_filters(op_type, shape):
    b = Builder()
    ones = b.ConstantOfShape(np.array([1, 1, 1, 1]))
    return b.model(b.Mul(getattr(b, op_type)(b.input((1, 1, 1, 1)), b.Expand(ones, shape)), 2.0))


def value(number, rank=1):
    return {"%": number, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [1] * rank]}}


def operation(kind, inputs, outputs, **attributes):
    attributes = [{"N": name, "AT": {"D": setting}} for name, setting in attributes.items()]
    return {"#": kind, "I": [{"%": number} for number in inputs], "O": outputs, "A": attributes}


def paddle_of(*operations, name="x", rank=1):
    """A program whose input is value 1."""
    ends = (
        operation("1.data", [], [value(1, rank)], name=name),
        operation("1.fetch", [1], [], name="y"),
    )
    program = {"regions": [{"blocks": [{"ops": [*ends, *operations]}]}]}
    return json.dumps({"base_code": {"magic": "pir"}, "program": program}).encode()


def list_of(item, count, number):
    return operation("0.combine", [item] * count, [{"%": number}])


def shapes_of_a_long_constant():
    constant = operation("1.full_int_array", [], [value(2)], value=[1] * MANY)
    return paddle_of(constant, list_of(2, MANY, 3), operation("1.reshape", [1, 3], [value(4)]))


def states_of_many_layers():
    settings = {"mode": "LSTM", "hidden_size": 1, "num_layers": MANY // 4}
    layers = operation("1.rnn", [1, 2, 2], [value(3)], **settings)
    return paddle_of(list_of(1, MANY, 2), layers)


def long_names():
    lines = (b"a %d%s\n" % (index, LONG.encode()) for index in range(8_000))
    return gzip.compress(b"source target\n") + b"".join(gzip.compress(line, 1) for line in lines)


def long_header():
    header = b"{'shape': (" + b"1," * 50_000_000
    return b"\x93NUMPY\x02\x00" + struct.pack("<I", len(header)) + header


FILES = {
    "node names.onnx": (nodes_of_a_long_function, "to write out"),
    "copies.onnx": (copies_of_a_long_argument, "to write out"),
    "filters.onnx": (lambda: broadcast_filters("Conv", [1 << 40, 1, 1, 1]), "OutOfMemoryError"),
    "transposed filters.onnx": (
        lambda: broadcast_filters("ConvTranspose", [1 << 40, 1, 1, 1]),
        "OutOfMemoryError",
    ),
    "lists.json": (lambda: paddle_of(*(list_of(n, 2, n + 1) for n in range(1, 50))), "write out"),
    "names.json": (lambda: paddle_of(list_of(1, MANY, 2), name=LONG), "to write out"),
    "kinds.json": (lambda: paddle_of(operation(LONG, [], [*map(value, range(MANY))])), "write out"),
    "aliases.json": (
        lambda: paddle_of(
            *(operation("1.assign", [n], [value(n + 1)]) for n in range(1, MANY)), name=LONG
        ),
        "to write out",
    ),
    "constants.json": (shapes_of_a_long_constant, "to write out"),
    "roll.json": (
        lambda: paddle_of(operation("1.roll", [1], [value(2)], shifts=[1], axis=[0] * 500_000)),
        "to write out",
    ),
    "meshgrid.json": (
        lambda: paddle_of(list_of(1, MANY, 2), operation("1.meshgrid", [2], [value(3)])),
        "20000 inputs; expected at most 32",
    ),
    "states.json": (states_of_many_layers, "20000 states; expected at most 2"),
    "many axes.json": (lambda: paddle_of(rank=33), "33.* at most 32"),
    "long header.npy": (long_header, "InvalidDataError .* header takes"),
    "long names.gz": (long_names, "OutOfMemoryError"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_refused_under_a_cap(name, tmp_path):
    make, message = FILES[name]
    path = tmp_path / name
    path.write_bytes(make())
    loaders = LOADERS | {"gz": "tenon.Csr.read_edges({!r}, renumber=True)"}
    result = python(CAPPED.format(loaders.get(path.suffix[1:], MODEL).format(str(path))))
    path.unlink()
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(message, result.stdout), result.stdout


def output_under_a_cap(model, folder):
    (folder / "model.onnx").write_bytes(model)
    run = "tenon.Session('model.onnx').run({'x0': __import__('numpy').ones((1, 1), 'float32')})"
    result = python(CAPPED.format(f"print(*(y.item() for y in {run}.values()))"), folder)
    assert (result.returncode, result.stderr) == (0, "")
    return float(result.stdout)


def test_a_quantised_model_may_have_a_long_chain_of_transposes(tmp_path):
    b = Builder()
    x = b.input((1, 1))
    for _ in range(60_000):
        x = b.Transpose(x)
    assert output_under_a_cap(b.model(b.QuantizeLinear(x, 0.5)), tmp_path) == 2


def test_the_parts_of_a_node_do_not_each_copy_its_name(tmp_path):
    b = Builder()
    total = b.Sum(*[b.input((1, 1))] * 10_000, name=LONG)
    assert output_under_a_cap(b.model(total), tmp_path) == 10_000


def test_a_loop_is_written_out_only_while_there_is_room():
    lines = [
        "graph = tenon.Graph()",
        "graph.add_node('Constant', [], ['start'], value_float=1.0)",
        "graph.add_node('Sum', ['feedback'] * 1000, ['next'])",
        "graph.add_node('tenon.Memorize', ['next', 'start'], ['y', 'feedback'], end_step=400_000)",
        "graph.add_output('y')",
        "tenon.Scheduler(graph).forward({})",
    ]
    result = python(CAPPED.format("; ".join(lines)))
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search("OutOfMemoryError .* to write out its loops", result.stdout), result.stdout
