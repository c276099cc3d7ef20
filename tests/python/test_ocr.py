"""PP-OCR's trained models against ONNX Runtime, and the example that reads a page with them."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import ocr
import ocr_files
import onnx
import pytest
from PIL import Image
from single_nodes import peer_session

import tenon

SHAPES = {
    "det": [(1, 192, 384), (2, 64, 96), (1, 32, 32)],
    "rec": [(1, 48, 320), (3, 48, 100), (1, 48, 17)],
    "cls": [(1, 48, 192), (4, 48, 192)],
}
PHRASES = [
    "Region-based segmentation",
    "first determine markers",
    "two extreme parts",
    "histogram of grey values",
]
both_versions = pytest.mark.parametrize("version", ocr_files.WHEELS)


@functools.cache
def attempt(fetch, *arguments):
    try:
        return fetch(*arguments)
    except ocr_files.UnavailableError as error:
        return error


def fetched(fetch, *arguments):
    found = attempt(fetch, *arguments)
    if isinstance(found, Exception):
        pytest.skip(str(found))
    return found


def model(version, kind):
    fetched(ocr_files.folder, version)
    return ocr_files.model(version, kind)


def pieces_of_the_page(batch, height, width):
    """Real text, since the detector finds nothing in noise, and then any zeros would match."""
    pixels = np.asarray(Image.open(fetched(ocr_files.page)).resize((768, 382)), np.float32)
    pieces = [pixels[20 + 70 * i :][:height, 10 : 10 + width] / 127.5 - 1 for i in range(batch)]
    return np.stack(pieces)[:, None].repeat(3, axis=1)


@both_versions
@pytest.mark.parametrize("kind", SHAPES)
def test_models_match_onnx_runtime(version, kind):
    path = model(version, kind)
    peer = peer_session(path)
    cases = [{"x": pieces_of_the_page(*shape)} for shape in SHAPES[kind]]
    expected = [peer.run(None, feeds)[0] for feeds in cases]
    assert expected[0].max() > 0.5
    for isa in tenon.isas():
        session = tenon.Session(path, threads=2, isa=isa)
        for feeds, wanted in zip(cases, expected):
            (found,) = session.run(feeds).values()
            np.testing.assert_allclose(found, wanted, atol=3e-4, err_msg=isa)


@both_versions
def test_the_detector_needs_few_steps_and_little_memory(version):
    session = tenon.Session(model(version, "det"), threads=1)
    steps = session.profile({"x": np.zeros((1, 3, 640, 640), np.float32)})
    assert not {"Copy", "BatchNormalization", "Div", "Erf", "Clip"} & {s.op_type for s in steps}
    assert session.memory_plan().peak_bytes < 36 << 20


def test_the_alphabet_is_in_the_metadata():
    path = model("v6", "rec")
    expected = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    assert tenon.Graph.load_onnx(path).metadata == expected
    assert "character" in expected


@both_versions
def test_the_example_reads_a_page(version):
    command = [sys.executable, ocr.__file__, fetched(ocr_files.folder, version)]
    environment = {**os.environ, "PYTHONPATH": str(Path(tenon.__file__).parents[1])}
    text = subprocess.check_output([*command, fetched(ocr_files.page)], env=environment, text=True)
    # The v4 recogniser drops some spaces.
    places = [text.replace(" ", "").find(phrase.replace(" ", "")) for phrase in PHRASES]
    assert places == sorted(places) and places[0] >= 0, text


@pytest.mark.parametrize("degrees", [8, 180])
def test_the_example_reads_a_page_that_is_turned(degrees):
    page = Image.open(fetched(ocr_files.page))
    page = page.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=200)
    lines = ocr.Reader(fetched(ocr_files.folder, "v6")).read(page)
    assert any(PHRASES[0] in line.text for line in lines), lines


def test_regions_join_runs_that_touch():
    picture = ["#.#..#", "#.#...", ".#..##", "......", "###..#"]
    found = ocr.regions(np.array([[pixel == "#" for pixel in row] for row in picture]))
    assert sorted(sum(end - start for _, start, end in runs) for runs in found) == [1, 1, 2, 3, 5]
