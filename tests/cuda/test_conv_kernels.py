"""The results of convolution on a GPU, against numpy in float64."""

import math

import numpy as np
import pytest
from conv_reference import ACTIVATIONS, OPERATORS, expected, integers
from gpu import GPU, IS_SMALL
from gpu_conv import FAMILIES, NUMBERS, TILES, Case, cases, download, upload
from numpy.testing import assert_allclose, assert_array_equal

from tenon import conv

each_operator = pytest.mark.parametrize("operator", OPERATORS)
FLOATS = ["f16", "bf16", "tf32", "f32"]
KERNELS = [*((operator, numbers) for operator in OPERATORS for numbers in FLOATS), ("fprop", "i8")]
each_kernel = pytest.mark.parametrize(("operator", "numbers"), KERNELS)


@each_kernel
def test_every_family_is_exact(operator, numbers):
    for case in cases(operator, len(FAMILIES), seed=list(NUMBERS).index(numbers)):
        case.check(case.plan(numbers))


@each_kernel
def test_every_tile_is_exact_past_its_edges_and_round_its_ring(operator, numbers):
    """The product is over 128 rows by 128 columns, and four stages deep."""
    depth = {"f16": 64, "bf16": 64, "i8": 128}.get(numbers, 32)
    if operator == "wgrad":
        x, w = (1, 4, depth - 3, 24), (136, 2, 3, 24)
    else:
        c, k = (depth * 7 // 8, 136) if operator == "fprop" else (136, depth * 7 // 8)
        x, w = (2, 9, 8, c), (k, 2, 2, c)
    padding = ((1, 0), (1, w[2] - 2))
    case = Case(np.random.default_rng(0), conv.Problem(x, w, padding=padding), operator)
    options = {"device": GPU, **NUMBERS[numbers]}
    tiles = [t for t in TILES if conv.can_implement(case.problem, operator, tile=t, **options)]
    assert len(tiles) == (3 if numbers == "f16" else 2)
    for rows, columns in tiles:
        plan = case.plan(numbers, tile=(rows, columns), split_k="none")
        assert plan.kernel == f"{operator}_{rows}x{columns}_{numbers}_cuda"
        case.check(plan)


@pytest.mark.parametrize(
    ("algorithm", "family", "operator"),
    [
        *(("analytic", name, op) for name in ("tiny", "strided") for op in OPERATORS),
        *(("optimized", name, op) for name in ("few", "depthwise") for op in OPERATORS),
        *(("depthwise", "depthwise", operator) for operator in OPERATORS),
        *(("few_channels", name, op) for name in ("few", "awkward") for op in OPERATORS),
        ("fixed_channels", "few", "fprop"),
    ],
)
def test_each_algorithm_is_exact(algorithm, family, operator):
    accepted = 0
    for index, case in enumerate(cases(operator, 3, [family])):
        if algorithm == "optimized" and case.problem.groups > 6 and IS_SMALL:
            case = Case(case.rng, conv.Problem((1, 5, 5, 3), (3, 3, 3, 1), groups=3), operator)
        if conv.can_implement(case.problem, operator, algorithm=algorithm, device=GPU):
            plan = case.plan(["f16", "f32"][index % 2], algorithm=algorithm, split_k="none")
            assert plan.algorithm == algorithm
            case.check(plan)
            accepted += 1
    assert accepted >= 1


@pytest.mark.parametrize("mode", ["serial", "parallel"])
@each_operator
def test_split_k_applies_the_epilogue_once(operator, mode):
    rng = np.random.default_rng(1)
    problem = conv.Problem((1, 11, 9, 40), (36, 3, 3, 40), padding=1)
    strided = conv.Problem((4, 7, 6, 22), (80, 3, 2, 11), stride=(2, 1), groups=2)
    depthwise = conv.Problem((2, 19, 15, 12), (12, 4, 3, 1), groups=12)
    trials = [(problem, "f16", 2), (problem, "f32", 201), (strided, "tf32", 3)]
    trials += {"fprop": [(problem, "i8", 3)], "wgrad": [(depthwise, "bf16", 20)]}.get(operator, [])
    for problem, numbers, slices in trials:
        case = Case(rng, problem, operator)
        plan, c, bias = case.plan(numbers, split_k=(mode, slices)), case.addend(), case.bias()
        assert plan.split_k == mode and 1 < plan.split_k_slices <= slices
        epilogue = {"c": upload(c, plan.dtype("c")), "bias": upload(bias), "activation": "relu"}
        result = plan.run(*case.inputs(plan), alpha=2, beta=2, **epilogue)
        case.assert_equal(plan, result, np.maximum(2 * case.sums + bias + 2 * c, 0))


@each_operator
@pytest.mark.parametrize("split_k", ["none", "parallel"])
def test_each_dtype_of_result_takes_a_bias_and_an_addend(operator, split_k):
    pairs = [("f16", "float16"), ("bf16", "bfloat16"), ("f32", "float32"), ("f16", "float32")]
    pairs += [("f32", "bfloat16"), ("bf16", "float16")]
    for index, case in enumerate(cases(operator, 6, ["aligned", "groups", "pointwise", "few"])):
        numbers, dtype = pairs[index % len(pairs)]
        plan = case.plan(numbers, output_dtype=dtype, split_k=split_k)
        c, bias = case.addend(), case.bias()
        d = upload(c, dtype)
        plan.run(*case.inputs(plan), alpha=0.5, beta=-2, c=d, bias=upload(bias, dtype), out=d)
        case.assert_equal(plan, d, 0.5 * case.sums + bias - 2 * c)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_the_activation_follows_the_bias(activation):
    rng = np.random.default_rng(2)
    for filters in (7, 8):
        case = Case(rng, conv.Problem((1, 3, 4, 8), (filters, 1, 1, 8)), "fprop")
        plan, bias = case.plan(), np.linspace(-1, 1, filters, dtype=np.float32)
        y = plan.run(*case.inputs(plan), alpha=0.25, bias=upload(bias), activation=activation)
        exact = ACTIVATIONS[activation](case.sums / 4 + bias)
        assert_allclose(download(y), exact, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_integers_are_exact_over_their_whole_range(dtype):
    limits = np.iinfo(dtype)
    for index, case in enumerate(cases("fprop", len(FAMILIES) + 2)):
        rng, problem = case.rng, case.problem
        zero = [0, limits.min + 128][index] if index < 2 else rng.integers(limits.min, limits.max)
        x = rng.choice([limits.min, limits.max, 1, 77], problem.x_shape).astype(dtype)
        w = rng.choice([-128, 127, -3], problem.w_shape).astype(np.int8)
        plan = conv.Plan(problem, dtype=dtype, input_zero_point=zero, device=GPU)
        exact = expected(problem, "fprop", x.astype(int) - zero, w)
        case.assert_equal(plan, plan.run(upload(x), upload(w)), exact)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float32])
def test_integers_are_requantised_to_even_and_saturate(dtype):
    zero = 0 if dtype == np.float32 else 10
    for index, case in enumerate(cases("fprop", 6, ["aligned", "groups", "tiny", "depthwise"])):
        rng, k = case.rng, case.sums.shape[3]
        scales, bias = np.float32(2.0 ** rng.integers(-2, 4, k)), case.bias()
        c = rng.integers(0, 100, case.sums.shape).astype(dtype)
        split_k = "none" if index % 6 < 4 else 2
        plan = case.plan("i8", output_dtype=dtype, output_zero_point=zero, split_k=split_k)
        epilogue = {"scales": upload(scales), "bias": upload(bias), "c": upload(c), "beta": 0.5}
        exact = case.sums * scales + bias + 0.5 * (c - float(zero))
        if dtype != np.float32:
            exact = np.clip(np.rint(exact) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max)
        case.assert_equal(plan, plan.run(*case.inputs(plan), **epilogue), exact)


@each_operator
def test_float32_is_exact_unless_tf32_is_allowed(operator):
    """1 + 3 / 4096 needs 13 bits. tf32 has 11, and must round it up, not cut it down to 1."""
    problem = conv.Problem((1, 2, 4, 8), (8, 1, 1, 8))
    a = upload(np.full(problem.extent(operator, "a"), 1 + 3 / 4096, np.float32))
    b = upload(np.ones(problem.extent(operator, "b"), np.float32))
    for allowed, value in [(False, 1 + 3 / 4096), (True, 1 + 4 / 4096)]:
        plan = conv.Plan(problem, operator, device=GPU, allow_tf32=allowed)
        assert_array_equal(download(plan.run(a, b)), 8 * value)


@each_operator
@pytest.mark.parametrize("numbers", FLOATS)
def test_real_numbers_are_close_and_repeat_bit_for_bit(operator, numbers):
    rng, side = np.random.default_rng(3), 5 if IS_SMALL else 40
    case = Case(rng, conv.Problem((2, side, side, 24), (16, 3, 3, 24), padding=1), operator)
    plan = case.plan(numbers, output_dtype="float32")
    a, b = (upload(rng.normal(size=plan.shape(name)), plan.dtype(name)) for name in "ab")
    first, second = download(plan.run(a, b)), download(plan.run(a, b))
    assert_array_equal(first, second)
    depth = case.problem.gemm_size(operator)[2]
    tolerance = (4e-3 if numbers == "tf32" else 1e-4) * math.sqrt(depth)
    assert_allclose(first, expected(case.problem, operator, download(a), download(b)), 0, tolerance)


@pytest.mark.parametrize("channels", [3, 8])
def test_an_infinite_pixel_reaches_only_its_own_outputs(channels):
    """Padding within the product must be zeros on both sides, or it would spread NaN."""
    problem = conv.Problem((1, 6, 9, channels), (4, 3, 3, channels), stride=(1, 2), padding=1)
    x, w = integers(np.random.default_rng(4), problem.x_shape), np.ones(problem.w_shape)
    x[0, 2, 4, 0] = np.inf
    y = conv.Plan(problem, dtype="float16", device=GPU).run(*(upload(t, "float16") for t in (x, w)))
    assert_array_equal(download(y), expected(problem, "fprop", x, w))


@each_operator
def test_a_filter_may_be_wider_than_32(operator):
    problem = conv.Problem((1, 2, 36, 4), (4, 1, 34, 4))
    case = Case(np.random.default_rng(5), problem, operator)
    case.check(case.plan())


@pytest.mark.large
@each_operator
@pytest.mark.parametrize(
    ("side", "channels", "filters", "taps", "stride"),
    [(224, 3, 64, 7, 2), (56, 64, 64, 3, 1), (28, 512, 1024, 1, 2), (14, 512, 512, 3, 2)],
)
def test_layers_of_resnet_agree_with_the_cpu(operator, side, channels, filters, taps, stride):
    rng, w = np.random.default_rng(6), (filters, taps, taps, channels)
    problem = conv.Problem((32, side, side, channels), w, stride=stride, padding=taps // 2)
    a, b = (integers(rng, problem.extent(operator, name)) for name in "ab")
    exact = conv.Plan(problem, operator, allow_winograd=False).run(a, b)
    for numbers in FLOATS:
        plan = conv.Plan(problem, operator, device=GPU, **NUMBERS[numbers], autotune=True)
        result = plan.run(upload(a, plan.dtype("a")), upload(b, plan.dtype("b")))
        assert_array_equal(download(result), download(upload(exact, result.dtype)), repr(plan))
