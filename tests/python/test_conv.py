"""tenon.conv's results, against numpy in float64 and against PyTorch."""

import numpy as np
import pytest
from conv_reference import (
    ACTIVATIONS,
    OPERATORS,
    expected,
    integers,
    one_shot,
    operands,
    random_problem,
)
from numpy.testing import assert_allclose, assert_array_equal

import tenon
from tenon import conv

each_operator = pytest.mark.parametrize("operator", OPERATORS)
FAMILIES = ["any", "any", "depthwise", "few", "winograd"]
DIRECT = {"allow_winograd": False}


def cases(operator, count, families=FAMILIES, dtype=np.float32):
    rng = np.random.default_rng(count)
    for index in range(count):
        problem = random_problem(rng, families[index % len(families)])
        a, b = operands(rng, problem, operator, dtype)
        yield problem, a, b, expected(problem, operator, a, b)


def assert_exact(result, sums, problem):
    assert_array_equal(result, sums, err_msg=repr(problem))


@each_operator
@pytest.mark.parametrize("isa", tenon.isas())
def test_one_shot_calls_are_exact(operator, isa):
    for index, (problem, a, b, sums) in enumerate(cases(operator, 60)):
        result = one_shot(problem, operator, a, b, isa=isa, threads=1 + index % 3, **DIRECT)
        assert type(result) is np.ndarray and result.dtype == np.float32
        assert result.flags.c_contiguous and result.flags.writeable
        assert_exact(result, sums, problem)


@each_operator
def test_the_reference_is_exact(operator):
    for problem, a, b, sums in cases(operator, 15):
        result = conv.reference(problem, operator, a.astype(np.int8), b.astype(np.float16))
        assert result.dtype == np.float64
        assert_exact(result, sums, problem)


@pytest.mark.parametrize(
    ("algorithm", "family", "operator"),
    [
        *((name, "any", op) for name in ("analytic", "optimized") for op in OPERATORS),
        *(("depthwise", "depthwise", operator) for operator in OPERATORS),
        ("fixed_channels", "few", "fprop"),
        *(("few_channels", "few", operator) for operator in OPERATORS),
    ],
)
def test_each_direct_algorithm_is_exact(algorithm, family, operator):
    accepted = 0
    for problem, a, b, sums in cases(operator, 24, [family]):
        if conv.can_implement(problem, operator, algorithm=algorithm):
            plan = conv.Plan(problem, operator, algorithm=algorithm)
            assert plan.algorithm == algorithm
            assert_exact(plan.run(a, b), sums, problem)
            accepted += 1
    assert accepted >= 5


@pytest.mark.parametrize("operator", ["fprop", "dgrad"])
def test_winograd_is_close(operator):
    for problem, a, b, sums in cases(operator, 20, ["winograd"]):
        result = one_shot(problem, operator, a, b, algorithm="winograd")
        assert_allclose(result, sums, atol=1e-4 * abs(sums).max() + 1e-3, err_msg=repr(problem))


@each_operator
@pytest.mark.parametrize("mode", ["serial", "parallel"])
@pytest.mark.parametrize("slices", [1, 2, 3, 201])
def test_split_k_applies_the_epilogue_once(operator, mode, slices):
    for problem, a, b, sums in cases(operator, 10):
        c = integers(np.random.default_rng(0), sums.shape)
        epilogue = {"alpha": 2, "beta": 2, "c": c, "activation": "relu"}
        result = one_shot(problem, operator, a, b, split_k=(mode, slices), **epilogue, **DIRECT)
        assert_exact(result, np.maximum(2 * sums + 2 * c, 0), problem)


@each_operator
@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_half_precision_sums_in_float32(operator, name):
    dtype = np.float16 if name == "float16" else pytest.importorskip("ml_dtypes").bfloat16
    for problem, a, b, sums in cases(operator, 20, dtype=dtype):
        wide = one_shot(problem, operator, a, b, output_dtype="float32", **DIRECT)
        narrow = one_shot(problem, operator, a, b, **DIRECT)
        assert (wide.dtype, narrow.dtype) == (np.float32, dtype)
        assert_exact(wide, sums, problem)
        assert_exact(narrow.astype(np.float32), sums.astype(dtype).astype(np.float32), problem)


@pytest.mark.parametrize("isa", tenon.isas())
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_integers_are_exact_over_their_whole_range(dtype, isa):
    rng, limits = np.random.default_rng(1), np.iinfo(dtype)
    for family in FAMILIES * 5:
        problem, zero = random_problem(rng, family), int(rng.integers(limits.min, limits.max))
        x = rng.choice([limits.min, limits.max, 1, 77], problem.x_shape).astype(dtype)
        w = rng.choice([-128, 127, -3], problem.w_shape).astype(np.int8)
        y = one_shot(problem, "fprop", x, w, input_zero_point=zero, isa=isa)
        assert y.dtype == np.int32
        assert_exact(y, expected(problem, "fprop", x.astype(int) - zero, w), problem)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_integers_are_requantised_to_even_and_saturate(dtype):
    rng, limits = np.random.default_rng(2), np.iinfo(dtype)
    for problem, x, w, sums in cases("fprop", 20, dtype=np.int8):
        k = sums.shape[3]
        scales, bias = np.float32(2.0 ** rng.integers(-2, 4, k)), integers(rng, k)
        c = rng.integers(0, 100, sums.shape).astype(dtype)
        epilogue = {"scales": scales, "bias": bias, "c": c, "beta": 0.5}
        y = one_shot(problem, "fprop", x, w, output_zero_point=10, **epilogue)
        real = sums * scales + bias + 0.5 * (c - 10.0)
        assert y.dtype == dtype
        assert_exact(y, np.clip(np.rint(real) + 10, limits.min, limits.max), problem)


@each_operator
@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_the_activation_follows_the_bias(operator, activation):
    for problem, a, b, sums in cases(operator, 5):
        bias = np.linspace(-1, 1, sums.shape[3], dtype=np.float32)
        epilogue = {"alpha": 1 / 16, "bias": bias, "activation": activation}
        result = one_shot(problem, operator, a, b, **epilogue, **DIRECT)
        assert_allclose(result, ACTIVATIONS[activation](sums / 16 + bias), rtol=1e-5, atol=1e-5)


@each_operator
def test_c_may_be_the_output_or_a_broadcast_and_is_unread_without_beta(operator):
    for problem, a, b, sums in cases(operator, 15):
        plan = conv.Plan(problem, operator, **DIRECT)
        out = np.full(sums.shape, np.nan, np.float32)
        assert plan.run(a, b, c=out, beta=0, out=out) is out
        assert_exact(plan.run(a, b, c=out, out=out), 2 * sums, problem)
        row = np.broadcast_to(np.arange(sums.shape[3], dtype=np.float32), sums.shape)
        assert_exact(plan.run(a, b, c=row, beta=-2), sums - 2 * row, problem)


def nchw(array):
    return array.transpose(0, 3, 1, 2)


@each_operator
@pytest.mark.parametrize("arrange", [nchw, lambda array: nchw(array).copy()], ids=["view", "copy"])
def test_nchw(operator, arrange):
    for problem, a, b, sums in cases(operator, 15):
        bias = np.arange(sums.shape[3], dtype=np.float32)
        result = one_shot(problem, operator, arrange(a), arrange(b), "nchw", bias=bias, **DIRECT)
        assert_exact(result, nchw(sums + bias), problem)


def with_gaps(array):
    """The same values, backwards in memory and with room between them."""
    room = np.full([2 * size + 1 for size in array.shape], np.nan, array.dtype)
    view = room[(slice(-2, None, -2),) * array.ndim]
    view[...] = array
    return view


def with_wider_pixels(array):
    return np.concatenate([array, np.full_like(array, np.nan)], axis=-1)[..., : array.shape[-1]]


def unaligned(array):
    view = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1)
    view[...] = array
    return view


@each_operator
@pytest.mark.parametrize("arrange", [with_gaps, with_wider_pixels, np.asfortranarray, unaligned])
def test_any_strides(operator, arrange):
    for problem, a, b, sums in cases(operator, 10):
        c, bias = np.float32(sums[::-1]), np.arange(sums.shape[3], dtype=np.float32)
        out = arrange(np.zeros_like(c))
        given = {"c": arrange(c), "bias": arrange(bias), "out": out}
        one_shot(problem, operator, arrange(a), arrange(b), **given, **DIRECT)
        assert_exact(out, sums + c + bias, problem)
        if arrange in (with_gaps, with_wider_pixels):
            assert np.isnan(out.base).sum() == out.base.size - out.size


@each_operator
@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_pytorch_agrees_on_its_own_tensors(operator, name):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    for c, k, size, geometry in [
        (3, 16, 7, {"stride": 2, "padding": 3}),
        (64, 64, 3, {"padding": 1}),
        (24, 24, 3, {"stride": (2, 1), "padding": (1, 2), "groups": 24}),
        (12, 18, 2, {"dilation": (3, 2), "groups": 3}),
    ]:
        x, w = torch.randn(2, c, 20, 17), torch.randn(k, c // geometry.get("groups", 1), size, size)
        x, w = (t.to(getattr(torch, name)) for t in (x, w))
        leaves = [t.double().requires_grad_() for t in (x, w)]
        y = torch.nn.functional.conv2d(*leaves, **geometry)
        dy = torch.randn(y.shape).to(x.dtype)
        y.backward(dy.double())
        arguments, sums = {
            "fprop": ((x, w), y.detach()),
            "dgrad": ((dy, w, x.shape), leaves[0].grad),
            "wgrad": ((dy, x, w.shape), leaves[1].grad),
        }[operator]
        result = torch.from_dlpack(getattr(conv, operator)(*arguments, layout="nchw", **geometry))
        assert result.dtype == x.dtype
        assert (result - sums).abs().max() < {"float32": 1e-4}.get(name, 5e-3) * sums.abs().max()


@pytest.mark.parametrize("width", [4, 32, 64])
def test_interleaving(width):
    source = np.random.default_rng(3).integers(-128, 128, (3, 2, 5, 128), np.int8)
    blocks = source.reshape(3, 2, 5, -1, width)
    for kind, axes in [("activations", (0, 3, 1, 2, 4)), ("filters", (3, 1, 2, 0, 4))]:
        mixed = conv.interleave(source, kind, width)
        assert_array_equal(mixed, blocks.transpose(axes), strict=True)
        assert_array_equal(conv.deinterleave(mixed, kind), source, strict=True)


def test_reordering():
    source = np.random.default_rng(4).integers(-128, 128, (2, 3, 1, 64, 32), np.int8)
    swapped = source.reshape(2, 3, 1, 2, 4, 4, 2, 32).swapaxes(4, 5).reshape(source.shape)
    assert_array_equal(conv.reorder_filters(source), swapped, strict=True)
