"""Fills a folder for each fuzzer with the small files that the Python tests load.

Usage: seeds.py FOLDER
"""

import hashlib
import json
import os
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

from tenon import _library

CORPUS = Path(sys.argv[1]).resolve()
MAX_BYTES = 32 << 10
FLOAT32, UINT8 = 1, 2


def save(fuzzer: str, contents: bytes) -> None:
    (CORPUS / fuzzer).mkdir(parents=True, exist_ok=True)
    if 0 < len(contents) <= MAX_BYTES:
        (CORPUS / fuzzer / hashlib.sha1(contents).hexdigest()).write_bytes(contents)


def read(path: Path) -> bytes:
    """Gives nothing for a large file, or for a pipe, which the test itself must read."""
    is_small = os.path.isfile(path) and path.stat().st_size <= MAX_BYTES
    return path.read_bytes() if is_small else b""


def field(tag: int, value: bytes) -> bytes:
    """A protocol buffer's field, with its length in three bytes."""
    size = len(value)
    return bytes([tag << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14 & 127]) + value


def save_model(path: Path) -> None:
    fuzzer = {".pdmodel": "pdmodel", ".json": "paddle_json"}.get(path.suffix)
    if fuzzer is None:
        save("onnx", read(path))
    elif program := read(path):
        save(fuzzer, field(1, program) + field(2, read(path.with_suffix(".pdiparams"))))


def watch(name: str, take: Callable[[bytes], None]) -> None:
    """Has a function of the library show `take` its argument after the context."""
    function = getattr(_library, name)

    def watched(context: Any, argument: Any, *rest: Any) -> Any:
        if isinstance(argument, bytes):
            take(argument)
        return function(context, argument, *rest)

    setattr(_library, name, watched)


def watch_files(name: str, take: Callable[[Path], None]) -> None:
    watch(name, lambda path: take(Path(os.fsdecode(path))))


def save_node_tests() -> None:
    """Their small inputs become constants: those are shapes and axes, which are worth changing."""
    for case in load_model_tests(kind="node"):
        assert case.model and case.data_sets
        model = onnx.load_from_string(case.model.SerializeToString())
        for declared, value in zip(list(model.graph.input), case.data_sets[0][0]):
            is_first = declared is model.graph.input[0]
            if isinstance(value, np.ndarray) and value.size <= 16 and not is_first:
                model.graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
                model.graph.input.remove(declared)
        save("onnx", model.SerializeToString())


def save_shape_ranges() -> None:
    x = {"name": "x", "min": [1, 2, 3, 3], "opt": [1, 2, 4, 4], "max": [2, 2, 9, 9]}
    y = {"name": "y", "min": [1], "opt": [1], "max": [1]}
    ranges = {"format": "tenon-shape-ranges", "version": 1, "inputs": [x, y]}
    save("shape_ranges", json.dumps(ranges).encode())


def save_queue_message() -> None:
    layouts, names, metadata = [0, FLOAT32, 2, 2, 3, 64, UINT8, 1, 5], b"a\0b\0", b"key\0value\0"
    words = [len(layouts), len(names), len(metadata), *layouts]
    save("queue_message", struct.pack(f"{len(words)}q", *words) + names + metadata)


def main() -> None:
    watch("graph_load_onnx_bytes", lambda model: save("onnx", model))
    for name in ["graph_load", "graph_load_onnx", "graph_load_paddle"]:
        watch_files(name, save_model)
    watch_files("tensor_load_npy", lambda path: save("npy", read(path)))
    watch_files("tensor_map_load_safetensors", lambda path: save("safetensors", read(path)))
    watch_files("csr_read_edges", lambda path: save("edge_list", read(path) + bytes(2)))
    pytest.main(["--quiet", "tests/python"])
    save_node_tests()
    save_shape_ranges()
    save_queue_message()
    save("calls", np.random.default_rng(0).bytes(600))


if __name__ == "__main__":
    main()
