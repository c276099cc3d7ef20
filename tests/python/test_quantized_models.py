"""Models that ONNX Runtime's tools have quantised agree with that engine."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from model_builder import Builder, runtime_outputs
from onnxruntime import quantization

import tenon


def network():
    """It has each kind of node that the tools quantise."""
    b = Builder(opset=17)

    def conv(x, *shape, **attributes):
        weights = b.normal(*shape, scale=np.prod(shape[1:]) ** -0.5)
        return b.Conv(
            x, weights, b.normal(shape[0], scale=0.1), pads=[shape[2] // 2] * 4, **attributes
        )

    x = b.Relu(conv(b.input((4, 3, 24, 24)), 16, 3, 3, 3))
    x = b.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    y = b.Clip(conv(conv(x, 40, 16, 1, 1), 40, 1, 3, 3, group=40), 0.0, 6.0)
    y = b.Mul(y, b.Sigmoid(conv(b.GlobalAveragePool(y), 40, 40, 1, 1)))
    x = b.Relu(b.Add(x, conv(y, 16, 40, 1, 1)))
    x = b.Concat(x, b.LeakyRelu(conv(x, 8, 16, 3, 3), alpha=0.1), axis=1)
    x = b.AveragePool(x, kernel_shape=[3, 3], strides=[3, 3])
    x = b.Gemm(b.Flatten(x), b.normal(32, 384, scale=0.05), b.normal(32, scale=0.1), transB=1)
    x = b.Add(b.MatMul(x, b.normal(32, 50, scale=0.2)), b.normal(50, scale=0.1))
    model = onnx.load_from_string(b.model(x, b.Softmax(x)))
    return onnx.shape_inference.infer_shapes(model), b.feeds


def distance(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def assert_as_good(path, exact, feeds, **options):
    """Gives the steps. A tie that two engines round apart moves later values a little."""
    session = tenon.Session(path, **options)
    theirs = runtime_outputs(path.read_bytes(), feeds)
    for found, other, wanted in zip(session.run(feeds).values(), theirs, exact, strict=True):
        assert distance(found, other) <= 0.8 * distance(other, wanted)
        assert distance(found, wanted) <= 1.15 * distance(other, wanted)
    return {step.op_type for step in session.profile(feeds)}


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize(
    ("activations", "weights", "per_channel"),
    [("QUInt8", "QInt8", True), ("QInt8", "QInt8", False), ("QUInt8", "QUInt8", False)],
)
def test_static_quantisation(tmp_path, form, activations, weights, per_channel):
    (model, feeds), path = network(), tmp_path / "quantised.onnx"
    exact, samples = runtime_outputs(model.SerializeToString(), feeds), iter([feeds])
    quantization.quantize_static(
        model,
        path,
        SimpleNamespace(get_next=lambda: next(samples, None)),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
        per_channel=per_channel,
        # Without VNNI, ONNX Runtime's sums of larger weights saturate.
        reduce_range=weights == "QInt8",
    )
    steps = assert_as_good(path, exact, feeds)
    assert {
        "QuantizedConv+QuantizedAdd",
        "QuantizedGemm",
        "QuantizedMatMul",
        "QuantizedMul",
    } < steps
    assert not steps & {"Conv", "Gemm", "MatMul", "Add", "Mul", "AveragePool", "LeakyRelu"}
    plain = assert_as_good(path, exact, feeds, disabled_passes=["use_integer_kernels"])
    assert "QuantizedConv" not in plain


def test_dynamic_quantisation(tmp_path):
    (model, feeds), path = network(), tmp_path / "quantised.onnx"
    exact = runtime_outputs(model.SerializeToString(), feeds)
    quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8)
    assert {"ConvInteger", "MatMulInteger"} < assert_as_good(path, exact, feeds)


SCALE, ZERO = np.float32(0.05), np.uint8(120)
CODING = (SCALE, ZERO)
NODES = {
    "QLinearAdd": lambda x, y: ([x, *CODING, y, 0.03, ZERO, 0.07, np.uint8(3)], {}),
    "QLinearMul": lambda x, y: ([x, *CODING, y, *CODING, 0.3, ZERO], {}),
    "QLinearSigmoid": lambda x, y: ([x, *CODING, 1 / 256, np.uint8(0)], {}),
    "QLinearLeakyRelu": lambda x, y: ([x, *CODING, *CODING], {"alpha": 0.3}),
    "QLinearSoftmax": lambda x, y: ([x, *CODING, 1 / 256, np.uint8(0)], {"axis": 1, "opset": 13}),
    "QLinearConcat": lambda x, y: ([*CODING, x, *CODING, y, 0.02, ZERO], {"axis": 2}),
    "QLinearGlobalAveragePool": lambda x, y: ([x, *CODING, 0.02, ZERO], {}),
    "QLinearAveragePool": lambda x, y: (
        [x, *CODING, 0.03, ZERO],
        {"kernel_shape": [3], "pads": [1, 1]},
    ),
    "QLinearWhere": lambda x, y: ([np.arange(9) < 4, x, *CODING, y, 0.02, ZERO, *CODING], {}),
}


@pytest.mark.parametrize("constant_scales", [True, False])
@pytest.mark.parametrize("op_type", NODES)
def test_each_node_is_within_a_step(op_type, constant_scales):
    b = Builder()
    x, y = (b.input(b.random.integers(0, 256, (2, 5, 9), np.uint8)) for _ in range(2))
    inputs, attributes = NODES[op_type](x, y)
    if not constant_scales:
        inputs = [b.input(np.array(SCALE)) if each is SCALE else each for each in inputs]
    name = getattr(b, op_type)(*inputs, domain="com.microsoft", **attributes)
    [found], [wanted] = b.run(name), runtime_outputs(b.model(name), b.feeds)
    assert found.dtype == wanted.dtype
    np.testing.assert_allclose(found.astype(int), wanted, rtol=0, atol=1)
    assert (found == wanted).mean() > 0.85


@pytest.mark.parametrize("transposed", [0, 1])
def test_a_gemm_with_no_output_scale_gives_floats(transposed):
    b = Builder()
    x = b.input(b.random.integers(0, 256, (6, 6), np.uint8))
    weights = b.random.integers(-64, 64, (6, 6), np.int8), abs(b.normal(6)), np.zeros(6, np.int8)
    bias = b.random.integers(-999, 999, 6, np.int32)
    attributes = {"alpha": 0.7, "transA": transposed, "transB": transposed}
    b.check(b.QGemm(x, *CODING, *weights, bias, domain="com.microsoft", **attributes))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_missing_zero_point_is_a_zero_of_the_inputs_dtype(dtype):
    b = Builder()
    x = b.input(np.arange(256).astype(dtype))
    [found] = b.run(b.QLinearAdd(x, 0.5, None, x, 0.25, None, 1.0, domain="com.microsoft"))
    assert found.dtype == dtype
    np.testing.assert_array_equal(found, np.rint(0.75 * b.feeds[x]))


def test_channels_last_is_refused():
    b = Builder()
    x = b.input(np.zeros((1, 2, 2, 2), np.uint8))
    name = b.QLinearGlobalAveragePool(x, *CODING, *CODING, domain="com.microsoft", channels_last=1)
    with pytest.raises(tenon.UnsupportedError, match="channels_last"):
        b.run(name)
