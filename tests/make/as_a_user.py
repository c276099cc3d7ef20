"""A user's folder, outside the checkout, with a model and a graph and what they should give."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

INPUT = np.arange(6, dtype=np.float32).reshape(1, 2, 3)
WEIGHTS = np.random.default_rng(0).standard_normal((3, 5), np.float32)
OUTPUT = np.tanh(INPUT @ WEIGHTS / 4)
NEIGHBORS = {node: {(node + step) % 50 for step in [3, 7, 12, 20]} for node in range(50)}
SEEDS, FANOUTS = [0, 1], [3, 2]

# They would lead a program back to the checkout, and hide a file that a package lacks.
CHECKOUT_VARIABLES = {"TENON_LIBRARY", "PYTHONPATH", "MYPYPATH", "LD_LIBRARY_PATH"}

PYTHON_PROGRAM = f"""
import json
import numpy as np
import tenon

outputs = tenon.Session("model.onnx").run({{"x": np.load("x.npy")}})
graph = tenon.Csr.read_edges("edges.txt")
batch = tenon.NeighborSampler(graph, {FANOUTS}).sample(np.array({SEEDS}))
edges = np.stack([batch.nodes[batch.rows], batch.nodes[batch.cols]], axis=1)
print(json.dumps([tenon.get_library(), outputs["y"].tolist(), edges.tolist()]))
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def model():
    nodes = [helper.make_node("MatMul", ["x", "w"], ["z"]), helper.make_node("Tanh", ["z"], ["y"])]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 2, 3])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", 2, 5])
    graph = helper.make_graph(nodes, "user", [x], [y], [numpy_helper.from_array(WEIGHTS / 4, "w")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def assert_is_the_output(values):
    np.testing.assert_allclose(np.ravel(values), OUTPUT.ravel(), atol=1e-5)


def assert_is_a_sample(edges):
    """Each hop draws its fanout of distinct neighbours for each node that the one before found."""
    drawn = {}
    for source, target in edges:
        drawn.setdefault(source, []).append(target)
    frontier, seen = set(SEEDS), set()
    for fanout in FANOUTS:
        seen |= frontier
        found = set()
        for node in frontier:
            targets = drawn.pop(node)
            assert len(targets) == len(NEIGHBORS[node].intersection(targets)) == fanout
            found.update(targets)
        frontier = found - seen
    assert not drawn


class User:
    def __init__(self, folder):
        self.folder = folder
        self.variables = {k: v for k, v in os.environ.items() if k not in CHECKOUT_VARIABLES}
        onnx.save(model(), folder / "model.onnx")
        np.save(folder / "x.npy", INPUT)
        lines = (f"{node} {other}\n" for node, others in NEIGHBORS.items() for other in others)
        (folder / "edges.txt").write_text("".join(lines))

    def attempt(self, *command):
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.variables,
            capture_output=True,
            text=True,
            check=False,
        )

    def run(self, *command):
        result = self.attempt(*command)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def pip_install(self, python, requirement):
        """Installs it in a new virtual environment, and gives that one's Python."""
        self.run(python, "-m", "venv", "venv")
        installed = self.folder / "venv/bin/python"
        self.run(installed, "-m", "pip", "install", "--no-compile", requirement)
        return installed

    def check_python(self, python):
        """The package, and the command beside it, run the model and read the graph."""
        library, output, edges = json.loads(self.run(python, "-c", PYTHON_PROGRAM))
        assert Path(library).is_relative_to(self.folder.resolve())
        assert_is_the_output(output)
        assert_is_a_sample(edges)
        self.check_command(python.with_name("tenon"))

    def check_command(self, command):
        self.run(command, "run", "model.onnx", "--input", "x=x.npy", "--output", "results")
        assert_is_the_output(np.load(self.folder / "results/y.npy"))
        self.run(command, "csr", "edges.txt", "--output", "graph")
        rows = np.load(self.folder / "graph/indices.npy").reshape(len(NEIGHBORS), -1)
        assert list(map(set, rows)) == list(NEIGHBORS.values())

    def check_run_onnx(self, program):
        """`program` is examples-c/run_onnx.c."""
        self.run(program, "model.onnx", "y.safetensors", "x.npy")
        assert_is_the_output(load_file(self.folder / "y.safetensors")["y"])

    def check_sample_graph(self, program):
        """`program` is examples-c/sample_graph.c, whose nodes have their ids as features."""
        batches = re.findall(r" to (\d+), whose features start with (\d+)", self.run(program))
        assert len(batches) == 4
        assert all(node == feature for node, feature in batches)
