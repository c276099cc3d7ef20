"""Runs each page's code as one program, among small files of the names that it reads.

The code that needs CUDA or a framework is run by the tests of those.
"""

import gzip
import re
import subprocess
from pathlib import Path

import c_programs
import numpy as np
import onnx
import onnx.parser
import pytest
from test_process import assert_quiet_success

import tenon

ROOT = Path(__file__).parents[2]
IMAGE = "image = np.ones((1, 3, 224, 224), np.float32)"
# What each page takes its reader to have already.
GIVEN = {
    "README.md": f"{IMAGE}; seeds = np.arange(2); table = np.eye(3)",
    "docs/edge-lists.md": "",
    "docs/memory.md": "",
    "docs/migrating.md": "image = np.ones((1, 3), np.float32)",
    "docs/operators.md": f"{IMAGE}; import onnx",
    "docs/paddle.md": "model_bytes = read('__model__'); parameter_bytes = read('__params__')",
    "docs/python.md": "",
    "docs/quantized.md": IMAGE,
    "docs/queue.md": "",
    "docs/sampling.md": "",
    "docs/training.md": f"{IMAGE}; batches = [(image, np.int64([1]))] * 2",
}
ELSEWHERE = {"docs/aidge-backend.md", "docs/cuda.md", "docs/graphlearn.md", "docs/pyg.md"}
PRELUDE = "import pathlib, numpy as np, tenon; read = lambda name: pathlib.Path(name).read_bytes()"

RELU = "g (float[1, 3, 224, 224] {0}) => (float[1, 3, 224, 224] y) {{ y = Relu({0}) }}"
CLASSIFIER = """g (float[1, 3, 224, 224] image, int64[1] labels) => (float loss)
    <float[3] w = {1, 2, 3}> {
    means = ReduceMean <axes = [2, 3], keepdims = 0> (image)
    scores = Mul(means, w)
    loss = SoftmaxCrossEntropyLoss(scores, labels)
}"""


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def write_models(folder, input_name):
    relu = RELU.format(input_name)
    texts = {"model": relu, "resnet50-int8": relu, "network": CLASSIFIER, "inference": CLASSIFIER}
    for name, text in texts.items():
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
        onnx.save(model, folder / f"{name}.onnx")
    (folder / "det").mkdir()
    for name in ["inference.pdmodel", "det/inference.pdmodel", "__model__"]:
        (folder / name).write_bytes((ROOT / "tests/c/paddle_scale.json").read_bytes())
    factors = bytes(16) + bytes([4, 0, 0, 0, 8, 5, 16, 3]) + np.ones(3, np.float32).tobytes()
    for name in ["inference.pdiparams", "det/inference.pdiparams", "__params__"]:
        (folder / name).write_bytes(factors)


def write_graphs(folder):
    (folder / "edges.txt.gz").write_bytes(gzip.compress(b"0 1\n1 2\n2 0\n"))
    (folder / "ratings.csv").write_text("source,target,rating\nann,bob,4.5\nbob,cy,3\n")
    tenon.Csr(np.arange(3), np.array([1, 0])).save(folder / "graph")


@pytest.mark.parametrize("page", GIVEN)
def test_a_pages_code_runs(page, tmp_path):
    write_models(tmp_path, "image" if page == "README.md" else "input")
    write_graphs(tmp_path)
    code = [block for block in blocks(page) if "import aidge" not in block]
    assert code
    assert_quiet_success("\n".join([PRELUDE, GIVEN[page], *code]), tmp_path)


def run_within(template, parts, folder):
    text = Path(__file__).with_name(f"{template}.in").read_text()
    (folder / template).write_text(re.sub(r"@(\w+)@", lambda name: parts[name[1]], text))
    subprocess.run(c_programs.build(folder / template, folder), cwd=folder, check=True)


def test_the_c_runs(tmp_path):
    names = ["session", "wrap", "convolution", "scheduler", "custom", "packer"]
    code = blocks("docs/c-api.md", "c")
    assert len(code) == len(names)
    parts = dict(zip(names, code))
    parts["custom_function"], parts["custom_node"] = parts["custom"].split("\n\n")
    run_within("manual.c", parts, tmp_path)


def test_the_cpp_runs(tmp_path):
    (code,) = blocks("docs/cpp-compat.md", "cpp")
    run_within("manual.cpp", {"convolution": code}, tmp_path)


def test_no_page_is_left_out():
    pages = [str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]]
    assert {page for page in pages if blocks(page)} == {*GIVEN, *ELSEWHERE}
