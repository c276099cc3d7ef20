"""Files and graphs that ask for too much get a clear refusal, with little time or memory."""

import re
import struct

import numpy as np
import pytest
from onnx import TensorProto, helper
from test_process import python

import tenon

# The process has this much address space beyond what its imports took, and this long.
CAPPED = """
import resource, sys, tenon
tenon.Context.shared()
taken = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (taken + (512 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
try:
    {}
except tenon.Error as error:
    print(type(error).__name__, error)
"""


def field(tag, contents):
    """A protocol buffer's field, whose tag is below 16. Its length is padded to five bytes."""
    length = [len(contents) >> shift & 0x7F | 0x80 * (shift < 28) for shift in range(0, 35, 7)]
    return bytes([tag << 3 | 2, *length]) + contents


def onnx_of(graph):
    return field(8, b"\x10\x11") + field(7, graph)


def nested_graphs(depth):
    graph = b""
    for _ in range(depth):
        is_a_graph = b"\xa0\x01\x05"
        graph = field(1, field(4, b"If") + field(5, field(6, graph) + is_a_graph))
    return onnx_of(graph)


def doubling_functions():
    body, functions = [helper.make_node("Sum", [""] * 2000, [])], []
    for level in range(30):
        functions.append(helper.make_function("own", f"f{level}", [], [], body, []))
        body = [helper.make_node(f"f{level}", [], [], domain="own")] * 2
    graph = helper.make_graph(body, "g", [], [])
    return helper.make_model(graph, functions=functions).SerializeToString()


def long_chain():
    """Few enough nodes to parse, and too many to plan."""
    links = (field(1, b"%d" % at) + field(2, b"%d" % (at + 1)) for at in range(300_000))
    nodes = b"".join(field(1, link + field(4, b"Neg")) for link in links)
    first = helper.make_tensor("0", TensorProto.FLOAT, [], [1]).SerializeToString()
    return onnx_of(nodes + field(5, first) + field(12, field(1, b"300000")))


def onnx_with_input(shape):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    return onnx_of(field(11, x.SerializeToString()))


def huge_constant():
    size = helper.make_tensor("size", TensorProto.INT64, [1], [1 << 40])
    nodes = [helper.make_node("ConstantOfShape", ["size"], ["y"])]
    graph = helper.make_graph(nodes, "g", [], [helper.make_empty_tensor_value_info("y")], [size])
    return onnx_of(graph.SerializeToString())


def npy_of(shape):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header


def safetensors_of(header):
    return struct.pack("<Q", len(header)) + header


MODEL = "tenon.Session({!r}).run({{}})"
LOADERS = {
    "npy": "tenon.load_npy({!r})",
    "safetensors": "tenon.load_safetensors({!r})",
    "txt": "tenon.Csr.read_edges({!r})",
}
TOO_MANY, NO_ROOM = "UnsupportedError .* over 2 GiB", "OutOfMemoryError .* to parse it"
FILES = {
    "empty nodes.onnx": (lambda: onnx_of(b"\x0a\x00" * 20_000_000), TOO_MANY),
    "fewer empty nodes.onnx": (lambda: onnx_of(b"\x0a\x00" * 5_000_000), NO_ROOM),
    "small integers.onnx": (lambda: onnx_of(field(5, field(7, bytes(80_000_000)))), NO_ROOM),
    "nested.onnx": (lambda: nested_graphs(2_000), "UnsupportedError .* nested over 100 deep"),
    "overrun.onnx": (lambda: b"\x3a\x06" + field(1, b"\x2a\x00" * 5_000_000), "Invalid.* damaged"),
    "not text.onnx": (
        lambda: onnx_of(field(1, field(5, field(4, b"\xff" * 100_000_000)))),
        NO_ROOM,
    ),
    "functions.onnx": (doubling_functions, "to write out"),
    "long chain.onnx": (long_chain, "OutOfMemoryError .* for its 300000 nodes"),
    "many axes.onnx": (lambda: onnx_with_input([1] * 33), "33.* at most 32"),
    "many elements.onnx": (lambda: onnx_with_input([1 << 40] * 2), 'input "x".* too large'),
    "huge constant.onnx": (huge_constant, "OutOfMemoryError"),
    "attributes.pdmodel": (lambda: field(1, field(4, b"\x22\x00" * 8_000_000)), TOO_MANY),
    "numbers.pdmodel": (
        lambda: field(1, field(4, field(4, field(13, bytes(80_000_000))))),
        NO_ROOM,
    ),
    "objects.json": (lambda: b'{"a":[' + b'{"":0},' * 4_000_000 + b"0]}", TOO_MANY),
    "nested.json": (lambda: b'{"a":' + b"[" * 100_000, "InvalidDataError .* recursion limit"),
    "many axes.npy": (lambda: npy_of((1,) * 33) + bytes(4), "33.* at most 32"),
    "no data.npy": (lambda: npy_of((1 << 40,)), "InvalidDataError .* truncated"),
    "long header.safetensors": (lambda: struct.pack("<Q", 1 << 40) + b"{}", "at most 100000000"),
    "lists.safetensors": (lambda: safetensors_of(b'{"a":[' + b"[]," * 9_000_000), NO_ROOM),
    "sparse ids.txt": (lambda: b"0 1\n1 1000000000000\n", "renumber"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_refused_under_a_cap(name, tmp_path):
    make, message = FILES[name]
    path = tmp_path / name
    path.write_bytes(make())
    result = python(CAPPED.format(LOADERS.get(path.suffix[1:], MODEL).format(str(path))))
    path.unlink()
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(message, result.stdout), result.stdout


def test_json_within_a_string_is_only_text(tmp_path):
    metadata = {"configuration": '{"a":[{}]},' * 2_000_000}
    tenon.save_safetensors(tmp_path / "weights", {"w": np.ones(1)}, metadata)
    assert tenon.safetensors_metadata(tmp_path / "weights") == metadata


def test_integers_count_for_their_size_in_memory(tmp_path):
    weights = TensorProto(name="w", data_type=TensorProto.INT8, dims=[7_000_000])
    minus_ones = field(5, (b"\xff" * 9 + b"\x01") * 7_000_000)
    graph = field(5, weights.SerializeToString() + minus_ones) + field(12, field(1, b"w"))
    (tmp_path / "model.onnx").write_bytes(onnx_of(graph))
    result = python(
        CAPPED.format("print(tenon.Session('model.onnx').run({})['w'].sum())"), tmp_path
    )
    assert result.stdout == "-7000000\n"


def branch_around(inner, shared):
    """A graph of one If. Both branches are `inner` if it is `shared`."""
    graph = tenon.Graph()
    graph.add_node(
        "If", ["flag"], ["y"], then_branch=inner, else_branch=inner if shared else leaf()
    )
    graph.add_output("y")
    return graph


def leaf():
    graph = tenon.Graph()
    graph.add_node("Neg", ["x"], ["y"])
    graph.add_output("y")
    return graph


def nest(depth, shared=False):
    graph = leaf()
    for _ in range(depth):
        graph = branch_around(graph, shared)
    graph.add_input("flag", "bool", [])
    graph.add_input("x", "float32", [])
    return graph


def test_graphs_nest_32_deep_and_no_deeper():
    outputs = tenon.Session(nest(32)).run({"flag": np.bool_(True), "x": np.float32(2)})
    assert outputs["y"] == -2
    with pytest.raises(tenon.UnsupportedError, match="nested over 32 deep"):
        nest(33)


def test_a_shared_graphs_nodes_count_for_each_use():
    nest(19, shared=True)
    with pytest.raises(tenon.UnsupportedError, match="over 1048576 nodes"):
        nest(20, shared=True)
