"""The normalisations against ONNX Runtime, in the layouts that networks give them."""

import numpy as np
import pytest
from model_builder import Builder

import tenon


def image(b, shape, channels_last):
    if not channels_last:
        return b.input(shape)
    order = [0, len(shape) - 1, *range(1, len(shape) - 1)]
    return b.Transpose(b.input((shape[0], *shape[2:], shape[1])), perm=order)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("shape", [(2, 6, 5), (1, 36, 3, 7), (2, 3, 110, 90), (1, 6, 2, 3, 4)])
def test_images_match(shape, channels_last):
    b = Builder()
    x, scale, bias = image(b, shape, channels_last), b.normal(shape[1]), b.normal(shape[1])
    steps = b.check(
        b.InstanceNormalization(x, scale, bias),
        b.GroupNormalization(x, scale, bias, num_groups=3, epsilon=0.1),
    )
    assert steps.count("Copy") == 2 * channels_last  # Only those for the graph's outputs.


def test_early_group_normalization_has_parameters_for_each_group():
    b = Builder(opset=18)
    b.check(b.GroupNormalization(b.input((2, 6, 3, 3)), b.normal(2), b.normal(2), num_groups=2))


def test_a_large_mean_does_not_spoil_the_variance():
    b = Builder()
    x = b.normal(1, 2, 200, 200) + 1000
    [y] = b.run(b.InstanceNormalization(b.input(x), np.ones(2, "f"), np.zeros(2, "f")))
    np.testing.assert_allclose(y.std(axis=(2, 3)), 1, rtol=1e-4)


@pytest.mark.parametrize("channels_last", [False, True])
def test_rows_match(channels_last):
    b = Builder(opset=23)
    x = image(b, (2, 19, 3, 17), channels_last)
    b.check(
        *b.LayerNormalization(x, b.normal(3, 17), b.normal(3, 17), axis=2, outputs=3),
        b.LayerNormalization(x, b.normal(2, 1, 1, 17), b.normal(2, 1, 1, 17)),
        b.RMSNormalization(x, b.normal(17), epsilon=0.1),
        b.RMSNormalization(x, b.normal(19, 3, 17), axis=1),
        b.LpNormalization(x, axis=1, p=1),
        b.LpNormalization(x, axis=2),
        b.MeanVarianceNormalization(x),
        b.MeanVarianceNormalization(x, axes=[1, 3]),
    )


def test_float64_keeps_its_precision():
    b = Builder(opset=23)
    values, scale = b.random.standard_normal((3, 7)), b.random.standard_normal(7)
    x, centred = b.input(values), values - values.mean(1, keepdims=True)
    outputs = [
        b.Softmax(x, axis=0),
        b.LayerNormalization(x, scale, scale, epsilon=0.5),
        b.LpNormalization(x, p=1),
    ]
    expected = [
        np.exp(values) / np.exp(values).sum(0),
        centred / np.sqrt(values.var(1, keepdims=True) + 0.5) * scale + scale,
        values / abs(values).sum(1, keepdims=True),
    ]
    np.testing.assert_allclose(b.run(*outputs), expected, rtol=1e-13)


def test_a_row_of_zeros_has_no_direction():
    b = Builder()
    b.check(b.LpNormalization(b.input(np.float32([[0, 0], [3, 4]]))))


def test_softmax_keeps_nan_to_its_row():
    b = Builder()
    x = b.normal(3, 21)
    x[0, 20], x[1, :] = np.nan, -np.inf
    [y] = b.run(b.Softmax(b.input(x)))
    assert np.isnan(y[:2]).all() and y[2].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "op_type, parameters, attributes, message",
    [
        ("GroupNormalization", [6, 6], {"num_groups": 4}, "6 channels do not divide into 4"),
        ("GroupNormalization", [6, 6], {"num_groups": 0}, "num_groups is 0"),
        ("GroupNormalization", [2, 2], {"num_groups": 2}, "the scale has shape"),
        ("InstanceNormalization", [6, 5], {}, "the bias has shape"),
        ("LayerNormalization", [4], {}, "does not broadcast"),
        ("LpNormalization", [], {"p": 3}, "p is 3"),
        ("MeanVarianceNormalization", [], {}, "axis 3 is out of range"),
    ],
)
def test_bad_normalizations_are_refused(op_type, parameters, attributes, message):
    b = Builder()
    y = getattr(b, op_type)(b.input((2, 6, 3)), *map(b.normal, parameters), **attributes)
    with pytest.raises(tenon.InvalidArgumentError, match=message):
        b.run(y)
