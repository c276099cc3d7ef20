"""Quantised patterns give numpy's exact bytes on every kernel, and take the steps that they should.

Scales are powers of two or have short mantissas, so that float32 is exact too, ties included.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from model_builder import Builder

import tenon

BYTES = [np.uint8, np.int8]


class Real(NamedTuple):
    """A value of the model, and what it is in float64."""

    name: str
    values: np.ndarray


class Network(Builder):
    def integers(self, shape, dtype):
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)

    def dequantized(self, name, integers, scale, zero, axis=0):
        along = [-1 if index == axis and np.ndim(scale) else 1 for index in range(integers.ndim)]
        values = (integers - np.reshape(zero, along).astype(float)) * np.reshape(scale, along)
        return Real(self.DequantizeLinear(name, np.float32(scale), zero, axis=axis), values)

    def coded(self, *shape, dtype=np.uint8, scale=1 / 32):
        integers = self.integers(shape, dtype)
        return self.dequantized(self.input(integers), integers, scale, self.integers((), dtype))

    def weights(self, *shape, axis=0, dtype=np.int8, symmetric=True):
        """With a scale for each index along the axis, or with no axis, one scale."""
        each = () if axis is None else shape[axis]
        scale = 2.0 ** self.random.integers(-8, -6, each)
        zero = np.zeros(each, dtype) if symmetric else self.integers(each, dtype)
        integers = self.integers(shape, dtype)
        return self.dequantized(integers, integers, scale, zero, axis or 0)

    def bias(self, count):
        integers = self.random.integers(-2000, 2000, count, np.int32)
        return self.dequantized(integers, integers, 2.0**-11, np.int32(0))

    def quantized(self, real, dtype=np.uint8, scale=None):
        """The integers, of which some saturate, and then their floats."""
        scale = scale or 2.0 ** np.ceil(np.log2(np.abs(real.values).max() / 256))
        zero = dtype(np.iinfo(dtype).min + self.random.integers(100, 156))
        integers = np.rint(real.values / scale) + zero
        integers = integers.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        name = self.QuantizeLinear(real.name, np.float32(scale), zero)
        return Real(name, integers), self.dequantized(name, integers, scale, zero)

    def conv(self, x, w, bias=None, **attributes):
        inputs = [x.name, w.name, *([bias.name] if bias else [])]
        values = convolved(x.values, w.values, **attributes)
        values += bias.values.reshape(-1, *[1] * (values.ndim - 2)) if bias else 0
        return Real(self.Conv(*inputs, **attributes), values)

    def steps(self, *outputs, **options):
        """Checks the outputs, and gives the steps between the edges, each with its kernel."""
        model = self.model(*(output.name for output in outputs))
        kernels = [(isa, "0") for isa in tenon.isas()] + [(tenon.isas()[-1], "1")]
        for (isa, amx), threads in itertools.product(kernels, [1, 3]):
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("TENON_AMX", amx)
                session = tenon.Session(model, isa=isa, threads=threads, **options)
            for found, output in zip(session.run(self.feeds).values(), outputs, strict=True):
                np.testing.assert_array_equal(found, output.values, f"{isa} {amx} {threads}")
            assert amx == "1" or "product_amx" not in [
                s.kernel for s in session.profile(self.feeds)
            ]
        return [step.op_type for step in session.profile(self.feeds) if step.op_type != "Copy"]


def windows(x, size, fill, strides=None, pads=None, dilations=None):
    """An array of [N, C, *output, *size]."""
    axes = len(size)
    strides, dilations, pads = (
        strides or [1] * axes,
        dilations or [1] * axes,
        pads or [0] * 2 * axes,
    )
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:axes], pads[axes:])], constant_values=fill)
    extent = [(taps - 1) * step + 1 for taps, step in zip(size, dilations)]
    view = np.lib.stride_tricks.sliding_window_view(x, extent, range(2, x.ndim))
    return view[(..., *(slice(None, None, step) for step in [*strides, *dilations]))]


def convolved(x, w, group=1, **window):
    view = windows(x, w.shape[2:], 0, **window)
    output, taps = view.shape[2 : x.ndim], np.prod(w.shape[2:])
    view = view.reshape(len(x), group, w.shape[1], -1, taps)
    sums = np.einsum("ngcpt,gkct->ngkp", view, w.reshape(group, -1, w.shape[1], taps))
    return sums.reshape(len(x), len(w), *output)


PADDED = {"pads": [1, 1, 1, 1]}
CONVOLUTIONS = {
    "pointwise": ((1, 64, 9, 8), (80, 64, 1, 1), {}),
    "pointwise, odd": ((2, 23, 7, 5), (37, 23, 1, 1), {}),
    "pointwise, short": ((1, 24, 20, 20), (24, 24, 1, 1), {}),
    "one vector": ((1, 8, 7, 9), (16, 8, 1, 1), {}),
    "two vectors": ((1, 8, 7, 9), (32, 8, 1, 1), {}),
    "pointwise, strided": ((1, 16, 7, 7), (16, 16, 1, 1), {"strides": [2, 2]}),
    "one pixel": ((1, 300, 1, 1), (5, 300, 1, 1), {}),
    "3x3": ((2, 20, 6, 9), (33, 20, 3, 3), PADDED),
    "deep": ((1, 100, 4, 4), (130, 100, 3, 3), PADDED),
    "stem": ((1, 3, 21, 19), (8, 3, 7, 7), {"pads": [3, 3, 3, 3], "strides": [2, 2]}),
    "dilated": ((1, 5, 9, 9), (1, 5, 2, 3), {"pads": [5, 0, 1, 6], "dilations": [3, 2]}),
    "narrow": ((1, 4, 3, 1), (6, 4, 3, 3), PADDED),
    "narrow groups": ((1, 24, 5, 5), (36, 4, 3, 3), {"group": 6, **PADDED}),
    "wide groups": ((1, 24, 6, 7), (70, 12, 1, 1), {"group": 2}),
    "multiplier": ((1, 7, 5, 5), (14, 1, 3, 3), {"group": 7}),
    "depthwise": ((2, 40, 6, 7), (40, 1, 3, 3), {"group": 40, **PADDED}),
    "depthwise, two vectors": ((1, 32, 3, 71), (32, 1, 3, 3), {"group": 32, **PADDED}),
    "depthwise, strided": ((1, 600, 4, 21), (600, 1, 3, 3), {"group": 600, "strides": [2, 2]}),
    "depthwise, 5x5": ((1, 19, 7, 7), (19, 1, 5, 5), {"group": 19, "pads": [2, 3, 4, 1]}),
    "depthwise, dilated": ((1, 3, 9, 3), (3, 1, 4, 2), {"group": 3, "dilations": [2, 2]}),
    "one axis": ((2, 6, 30), (9, 6, 5), {"pads": [2, 1], "strides": [3]}),
    "one axis, depthwise": ((2, 6, 30), (6, 1, 5), {"group": 6, "pads": [2, 2]}),
}


@pytest.mark.parametrize("symmetric", [True, False], ids=["symmetric", "nine bits"])
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolutions_are_exact(case, symmetric):
    (x, w, attributes), n = CONVOLUTIONS[case], Network()
    weights = n.weights(*w, dtype=np.int8 if symmetric else np.uint8, symmetric=symmetric)
    y, _ = n.quantized(n.conv(n.coded(*x), weights, n.bias(w[0]), **attributes))
    assert n.steps(y) == ["QuantizedConv"]


@pytest.mark.parametrize("large", [0, 0.01, 0.05, 0.5])
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_bytes_that_are_mostly_small_are_summed_exactly(case, large):
    """AVX2 sums fours of such bytes in 16 bits, and takes the large ones out, if they are few."""
    (shape, filters, attributes), n = CONVOLUTIONS[case], Network()
    x = n.random.choice(np.uint8([0, 3, 64, 64, 64]), shape)
    is_large = n.random.random(shape) < large
    x[is_large] = n.random.choice(np.uint8([65, 129, 200, 255]), is_large.sum())
    w = n.random.choice(np.int8([-128, -128, 127, 127, 5]), filters)
    x, w = n.dequantized(n.input(x), x, 1.0, np.uint8(2)), n.dequantized(w, w, 1.0, np.int8(0))
    assert n.steps(n.conv(x, w, **attributes)) == ["QuantizedConv"]


def test_the_greatest_products_do_not_saturate():
    n, x = Network(), np.full((1, 64, 3, 3), 255, np.uint8)
    w = np.repeat(np.int8([127, -128]), 64 * 9).reshape(2, 64, 3, 3)
    x, w = n.dequantized(n.input(x), x, 1.0, np.uint8(0)), n.dequantized(w, w, 1.0, np.int8(0))
    assert n.steps(n.conv(x, w)) == ["QuantizedConv"]


def test_sums_that_could_overflow_are_left_to_floats():
    n, x, w = Network(), np.full((1, 1 << 17), 128, np.uint8), np.full((1 << 17, 1), -128, np.int8)
    x, w = n.dequantized(n.input(x), x, 1.0, np.uint8(0)), n.dequantized(w, w, 1.0, np.int8(0))
    assert n.steps(Real(n.MatMul(x.name, w.name), x.values @ w.values))[-1] == "MatMul"


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize("channels", [16, 70])
def test_a_residual_block_stays_in_bytes(dtype, depthwise, channels):
    n, group = Network(), channels if depthwise else 1
    floats = Real(n.input((2, channels, 5, 7)), n.feeds["x0"].astype(float))
    _, x = n.quantized(floats, dtype)
    y = n.conv(x, n.weights(channels, channels, 1, 1, axis=None), n.bias(channels))
    _, y = n.quantized(Real(n.Clip(y.name, -1.0, 2.0), y.values.clip(-1, 2)), dtype, 1 / 16)
    _, y = n.quantized(
        n.conv(y, n.weights(channels, channels // group, 3, 3), group=group, **PADDED), dtype
    )
    total = Real(n.Relu(n.Add(x.name, y.name)), np.maximum(x.values + y.values, 0))
    _, z = n.quantized(total, dtype)
    inner = ["QuantizedConv", "QuantizedConv+QuantizedAdd"]
    assert n.steps(z) == ["QuantizeLinear/Quantize", *inner, "DequantizeLinear"]
    assert "QuantizedAdd" in n.steps(z, disabled_passes=["fuse_quantized_additions"])
    floats = n.steps(z, disabled_passes=["use_integer_kernels"], winograd_budget_bytes=0)
    assert "QuantizedConv" not in floats


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("shape", [(70,), (1, 70), (2, 19, 70)])
def test_matrix_products(shape, dtype):
    n = Network()
    x, w = n.coded(*shape, dtype=dtype), n.weights(70, 21, axis=1)
    y, _ = n.quantized(Real(n.MatMul(x.name, w.name), x.values @ w.values), dtype)
    edges = ["Lookup"] * (dtype == np.int8)
    assert n.steps(y) == [*edges, "QuantizedMatMul", *edges]


def test_a_gemm_with_factors_and_a_float_bias_gives_floats():
    n, bias = Network(), np.float32([np.arange(9) / 2**16])
    x, w = n.coded(5, 12), n.weights(9, 12)
    name = n.Gemm(x.name, w.name, bias, transB=1, alpha=0.5, beta=3.0)
    assert n.steps(Real(name, 0.5 * x.values @ w.values.T + 3 * bias)) == ["QuantizedGemm"]


def test_weights_may_be_quantised_and_transposed_in_the_model():
    n = Network()
    x, floats = n.coded(5, 12), n.normal(12, 12)
    _, w = n.quantized(Real(floats, floats.astype(float)), np.int8)
    y = Real(n.MatMul(x.name, n.Transpose(w.name)), x.values @ w.values.T)
    assert n.steps(y) == ["QuantizedMatMul"]


def test_what_matches_no_rule_runs_in_floats():
    n = Network()
    x, volume = n.coded(8, 8), n.coded(1, 2, 3, 3, 3)
    by_row, by_channel, image = (
        n.weights(8, 8, axis=0),
        n.weights(4, 4, 1, 1, axis=1),
        n.coded(1, 4, 2, 2),
    )
    square, addend = n.weights(8, 8, axis=1), np.float32(np.eye(8))
    results = [
        Real(n.MatMul(x.name, by_row.name), x.values @ by_row.values),
        Real(n.MatMul(x.name, x.name), x.values @ x.values),
        Real(n.Gemm(x.name, square.name, transA=1), x.values.T @ square.values),
        Real(n.Gemm(x.name, square.name, addend), x.values @ square.values + addend),
        n.conv(image, by_channel),
        n.conv(volume, n.weights(3, 2, 2, 2, 2)),
    ]
    steps = n.steps(*(n.quantized(result)[0] for result in results))
    assert not [step for step in steps if step.startswith("Quantized")]


def test_floats_that_are_read_twice_are_computed_once():
    n = Network()
    y = n.conv(n.coded(1, 4, 3, 3), n.weights(5, 4, 1, 1))
    assert n.steps(y, n.quantized(y)[0]) == ["QuantizedConv", "QuantizeLinear/Quantize"]


@pytest.mark.parametrize("other", [(2, 21, 3, 5), (2, 21, 1, 1), (5,), (3, 1), ()])
@pytest.mark.parametrize(
    ("op_type", "function"), [("Add", np.add), ("Sub", np.subtract), ("Mul", np.multiply)]
)
def test_arithmetic_broadcasts(op_type, function, other):
    n = Network()
    _, a = n.quantized(n.conv(n.coded(2, 4, 3, 5), n.weights(21, 4, 1, 1)))
    b = n.coded(*other, scale=3 / 128)
    y, _ = n.quantized(Real(getattr(n, op_type)(b.name, a.name), function(b.values, a.values)))
    assert n.steps(y)[-1].endswith(f"Quantized{op_type}")


@pytest.mark.parametrize("dtype", BYTES)
def test_a_chain_of_functions_is_one_table(dtype):
    n = Network()
    _, x = n.quantized(n.conv(n.coded(1, 4, 5, 5), n.weights(7, 4, 1, 1)), dtype)
    gate = Real(n.LeakyRelu(x.name, alpha=0.25), np.where(x.values < 0, x.values / 4, x.values))
    _, gate = n.quantized(gate, dtype)
    y, _ = n.quantized(Real(n.Add(n.Mul(x.name, gate.name), 1.0), x.values * gate.values + 1))
    assert n.steps(y) == ["QuantizedConv", "Lookup"]


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("channels", [3, 21, 70])
def test_pooling_and_moving_keep_to_bytes(dtype, channels):
    n, window = Network(), {"strides": [2, 1], "pads": [1, 0, 1, 1]}
    _, x = n.quantized(n.conv(n.coded(2, 4, 8, 4), n.weights(channels, 4, 1, 1)), dtype)
    most = windows(x.values, (3, 2), -np.inf, **window).max((4, 5))
    x = Real(n.MaxPool(x.name, kernel_shape=[3, 2], **window), most)
    outputs = [Real(n.GlobalAveragePool(x.name), x.values.mean((2, 3), keepdims=True))]
    for counted, fill in enumerate([np.nan, 0]):
        name = n.AveragePool(x.name, kernel_shape=[2, 2], count_include_pad=counted, **window)
        outputs.append(Real(name, np.nanmean(windows(x.values, (2, 2), fill, **window), (4, 5))))
    part = n.Split(n.Transpose(x.name), np.array([1, 3]), outputs=2)[1]
    outputs.append(Real(n.Flatten(part), x.values.T[1:].reshape(3, -1)))
    steps = n.steps(*(n.quantized(output)[0] for output in outputs))
    pools = {"MaxPool", "QuantizedAveragePool", "QuantizedGlobalAveragePool"}
    assert set(steps) == {"QuantizedConv", "Lookup", *pools}


def test_layers_write_into_a_concatenation():
    n = Network()
    x = n.coded(1, 8, 4, 4)
    state = n.random.bit_generator.state
    parts = []
    for filters in (5, 20):
        y = n.conv(x, n.weights(filters, 8, 1, 1))
        # The same draw gives the same zero point.
        n.random.bit_generator.state = state
        parts.append(n.quantized(y, scale=1 / 16)[1])
    n.random.bit_generator.state = state
    joined = Real(
        n.Concat(*(it.name for it in parts), axis=1), np.hstack([it.values for it in parts])
    )
    assert n.steps(n.quantized(joined, scale=1 / 16)[0]) == ["QuantizedConv"] * 2
    both = Real(n.Concat(x.name, parts[0].name, axis=1), np.hstack([x.values, parts[0].values]))
    assert "DequantizeLinear" not in n.steps(n.quantized(both, scale=1 / 8)[0])


def test_quantising_rounds_ties_to_even_and_saturates():
    values = np.float32([*np.arange(-300, 300) / 2, 1e30, -1e30, np.inf, -np.inf, np.nan])
    n, expected = Network(), np.nan_to_num(np.rint(values) + 101).clip(0, 255)
    assert n.steps(Real(n.QuantizeLinear(n.input(values), 1.0, np.uint8(101)), expected))


@pytest.mark.parametrize("dtype", BYTES)
def test_dynamic_quantisation_uses_the_kernels(dtype):
    n = Network()
    x, _, zero = n.DynamicQuantizeLinear(n.input((2, 6, 5, 9)), outputs=3)
    filters, matrix = n.integers((7, 6, 3, 3), dtype), n.integers((9, 20), dtype)
    filter_zero, column_zeros = n.integers((), dtype), n.integers(20, dtype) * (dtype == np.uint8)
    integers, zero_value = (array.astype(float) for array in n.run(x, zero))
    centred = integers - zero_value
    sums = convolved(centred, filters.astype(float) - filter_zero, **PADDED)
    products = centred @ (matrix.astype(float) - column_zeros)
    conv = Real(n.ConvInteger(x, filters, zero, filter_zero, **PADDED), sums)
    steps = n.steps(conv, Real(n.MatMulInteger(x, matrix, zero, column_zeros), products))
    assert {"ConvInteger", "MatMulInteger"} < set(steps)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((1, 5, 2, 2), np.uint8), "take 4 channels"),
        (np.zeros((1, 4, 2), np.uint8), "expected 4 axes"),
        (np.zeros((1, 4, 2, 2), np.int8), "mix int8 and uint8"),
    ],
)
def test_a_wrong_input_is_named(x, message):
    n = Network()
    y = n.Conv(n.DequantizeLinear(n.input(x), 1.0, np.uint8(0)), n.weights(3, 4, 1, 1).name)
    with pytest.raises(tenon.InvalidArgumentError, match=message):
        n.run(y)


def test_an_empty_batch():
    n = Network()
    x = n.coded(0, 4, 3, 3)
    assert n.run(n.Conv(x.name, n.weights(3, 4, 1, 1).name))[0].shape == (0, 3, 3, 3)
