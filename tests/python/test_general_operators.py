"""What ONNX's node tests leave out: other dtypes, layouts, sizes, threads and bad input."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from onnx.reference import ReferenceEvaluator

import tenon

RNG = np.random.default_rng(0)
CONTEXT = tenon.Context(threads=3)
NUMBERS = [np.float16, np.float32, np.float64, np.int8, np.uint16, np.int32, np.int64, np.uint64]
REDUCTIONS = ["L1", "L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def run(op_type, x, *others, outputs=1, form="fed", opset=29, **attributes):
    """One node's outputs, with its first input fed, fed with its axes reversed, or constant."""
    graph, names = tenon.Graph(opset=opset), [f"y{index}" for index in range(outputs)]
    x, feeds, inputs = np.asarray(x), {}, ["x"]
    if form == "constant":
        graph.add_constant("x", x)
    else:
        feeds["given"] = x.T.copy() if form == "turned" else x
        graph.add_input("given", x.dtype, feeds["given"].shape)
        graph.add_node("Transpose" if form == "turned" else "Identity", ["given"], ["x"])
    for index, other in enumerate(others):
        inputs.append("" if other is None else f"c{index}")
        if other is not None:
            graph.add_constant(inputs[-1], np.asarray(other))
    graph.add_node(op_type, inputs, names, **attributes)
    for name in names:
        graph.add_output(name)
    return list(tenon.Session(graph, context=CONTEXT).run(feeds).values())


def check(expected, op_type, *inputs, tolerance=1e-5, **attributes):
    expected = expected if isinstance(expected, list) else [expected]
    for form in ["fed", "turned", "constant"]:
        found = run(op_type, *inputs, outputs=len(expected), form=form, **attributes)
        for output, wanted in zip(found, map(np.asarray, expected)):
            assert (output.dtype, output.shape) == (wanted.dtype, wanted.shape), form
            if wanted.dtype.kind == "f":
                assert_allclose(output, wanted, tolerance, tolerance, err_msg=form)
            else:
                assert_array_equal(output, wanted, err_msg=form)


def check_with_onnx(op_type, *inputs, tolerance=1e-5, **attributes):
    """Compares with the onnx package's own implementation, in numpy."""
    feeds = {f"x{index}": np.asarray(value) for index, value in enumerate(inputs)}
    node = helper.make_node(op_type, feeds, ["y"], **attributes)
    # Its results must have the data's dtype, but numpy widens some.
    expected = [y.astype(feeds["x0"].dtype) for y in ReferenceEvaluator(node).run(None, feeds)]
    check(expected, op_type, *inputs, tolerance=tolerance, **attributes)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_reductions_keep_their_dtype(dtype):
    x = RNG.integers(1, 3, (3, 2, 2)).astype(dtype)
    for name in REDUCTIONS:
        for axes in [[0, 2], [-1], [1]]:
            check_with_onnx(f"Reduce{name}", x, axes, keepdims=len(axes) - 1, tolerance=1e-3)


def test_long_reductions_are_shared_among_threads():
    x = normal(3, 7000, 5)
    for axes in [(1,), (0, 1, 2)]:
        check(x.min(axes, keepdims=True), "ReduceMin", x, axes)
        wanted = np.logaddexp.reduce(x * 50.0, axes, np.float64, keepdims=True)
        check(np.float32(wanted), "ReduceLogSumExp", x * 50, axes)
        check(np.int64(x * 9).sum(axes, keepdims=True), "ReduceSum", np.int64(x * 9), axes)


def test_a_spelt_out_log_sum_exp_does_not_overflow():
    graph = tenon.Graph(opset=18)
    graph.add_input("x", "float32", [2])
    for op_type, names in [("Exp", "xe"), ("ReduceSum", "es"), ("Log", "sy")]:
        graph.add_node(op_type, [names[0]], [names[1]])
    graph.add_output("y")
    feeds = {"x": np.float32([200, 200])}
    assert_allclose(tenon.Session(graph).run(feeds)["y"], [200 + np.log(2)])
    assert tenon.Session(graph, disabled_passes=["recognize_log_sum_exp"]).run(feeds)["y"] == np.inf


def test_int64_and_float64_never_pass_through_float32():
    big = np.array([2**62 + 1, 2**62 + 3, 2**62 + 2])
    check(big[1:2], "ReduceMax", big)
    check(big[2:], "ReduceMean", big)
    check([big[[1, 2]], np.array([1, 2])], "TopK", big, [2])
    check(np.array([1]), "ArgMax", np.uint64([2**63 - 1, 2**63 + 1, 2**63]))
    check(np.cumsum(big - 2**61), "CumSum", big - 2**61, 0)
    check(big @ [-1, 1, 1], "Einsum", big, [-1, 1, 1], equation="i,i")
    x = RNG.uniform(0.1, 2, (3, 4))
    for name in ["Exp", "Sqrt", "Sigmoid", "Tanh", "Sin", "Softplus", "Reciprocal"]:
        check_with_onnx(name, x, tolerance=1e-14)
    check(x * (x + 3) / 6, "HardSwish", x, tolerance=1e-14)
    check(np.linalg.det(x[:, :3]), "Det", x[:, :3], tolerance=1e-13)
    check(x @ x.T, "Einsum", x, x, equation="ij,kj", tolerance=1e-14)
    with pytest.raises(tenon.UnsupportedError, match=r"Conv node .*float64"):
        run("Conv", x[None], x[None])


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int16])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_ranking_takes_the_first_of_equals(axis, dtype):
    x = RNG.integers(-40, 40, (9, 150, 19)).astype(dtype)
    for name, find in [("ArgMax", np.argmax), ("ArgMin", np.argmin)]:
        check(find(x, axis), name, x, axis=axis, keepdims=0)
        last = x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=True)
        check(last, name, x, axis=axis, select_last_index=1)
    for k, largest in [(0, 1), (1, 0), (7, 1), (x.shape[axis], 0)]:
        order = np.argsort(-x if largest else x, axis, kind="stable").take(range(k), axis)
        expected = [np.take_along_axis(x, order, axis), order]
        check(expected, "TopK", x, [k], axis=axis, largest=largest)


def test_ranking_of_special_values():
    x = np.float32([[0, -0.0, -np.inf, -1], [1, np.nan, np.inf, np.nan], [-np.inf] * 4])
    check(x.argmax(1), "ArgMax", x, axis=1, keepdims=0)
    check(x.argmin(1), "ArgMin", x, axis=1, keepdims=0)
    long = np.tile(x, [7, 12]) * np.float32(RNG.random((21, 48)) < 0.9).clip(1e-3)
    long[:, :40][np.isnan(long[:, :40])] = 0
    for axis in [0, 1]:
        check(long.argmin(axis), "ArgMin", long, axis=axis, keepdims=0)
    order = np.argsort(long, 1, kind="stable")[:, :2]
    check([np.take_along_axis(long, order, 1), order], "TopK", long, [2], largest=0)
    assert run("TopK", long, [1], outputs=2)[1][1] == 41
    assert run("TopK", x, outputs=2, opset=9, k=2)[1].tolist() == [[0, 1], [1, 3], [0, 1]]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iji->j", [(3, 2, 3)]),
        ("iii,i", [(3, 3, 3), (3,)]),
        ("ab,cd->ca", [(2, 3), (4, 5)]),
        ("ij,ij->ij", [(1, 3), (2, 3)]),
        ("bA", [(2, 3)]),
        (",i->i", [(), (3,)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_einsum_agrees_with_numpy(equation, shapes, dtype):
    inputs = [RNG.integers(-4, 5, shape).astype(dtype) for shape in shapes]
    check(np.einsum(equation, *inputs), "Einsum", *inputs, equation=equation)


@pytest.mark.parametrize("length", [1, 2, 7, 12, 45, 64, 400])
def test_fourier_transforms_agree_with_numpy(length):
    def parts(numbers):
        return np.stack([numbers.real, numbers.imag], -1)

    z = RNG.standard_normal((2, 50, 3, 2)) @ [1, 1j]
    for expected, x, options in [
        (parts(np.fft.fft(z, length, 1)), parts(z), {}),
        (parts(np.fft.ifft(z, length, 1)), parts(z), {"inverse": 1}),
        (parts(np.fft.rfft(z.real, length, 1)), z.real[..., None], {"onesided": 1}),
        (np.fft.irfft(z, length, 1)[..., None], parts(z), {"inverse": 1, "onesided": 1}),
    ]:
        check(expected, "DFT", x, length, 1, tolerance=1e-11, **options)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_quantisation_rounds_to_even_and_saturates(dtype):
    x, limits = np.arange(-1200, 1200, dtype=np.float32).reshape(3, -1) / 8, np.iinfo(dtype)
    for scale, zero in [(0.25, 3), ([0.5, 0.3, 1e-4], [1, 0, 100])]:
        scale, zero = np.array(scale, np.float32), np.array(zero, dtype)
        rounded = (x / scale[..., None]).round() + zero[..., None]
        quantised = rounded.clip(limits.min, limits.max).astype(dtype)
        check(quantised, "QuantizeLinear", x, scale, zero, axis=0)
        restored = (np.float32(quantised) - zero[..., None]) * scale[..., None]
        check(restored, "DequantizeLinear", quantised, scale, zero, axis=0, tolerance=0)


def test_every_dtype_casts_to_every_other():
    dtypes = [*NUMBERS, np.uint8, np.int16, np.uint32, np.bool_]
    for source, target in itertools.product(dtypes, dtypes):
        x = np.array([[0, 1.5], [100, 2]]).astype(source)
        (found,) = run("CastLike", x, np.zeros(3, target), form="turned")
        assert_array_equal(found, x.astype(target), strict=True)


def integers(dtype, *shape):
    return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


@pytest.mark.parametrize("first", [np.uint8, np.int8])
@pytest.mark.parametrize("second", [np.uint8, np.int8])
def test_integer_products_are_exact(first, second):
    a, b = integers(first, 2, 1, 5, 700), integers(second, 3, 700, 19)
    rows, columns = integers(first, 5), integers(second, 19)
    expected = (np.int32(a) - rows[:, None]) @ (np.int32(b) - columns)
    check(expected, "MatMulInteger", a, b, rows, columns)
    x, w = integers(first, 2, 4, 9, 8), integers(second, 6, 2, 3, 2)
    zeros = [integers(first), integers(second, 6)]
    for window in [
        {"pads": [1, 3, 0, 2]},
        {"strides": [2, 3], "dilations": [2, 1], "pads": [2] * 4},
    ]:
        centred = [np.float32(x) - zeros[0], np.float32(w) - zeros[1][:, None, None, None]]
        exact = np.int32(run("Conv", *centred, group=2, **window)[0].round())
        check(exact, "ConvInteger", x, w, *zeros, group=2, **window)
        scales, bias = np.float32([1, 2, 4, 8, 1, 2]) / 1024, np.arange(6, dtype=np.int32) * 99
        scaled = (exact + bias[:, None, None]) * scales[:, None, None] / 4
        expected = (scaled.round() + 3).clip(-128, 127).astype(np.int8)
        operands = [x, np.float32(0.5), zeros[0], w, scales, zeros[1], np.float32(2), np.int8(3)]
        check(expected, "QLinearConv", *operands, bias, group=2, **window)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_, np.float16])
def test_elements_move_whatever_their_dtype_and_layout(dtype):
    x = RNG.integers(0, 3, (2, 8, 4, 6)).astype(dtype)
    picks = RNG.integers(-4, 4, (2, 5, 7, 6))
    check(np.tile(x, [1, 2, 1, 3]), "Tile", x, [1, 2, 1, 3])
    check(np.tile(x, [1, 0, 1, 3]), "Tile", x, [1, 0, 1, 3])
    check(np.take_along_axis(x[:, :5], picks, 2), "GatherElements", x, picks, axis=2)
    check(np.tril(x, -1), "Trilu", x, -1, upper=0)
    check(np.array(np.nonzero(x)), "NonZero", x)
    check(x[:, [1, 2]], "Compress", x, [False, True, True], axis=1)
    check_with_onnx("GatherND", x, RNG.integers(-4, 4, (2, 3, 2)), batch_dims=1)
    check_with_onnx("CenterCropPad", x, [9, 3], axes=[-1, 1])
    check_with_onnx("ReverseSequence", x, [3, 8], batch_axis=0, time_axis=1)
    for mode in ["DCR", "CRD"]:
        check_with_onnx("DepthToSpace", x, blocksize=2, mode=mode)
        check_with_onnx("SpaceToDepth", x, blocksize=2, mode=mode)
    rows = x.reshape(-1, 2)
    values, *lists = np.unique(rows, True, True, True, axis=0)
    check([values, *map(np.ravel, lists)], "Unique", rows, axis=0)


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min", "mean"])
@pytest.mark.parametrize("dtype", [np.float64, np.int16])
def test_scatter_merges_repeated_indices(reduction, dtype):
    data, updates = (RNG.integers(-3, 4, shape).astype(dtype) for shape in [(4, 3), (6, 3)])
    rows = np.array([[0], [3], [0], [-1], [0], [2]])
    check_with_onnx("ScatterND", data, rows, updates, reduction=reduction)
    check_with_onnx("ScatterElements", data, rows.repeat(3, 1), updates, reduction=reduction)


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.int64])
def test_long_gathers_are_shared_among_threads(dtype):
    data = (normal(7, 50, 61) * 20).astype(dtype)
    for axis, size in enumerate(data.shape):
        indices = RNG.integers(-size, size, data.shape)
        check(np.take_along_axis(data, indices, axis), "GatherElements", data, indices, axis=axis)
    indices[2, 0, 0], indices[6, 0, 0] = 70, 80
    with pytest.raises(tenon.InvalidArgumentError, match="index 70 is out of range"):
        run("GatherElements", data, indices, axis=2)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_running_sums_along_every_axis(axis, dtype):
    x = RNG.integers(-9, 10, (3, 5, 65)).astype(dtype)
    sums = x.cumsum(axis, dtype)
    check(sums, "CumSum", x, axis)
    check(sums.take([-1], axis) - sums, "CumSum", x, axis, exclusive=1, reverse=1)


@pytest.mark.parametrize(("op_type", "function"), [("Sin", np.sin), ("Cos", np.cos)])
def test_waves_are_right_to_the_last_place(op_type, function):
    near_zeros = np.arange(-640_000, 640_000, 997) * np.pi / 2
    spread = normal(1000) * 10 ** np.linspace(-30, 30, 1000)
    x = np.float32([*near_zeros, *spread, 0, np.inf, np.nan])
    with np.errstate(invalid="ignore"):
        expected = function(np.float64(x))
    assert_allclose(run(op_type, x)[0], expected, rtol=6.2e-8)
    assert np.signbit(run("Sin", np.float32([0.0, -0.0]))[0]).tolist() == [False, True]


X = normal(2, 3)
BYTES = np.zeros((2, 3), np.uint8)
BAD = [
    ("TopK", [X, [4]], {}, "k is out of range; expected 0 to 3"),
    ("TopK", [X, [-1]], {}, "k is out of range"),
    ("ArgMax", [X[:0]], {}, "axis 0 of .* is empty"),
    ("Tile", [X, [2]], {}, "a count for each axis"),
    ("Tile", [X, [2**40, 2**40]], {}, "too (large|many)|overflow"),
    ("GatherElements", [X, [[0, 2, 0]]], {}, "index 2 is out of range"),
    ("GatherElements", [X, [[0] * 4]], {}, "do not fit"),
    ("GatherND", [X, [[0, 0, 0]]], {}, "do not fit"),
    ("GatherND", [X, [[0]]], {"batch_dims": -1}, "batch_dims -1"),
    ("GatherND", [X, [[0.5]]], {}, "expected int32 or int64"),
    ("ScatterND", [X, [[0]], X[:1]], {"reduction": "sum"}, 'reduction is "sum"'),
    ("OneHot", [[1], -2, [0, 1]], {}, "depth is -2"),
    ("OneHot", [[1], 2, [0]], {}, "values has shape"),
    ("ReverseSequence", [X, [1, 3, 1]], {}, "a length is 3"),
    ("DepthToSpace", [X[None, None]], {"blocksize": 2}, "whole blocks of 2"),
    ("SpaceToDepth", [X[None, None]], {"blocksize": 0}, "blocksize is 0"),
    ("Einsum", [X, X], {"equation": "ij,jk"}, "both size 3 and size 2"),
    ("Einsum", [X], {"equation": "ij->k"}, "one that no input does"),
    ("Einsum", [X], {"equation": "i"}, "does not fit"),
    ("Einsum", [X], {"equation": "i.j"}, "stray"),
    ("Det", [X], {}, "square"),
    ("DFT", [X], {}, "last axis of 1 or 2"),
    ("DFT", [X[..., None], 0], {}, "the length is 0"),
    ("STFT", [X[..., None], 1, None, 4], {}, "frame_length is 4"),
    ("CumSum", [X, 2], {}, "axis 2 is out of range"),
    ("BitwiseAnd", [X, X], {}, "expected integers"),
    ("BitShift", [BYTES, BYTES], {"direction": "UP"}, "direction"),
    ("BitCast", [X], {"to": 7}, "differ in size"),
    ("Compress", [X, [False, False, True]], {"axis": 0}, "beyond"),
    ("QuantizeLinear", [X, X[:, 0]], {}, r"expected \[\] or \[3\]"),
    ("MatMulInteger", [BYTES, BYTES], {}, "cannot multiply"),
    ("MatMulInteger", [BYTES, BYTES.T, BYTES[0]], {}, "a zero point has shape"),
    ("Sum", [X, X, np.float64(X)], {}, "mix float32 and float64"),
]


@pytest.mark.parametrize(("op_type", "inputs", "attributes", "message"), BAD)
def test_bad_input_names_the_node_and_the_cause(op_type, inputs, attributes, message):
    for form in ["fed", "constant"]:
        with pytest.raises(tenon.InvalidArgumentError, match=f"{op_type} node .*({message})"):
            run(op_type, *inputs, form=form, **attributes)
