"""Time and memory to load each kind of file, at a usual size and at ten times that."""

from __future__ import annotations

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from machine import process_bytes
from onnx import TensorProto, helper, numpy_helper

import tenon

WIDTH = 500


@dataclass(frozen=True)
class Case:
    unit: str
    usual: int
    write: Callable[[Path, int], None]
    use: Callable[[Path], object]


def save_chain(path: Path, nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto]) -> None:
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, WIDTH])]
        for name in ("0", str(len(nodes)))
    ]
    graph = helper.make_graph(nodes, "chain", ends[0], ends[1], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def write_nodes(path: Path, count: int) -> None:
    """Each sum reads the value before last too, as a residual connection does."""
    nodes = [
        helper.make_node("Add", [str(at), str(at - 1)], [str(at + 1)])
        if at % 2
        else helper.make_node("Tanh", [str(at)], [str(at + 1)])
        for at in range(count)
    ]
    save_chain(path, nodes, [])


def write_weights(path: Path, megabytes: int) -> None:
    matrix, layers = np.eye(WIDTH, dtype=np.float32), range(megabytes)
    nodes = [helper.make_node("MatMul", [str(at), f"w{at}"], [str(at + 1)]) for at in layers]
    save_chain(path, nodes, [numpy_helper.from_array(matrix, f"w{at}") for at in layers])


def write_tensors(path: Path, count: int) -> None:
    tenon.save_safetensors(path, {f"layer.{at}": np.ones(WIDTH, np.float32) for at in range(count)})


def write_edges(path: Path, count: int) -> None:
    pairs = np.random.default_rng(0).integers(0, count // 10, (count, 2))
    with path.open("w") as file:
        for block in np.array_split(pairs, 100):
            file.write("%d %d\n" * len(block) % tuple(block.ravel().tolist()))


def run_model(path: Path) -> object:
    return tenon.Session(path).run({"0": np.ones((1, WIDTH), np.float32)})


CASES = [
    Case("nodes of a model", 10_000, write_nodes, run_model),
    Case("MB of weights", 100, write_weights, run_model),
    Case("tensors of a safetensors file", 1_000, write_tensors, tenon.load_safetensors),
    Case("edges in text", 1_000_000, write_edges, tenon.Csr.read_edges),
]


def measure(case: Case, path: Path) -> str:
    before, start = process_bytes("VmHWM"), time.perf_counter()
    case.use(path)
    return f"{time.perf_counter() - start:.3f} s, {(process_bytes('VmHWM') - before) / 1e6:.0f} MB"


def in_new_process(case: Case, size: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        case.write(path, size)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(measure, (case, path))


def main() -> None:
    print("| Input | Cost | At ten times the size |\n|---|--:|--:|")
    for case in CASES:
        usual, tenfold = (in_new_process(case, case.usual * times) for times in (1, 10))
        print(f"| {case.usual:,} {case.unit} | {usual} | {tenfold} |", flush=True)


if __name__ == "__main__":
    main()
