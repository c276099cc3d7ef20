"""Kernels that read and write where their neighbours need them to, so that nothing is copied."""

import numpy as np
import pytest
from model_builder import Builder, convolved

PADDED = {"pads": [1] * 4}


@pytest.mark.parametrize("seed", range(40))
def test_a_first_layer_reads_planes_of_any_width(seed):
    b = Builder(seed=seed)
    channels, filters = b.random.integers(1, 8), b.random.choice([1, 8, 13, 24, 32, 40, 64, 70])
    size, stride = b.random.integers(1, 8), [1, 2, 4][seed % 3]
    width = size + stride * b.random.choice([13, 14, 29, 255, 256, 600])
    window = dict(strides=[b.random.integers(1, 4), stride], pads=b.random.integers(0, 9, 4))
    x = b.input((b.random.integers(1, 3), channels, 3 * size, width))
    y = convolved(b, x, channels, filters, size, dilations=[1 + seed % 2, 1], **window)
    b.check([b.Relu, b.HardSwish, b.Identity, b.Neg][seed % 4](y))


@pytest.mark.parametrize("groups", [2, 7, 18])
@pytest.mark.parametrize("size", [1, 3])
def test_groups_that_share_their_addresses_keep_their_own_channels(groups, size):
    b, channels = Builder(), 16 * groups
    x = b.Relu(b.input((2, channels, 11, 9)))
    y = convolved(b, x, channels, 12 * groups, size, groups, strides=[2, 1], pads=[3, 1, 0, 2])
    b.check(b.Sigmoid(y))


@pytest.mark.parametrize("channels", [8, 20])
def test_parts_that_other_layers_read_are_written_in_their_concatenation(channels):
    b = Builder()
    parts = [b.Relu(convolved(b, b.input((2, 3, 19, 17)), 3, channels))]
    parts.append(convolved(b, parts[-1], channels, channels, 3, channels, **PADDED))
    parts.append(convolved(b, parts[-1], channels, channels, 3, **PADDED))
    parts.append(b.MaxPool(parts[0], kernel_shape=[3, 3], **PADDED))
    assert "Concat" not in b.check(convolved(b, b.Concat(*parts, axis=1), 4 * channels, 5))


@pytest.mark.parametrize("use", ["view", "addend", "twice", "later"])
def test_a_part_with_any_other_use_is_copied(use):
    b = Builder()
    first = convolved(b, b.input((1, 3, 9, 7)), 3, 8)
    read = b.Slice(first, [0], [4], [1]) if use == "view" else first
    second = convolved(b, read, 4 if use == "view" else 8, 8, 3, **PADDED)
    second = b.Add(second, first) if use == "addend" else second
    joined = b.Concat(first, second, *[first] * (use == "twice"), axis=1)
    outputs = [joined, first] if use == "later" else [joined]
    assert "Concat" in b.check(*outputs)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(("scale", "copies"), [(4, 0), (0.5, 1)])
def test_an_enlarged_output_is_written_as_it_is_returned(mode, scale, copies):
    b = Builder()
    y = convolved(b, b.input((2, 3, 10, 12)), 3, 21)
    steps = b.check(b.Resize(y, None, np.float32([1, 1, scale, scale]), mode=mode))
    assert steps.count("Copy") == copies
