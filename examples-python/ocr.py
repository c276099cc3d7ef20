"""Reads the text in an image with PP-OCR's ONNX models: python ocr.py MODEL_FOLDER IMAGE

The folder holds a detector, a recogniser and perhaps a direction classifier, whose file names
contain "det", "rec" and "cls". This needs numpy and Pillow.
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import tenon

Floats = NDArray[np.floating]

# The detector sees the image at a size between these, in multiples of its coarsest stride.
SHORTEST_SIDE, LONGEST_SIDE, STRIDE = 736, 2016, 32
PIXEL_THRESHOLD, BOX_THRESHOLD, TEXT_THRESHOLD = 0.3, 0.5, 0.5
# The detector marks only the core of a line. This says how much wider the line is.
GROWTH = 1.6
LINE_HEIGHT, CLASSIFIER_WIDTH, LEAST_LINE_WIDTH = 48, 192, 320


class Line(NamedTuple):
    text: str
    confidence: float
    corners: Floats
    """Four points (x, y), clockwise from the top left."""


class Reader:
    """The three networks. Any number of threads may read with it at once."""

    def __init__(self, folder: Path, threads: int | None = None) -> None:
        context = tenon.Context(threads=threads)
        recogniser = tenon.Graph.load_onnx(find_model(folder, "rec"))
        if "character" not in recogniser.metadata:
            raise ValueError('the recogniser has no alphabet in its metadata key "character"')
        # CTC's blank comes first, and the space last.
        self.alphabet = ["", *recogniser.metadata["character"].rstrip("\n").split("\n"), " "]
        self.recogniser = tenon.Session(recogniser, context=context)
        self.detector = tenon.Session(find_model(folder, "det"), context=context)
        self.classifier = None
        if any(folder.glob("*cls*.onnx")):
            self.classifier = tenon.Session(find_model(folder, "cls"), context=context)

    def read(self, image: Image.Image) -> list[Line]:
        """The lines of text, from the top down."""
        image, lines = image.convert("RGB"), []
        for corners in sorted(self.detect(image), key=lambda corners: corners[:, 1].mean()):
            readings = map(self.recognise, self.orientations(cut_out(image, corners)))
            text, confidence = max(readings, key=lambda reading: reading[1])
            if confidence >= TEXT_THRESHOLD:
                lines.append(Line(text, confidence, corners))
        return lines

    def detect(self, image: Image.Image) -> Iterator[Floats]:
        scale = min(max(1, SHORTEST_SIDE / min(image.size)), LONGEST_SIDE / max(image.size))
        width, height = (max(1, round(side * scale / STRIDE)) * STRIDE for side in image.size)
        scores = run(self.detector, image, (width, height), width)[0]
        for runs in regions(scores > PIXEL_THRESHOLD):
            score = np.concatenate([scores[y, start:end] for y, start, end in runs]).mean()
            if score >= BOX_THRESHOLD and len(runs) >= 3:
                yield enclose(runs) * [image.width / width, image.height / height]

    def orientations(self, line: Image.Image) -> Iterator[Image.Image]:
        """The classifier errs on long lines, so one that it would turn is read both ways."""
        yield line
        size = (min(line_width(line), CLASSIFIER_WIDTH), LINE_HEIGHT)
        if self.classifier and run(self.classifier, line, size, CLASSIFIER_WIDTH)[1] > 0.5:
            yield line.rotate(180)

    def recognise(self, line: Image.Image) -> tuple[str, float]:
        width = line_width(line)
        # Widths are rounded up, so that a few of the session's plans serve all lines.
        padded = max(LEAST_LINE_WIDTH, math.ceil(width / STRIDE) * STRIDE)
        scores = run(self.recogniser, line, (width, LINE_HEIGHT), padded)
        # Greedy CTC decoding: the best symbol of each step, without repeats and blanks.
        best = scores.argmax(axis=1)
        kept = (best != 0) & (np.diff(best, prepend=0) != 0)
        confidence = float(scores.max(axis=1)[kept].mean()) if kept.any() else 0.0
        return "".join(self.alphabet[symbol] for symbol in best[kept]), confidence


def find_model(folder: Path, kind: str) -> Path:
    found = sorted(folder.glob(f"*{kind}*.onnx"))
    if len(found) != 1:
        raise ValueError(f"{folder} has {len(found)} files named *{kind}*.onnx; expected 1")
    return found[0]


def run(session: tenon.Session, image: Image.Image, size: tuple[int, int], width: int) -> Floats:
    """A network's result for the image at `size`, as BGR from -1 to 1, padded to `width`."""
    pixels = np.asarray(image.resize(size, Image.Resampling.BILINEAR), np.float32)
    batch = np.zeros((1, 3, size[1], width), np.float32)
    batch[0, :, :, : size[0]] = pixels.transpose(2, 0, 1)[::-1] / 127.5 - 1
    (output,) = session.run({session.inputs[0].name: batch}).values()
    return np.asarray(output[0])


def line_width(line: Image.Image) -> int:
    return math.ceil(line.width * LINE_HEIGHT / line.height)


def regions(mask: NDArray[np.bool_]) -> list[list[tuple[int, int, int]]]:
    """The connected parts of a mask, each as runs of pixels (y, start, end)."""
    rows, edges = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    runs = list(zip(rows[::2].tolist(), edges[::2].tolist(), edges[1::2].tolist()))
    parents = list(range(len(runs)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first = 0
    for index, (y, start, end) in enumerate(runs):
        # Runs are in reading order, so those that touch this one from above are neighbours.
        while (runs[first][0], runs[first][2]) < (y - 1, start):
            first += 1
        above = first
        while runs[above][:2] <= (y - 1, end):
            parents[root(above)] = root(index)
            above += 1
    parts: dict[int, list[tuple[int, int, int]]] = {}
    for index, found in enumerate(runs):
        parts.setdefault(root(index), []).append(found)
    return list(parts.values())


def enclose(runs: list[tuple[int, int, int]]) -> Floats:
    """The corners of the smallest rectangle around a region, grown to the size of its text."""
    points = np.array([(x, y + 0.5) for y, start, end in runs for x in (start, end)])
    angles = np.radians(np.arange(-45, 45, 0.25))
    cosines, sines = np.cos(angles), np.sin(angles)
    turns = np.array([[cosines, -sines], [sines, cosines]]).transpose(2, 0, 1)
    turned = points @ turns
    lows, highs = turned.min(axis=1), turned.max(axis=1)
    best = (highs - lows).prod(axis=1).argmin()
    size = highs[best] - lows[best]
    margin = GROWTH * size.prod() / (2 * size.sum())
    (left, top), (right, bottom) = lows[best] - margin, highs[best] + margin
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    return np.asarray(corners @ turns[best].T)


def cut_out(image: Image.Image, corners: Floats) -> Image.Image:
    """The part of the image within the corners, turned so that its text runs across."""
    width, height = (max(1, round(math.dist(corners[0], corners[other]))) for other in (1, 3))
    inside = corners.clip(0, image.size)[[0, 3, 2, 1]].flatten().tolist()
    line = image.transform((width, height), Image.Transform.QUAD, inside, Image.Resampling.BICUBIC)
    return line.rotate(90, expand=True) if height >= 1.5 * width else line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder of ONNX models")
    parser.add_argument("image", type=Path)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    try:
        reader = Reader(options.models, options.threads)
        with Image.open(options.image) as image:
            lines = reader.read(ImageOps.exif_transpose(image))
    except (OSError, ValueError, tenon.Error) as error:
        raise SystemExit(f"ocr.py: {error}") from None
    for line in lines:
        print(f"{line.confidence:.2f}  {line.text}")


if __name__ == "__main__":
    main()
