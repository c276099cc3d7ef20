"""Layers that run together band by band give the very bits that they do one after another."""

import numpy as np
import pytest
from model_builder import Builder, assert_close, convolved, runtime_outputs

import tenon

APART = {"disabled_passes": ["chain_layers"]}


def random_window(random):
    size, dilation = random.choice([1, 2, 3, 3, 5]), random.choice([1, 1, 2])
    pads = random.integers(0, size // 2 + 1, 4)
    strides = [random.choice([1, 1, 2, 3]), random.choice([1, 1, 2])]
    return size, dict(pads=pads, strides=strides, dilations=[dilation, 1])


def random_layer(b, x, channels):
    """Keeps the count of channels."""
    (size, window), kind = random_window(b.random), b.random.integers(6)
    if kind < 2:
        window |= dict(kernel_shape=[size, size], ceil_mode=b.random.integers(2))
        counts_padding = b.random.integers(2)
        return (
            b.AveragePool(x, **window, count_include_pad=counts_padding)
            if kind
            else b.MaxPool(x, **window)
        )
    if kind == 2:
        return convolved(b, x, channels, channels)
    return convolved(b, x, channels, channels, size, channels // (2 if kind == 3 else 1), **window)


def inverted_residual(b, x, channels=8, wide=96):
    y = b.Relu(convolved(b, x, channels, wide))
    y = b.HardSwish(convolved(b, y, wide, wide, 3, wide, pads=[1] * 4))
    return b.Add(convolved(b, y, wide, channels), x)


def chains_of(b, *outputs, **options):
    """Checks the outputs, and gives the layers in each chain."""
    model = b.model(*outputs)
    session = tenon.Session(model, **options)
    found, apart = session.run(b.feeds), tenon.Session(model, **options, **APART)
    for name, expected in apart.run(b.feeds).items():
        np.testing.assert_array_equal(found[name], expected, name)
    assert_close(found, runtime_outputs(model, b.feeds))
    steps = session.profile(b.feeds)
    assert sum(step.flops for step in steps) == sum(step.flops for step in apart.profile(b.feeds))
    return [step.op_type for step in steps if step.kernel == "chain"]


@pytest.mark.parametrize("seed", range(36))
def test_random_layers(seed):
    b = Builder(seed=seed)
    batch, height, width = [(1, 401, 67), (3, 127, 71), (41, 29, 23)][seed % 3]
    channels = b.random.choice([3, 8])
    y = b.Relu(convolved(b, b.input((batch, channels, height, width)), channels, 32))
    y = random_layer(b, b.Sigmoid(random_layer(b, y, 32)), 32)
    isa = tenon.isas()[seed // 9 % len(tenon.isas())]
    assert chains_of(b, y, threads=1 + seed // 3 % 3, isa=isa, winograd_budget_bytes=0)


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_a_block_adds_its_own_input_and_writes_into_a_concatenation(threads):
    b = Builder()
    x = convolved(b, b.input((1, 3, 300, 100)), 3, 8, 3, strides=[2, 1], pads=[1] * 4)
    y = b.Concat(inverted_residual(b, x), x, axis=1)
    assert chains_of(b, y, threads=threads) == ["Conv+Relu+Conv+HardSwish+Conv+Add"]


def test_a_first_layer_reads_planes_and_a_middle_one_adds_a_broadcast():
    b = Builder()
    y = convolved(b, b.input((2, 3, 201, 150)), 3, 64, 3, strides=[2, 2], pads=[1] * 4)
    y = b.MaxPool(b.Add(y, b.input((2, 64, 1, 1))), kernel_shape=[3, 3], strides=[2, 2])
    assert chains_of(b, y, threads=2) == ["Conv+Add+MaxPool"]


def test_a_chain_takes_less_memory_than_the_images_within_it():
    b = Builder()
    model = b.model(inverted_residual(b, b.input((1, 8, 400, 100))))
    sessions = [tenon.Session(model, threads=2, **options) for options in ({}, APART)]
    for session in sessions:
        session.run(b.feeds)
    plans = [session.memory_plan() for session in sessions]
    chained, apart = (plan.peak_bytes + plan.workspace_bytes for plan in plans)
    assert chained < apart / 4


@pytest.mark.parametrize("options", [{"reuse_memory": False}, {"workspace_proportion": 0.5}])
def test_options_that_need_each_layer_apart_get_that(options):
    b = Builder()
    assert chains_of(b, inverted_residual(b, b.input((1, 8, 100, 100))), **options) == []


def test_small_images_and_those_that_others_read_are_not_chained():
    b = Builder()
    wide = convolved(b, b.input((1, 8, 100, 100)), 8, 96)
    small = inverted_residual(b, b.input((1, 8, 10, 10)))
    assert chains_of(b, small, wide, convolved(b, wide, 96, 8), threads=1) == []


def test_layers_with_much_to_compute_are_not_chained():
    b = Builder()
    wide = convolved(b, b.input((1, 64, 100, 100)), 64, 96)
    assert chains_of(b, convolved(b, wide, 96, 64), threads=1) == []


def test_tiny_images_are_not_chained():
    b = Builder()
    wide = convolved(b, b.input((20_000, 8, 1, 1)), 8, 32)
    assert chains_of(b, convolved(b, wide, 32, 8), threads=1) == []


def test_layers_are_not_chained_if_that_would_take_more_memory():
    b = Builder()
    narrow = convolved(b, b.input((1, 32, 200, 200)), 32, 8)
    assert chains_of(b, convolved(b, narrow, 8, 32), threads=1) == []


def test_a_long_run_of_layers_is_cut_into_several_chains():
    b = Builder()
    y = b.input((300, 16, 8, 8))
    for _ in range(40):
        y = b.MaxPool(y, kernel_shape=[2, 2], pads=[1, 1, 0, 0])
    assert [chain.count("MaxPool") for chain in chains_of(b, y, threads=1)] == [16, 16, 8]
