"""ConvTranspose, and convolution in three dimensions, against ONNX Runtime."""

import random

import pytest
from single_nodes import assert_agrees, check, model_of, node, normal

import tenon


@pytest.mark.parametrize("seed", range(60))
def test_random_transposes(seed):
    draw = random.Random(seed)
    axes, groups = draw.choice([1, 2, 2, 2, 3]), draw.choice([1, 1, 2, 5])
    channels, filters = draw.choice([(1, 1), (3, 2), (9, 4), (8, 18)])
    size, strides, dilations = ([draw.randint(1, most) for _ in range(axes)] for most in (4, 3, 2))
    settings = {"group": groups, "strides": strides, "dilations": dilations}
    settings["output_padding"] = [draw.randrange(stride) for stride in strides]
    if draw.random() < 0.3:
        settings["auto_pad"] = draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    else:
        settings["pads"] = [draw.randint(0, taps // 2) for taps in size * 2]
    x = normal(draw.randint(1, 2), channels * groups, *(draw.randint(2, 5) for _ in range(axes)))
    inputs = [x, normal(channels * groups, filters, *size), normal(filters * groups)]
    inputs = inputs[: draw.randint(2, 3)]
    check("ConvTranspose", inputs, constant=seed % 4 > 0, channels_last=seed % 2, **settings)


@pytest.mark.parametrize("output_shape", [(9, 10), (10, 12), (11, 9)])
def test_output_shape_sets_the_padding(output_shape):
    inputs = [normal(1, 3, 5, 5), normal(3, 2, 3, 4)]
    check("ConvTranspose", inputs, strides=[2, 2], output_shape=output_shape)


@pytest.mark.parametrize(
    ("filters", "size"), [(1, (2, 2)), (24, (2, 2)), (7, (3, 4)), (70, (1, 2))]
)
@pytest.mark.parametrize("activation", ["Relu", "Sigmoid"])
def test_separate_blocks_are_one_product(filters, size, activation):
    feeds = {"x": normal(2, 12, 9, 13)}
    nodes = [
        node("ConvTranspose", ["x", "w", "b"], ["sums"], strides=size),
        node(activation, ["sums"], ["first"]),
        node("ConvTranspose", ["x", "w"], ["second"], strides=size),
        node("Concat", ["first", "second"], ["y"], axis=1),
    ]
    model = model_of(nodes, feeds, {"w": normal(12, filters, *size), "b": normal(filters)})
    steps = {(step.op_type, step.kernel) for step in assert_agrees(model, feeds).profile(feeds)}
    assert (f"ConvTranspose+{activation}", "transposed_blocks") in steps


@pytest.mark.parametrize("channels_last", [False, True])
def test_three_dimensions(channels_last):
    inputs = [normal(2, 4, 5, 6, 7), normal(6, 2, 2, 3, 2), normal(6)]
    settings = {"strides": [1, 2, 3], "dilations": [2, 1, 1], "pads": [1, 0, 1, 0, 2, 1]}
    check("Conv", inputs, channels_last=channels_last, group=2, **settings)


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((2, 2, 3, 3), {}, "take 2 channels"),
        ((3, 2, 3, 3), {"group": 2}, "do not divide"),
        ((3, 2, 3), {}, "expected 3 axes"),
        ((3, 2, 3, 3), {"pads": [9, 0, 0, 0]}, "leaves none"),
        ((3, 2, 3, 3), {"output_padding": [1]}, "expected 2 values"),
        ((3, 2, 3, 3), {"strides": [2**31 - 1, 1]}, "cannot be enlarged"),
    ],
)
def test_bad_settings_are_named(shape, settings, message):
    feeds = {"x": normal(1, 3, 4, 4)}
    nodes = [node("ConvTranspose", ["x", "w"], ["y"], **settings)]
    with pytest.raises(tenon.Error, match=message):
        tenon.Session(model_of(nodes, feeds, {"w": normal(*shape)})).run(feeds)
