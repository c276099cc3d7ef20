"""Strides, padding, dilation and batches too large for any memory in proportion to them."""

import itertools

import numpy as np
import pytest
from model_builder import Builder

import tenon

LIMIT = 2**31 - 1
# The size, stride, dilation and padding of a window along one axis of 5 pixels.
WINDOWS = {
    "plain": (3, 1, 1, (1, 1)),
    "many outputs": (2, 40, 1, (161, 160)),
    "one output": (3, LIMIT, 1, (1, 1)),
    "outputs far apart": (3, LIMIT - 1, 1, (LIMIT, LIMIT)),
    "taps far apart": (3, 1, LIMIT, (LIMIT, LIMIT)),
    "both far apart": (2, LIMIT - 2, LIMIT, (LIMIT, LIMIT)),
}
AXES = [("plain", name) for name in WINDOWS] + [(name, name) for name in list(WINDOWS)[1:]]


def taps_inside(window, length):
    """The count of outputs, and each output, tap and position that is not in the padding."""
    size, stride, dilation, (before, after) = window
    outputs = (length + before + after - (size - 1) * dilation - 1) // stride + 1
    pairs = itertools.product(range(outputs), range(size))
    reads = [(output, tap, output * stride + tap * dilation - before) for output, tap in pairs]
    return outputs, [read for read in reads if 0 <= read[2] < length]


def convolved(x, w, windows):
    (height, rows), (width, columns) = map(taps_inside, windows, x.shape[2:])
    groups = x.shape[1] // w.shape[1]
    x, w = x.reshape(len(x), groups, -1, *x.shape[2:]), w.reshape(groups, -1, *w.shape[1:])
    y = np.zeros((len(x), *w.shape[:2], height, width))
    for (p, r, top), (q, s, left) in itertools.product(rows, columns):
        y[..., p, q] += np.einsum("ngc,gkc->ngk", x[..., top, left], w[..., r, s])
    return y.reshape(len(x), -1, height, width)


@pytest.mark.parametrize("down, across", AXES)
@pytest.mark.parametrize("channels, groups", [(3, 1), (3, 3), (16, 4), (24, 24)])
@pytest.mark.parametrize("quantized", [False, True])
def test_a_convolution_takes_no_memory_for_what_it_skips(quantized, channels, groups, down, across):
    b, windows = Builder(), [WINDOWS[down], WINDOWS[across]]
    size, strides, dilations, (rows, columns) = zip(*windows)
    pads = [rows[0], columns[0], rows[1], columns[1]]
    settings = dict(group=groups, strides=strides, dilations=dilations, pads=pads)
    x = b.random.integers(0, 256, (2, channels, 5, 5), np.uint8)
    w = b.random.integers(-128, 128, (channels, channels // groups, *size), np.int8)
    expected = convolved(x - 7.0, w, windows)
    if quantized:
        codings = [1.0, np.uint8(7), w, 1.0, np.int8(0), 512.0, np.uint8(128)]
        y = b.QLinearConv(b.input(x), *codings, **settings)
        expected = (np.rint(expected / 512) + 128).clip(0, 255)
    else:
        y = b.Conv(b.input(x - np.float32(7)), w.astype(np.float32), **settings)
    for isa in tenon.isas():
        options = dict(isa=isa, threads=2, winograd_budget_bytes=0, workspace_limit_bytes=1 << 20)
        found = tenon.Session(b.model(y), **options).run(b.feeds)[y]
        np.testing.assert_array_equal(found, expected, isa)


def test_wrap_around_leaves_a_huge_batch_whole():
    b = Builder()
    y = b.input((1, 8, 2, 2))
    for _ in range(4):
        y = b.Conv(y, b.normal(8, 8, 1, 1))
    peaks = [
        tenon.Scheduler(b.model(y), wrap_around=wraps).plan({"x0": (1 << 30, 8, 2, 2)}).peak_bytes
        for wraps in (False, True)
    ]
    assert peaks[0] == peaks[1]
