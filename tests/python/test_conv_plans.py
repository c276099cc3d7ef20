"""tenon.conv's problems, plans and keywords, and what it does with bad ones."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conv_reference import OPERATORS, expected, operands
from numpy.testing import assert_array_equal

import tenon
from tenon import InvalidArgumentError, InvalidTypeError, UnsupportedError, conv
from tenon.conv import _names

RNG = np.random.default_rng(0)
PROBLEM = conv.Problem((2, 9, 7, 8), (6, 3, 2, 8), stride=(2, 1), padding=1)
X, W = operands(RNG, PROBLEM, "fprop")
Y = expected(PROBLEM, "fprop", X, W).astype(np.float32)


def fprop(x=X, w=W, **options):
    return conv.fprop(x, w, **{"stride": (2, 1), "padding": 1, **options})


def test_the_names_are_the_headers():
    header = (Path(__file__).parents[2] / "include/tenon.h").read_text()
    tables = [table for table in vars(_names).values() if isinstance(table, _names.Names)]
    assert tables
    for table in tables:
        defined = re.findall(rf"#define {table.prefix}(\w+) (\d+)", header)
        assert defined == [(name.upper(), str(code)) for code, name in enumerate(table.names)]


def test_a_problem_gives_its_sizes():
    assert (PROBLEM.output_size, PROBLEM.y_shape) == ((5, 8), (2, 5, 8, 6))
    sizes = [PROBLEM.gemm_size(operator) for operator in OPERATORS]
    assert sizes == [(80, 6, 48), (126, 8, 36), (6, 48, 80)]
    assert [PROBLEM.extent("wgrad", operand) for operand in "abc"] == [Y.shape, X.shape, W.shape]
    assert [PROBLEM.size("dgrad", operand) for operand in "ABC"] == [Y.size, W.size, X.size]
    assert conv.Problem((1, 8, 8, 1), (1, 3, 3, 1), dilation=2).output_size == (4, 4)


def test_a_problem_is_a_value():
    assert eval(repr(PROBLEM), vars(conv)) == PROBLEM
    assert len({PROBLEM, eval(repr(PROBLEM), vars(conv)), conv.Problem(X.shape, W.shape)}) == 2
    with pytest.raises(AttributeError):
        PROBLEM.groups = 2


def test_nchw_holds_for_every_shape():
    x, w, y = (array.transpose(0, 3, 1, 2) for array in (X, W, Y))
    problem = conv.Problem(x.shape, w.shape, stride=(2, 1), padding=1, layout="NCHW")
    assert problem.y_shape == conv.Plan(problem).shape("c") == y.shape
    assert_array_equal(conv.reference(problem, "fprop", x, w), y)


@pytest.mark.parametrize(
    ("given", "sides"),
    [
        (2, ((2, 2), (2, 2))),
        ([1, 2], ((1, 1), (2, 2))),
        (((0, 1), 2), ((0, 1), (2, 2))),
        (np.arange(4), ((0, 1), (2, 3))),
    ],
)
def test_the_forms_of_padding(given, sides):
    assert conv.Problem(X.shape, W.shape, padding=given).padding == sides
    padded = np.pad(X, ((0, 0), *sides, (0, 0)))
    assert_array_equal(conv.fprop(X, W, padding=given), conv.fprop(padded, W))


@pytest.mark.parametrize(
    ("options", "mode", "slices"),
    [
        ({"split_k": "none"}, "none", 1),
        ({"split_k": 3}, None, 3),
        ({"split_k": "parallel"}, "parallel", None),
        ({"split_k": ("Serial", 4)}, "serial", 4),
        ({"split_k": [np.int64(2), "parallel"]}, "parallel", 2),
        ({"split_k": "serial", "split_k_slices": 2}, "serial", 2),
    ],
)
def test_the_forms_of_split_k(options, mode, slices):
    plan = conv.Plan(PROBLEM, **options)
    assert mode in (None, plan.split_k) and slices in (None, plan.split_k_slices)
    assert_array_equal(fprop(**options), Y)


def test_a_plan_describes_itself():
    plan = conv.Plan(PROBLEM, dtype=np.uint8, output_dtype="float32", threads=2)
    assert [plan.dtype(operand) for operand in "abc"] == ["uint8", "int8", "float32"]
    assert [plan.shape(operand) for operand in "abc"] == [X.shape, W.shape, Y.shape]
    assert plan.flops == 2 * 80 * 6 * 48 and plan.kernel in repr(plan)
    assert "auto" not in (plan.algorithm, plan.split_k)
    assert plan.context.threads == 2 and plan.context is conv.Plan(PROBLEM, threads=2).context


def test_winograd_can_be_forbidden():
    problem = conv.Problem((8, 28, 28, 128), (128, 3, 3, 128), padding=1)
    assert conv.Plan(problem).algorithm == "winograd"
    assert conv.Plan(problem, allow_winograd=False).algorithm != "winograd"


@pytest.mark.parametrize("operator", ["fprop", "dgrad"])
def test_packed_weights_are_a_copy_that_serves_other_image_sizes(operator):
    w = W.copy()
    weights = conv.Plan(PROBLEM, operator, algorithm="optimized").pack_weights(w)
    w[...] = np.nan
    assert weights.nbytes >= W.nbytes
    other = conv.Problem((1, 20, 4, 8), W.shape, stride=(2, 1), padding=1)
    plan, a = conv.Plan(other, operator, algorithm="optimized"), operands(RNG, other, operator)[0]
    workspace = np.full(plan.packed_workspace_bytes + 1, 255, np.uint8)[1:]
    assert_array_equal(plan.run(a, weights, workspace=workspace), expected(other, operator, a, W))
    with pytest.raises(InvalidArgumentError, match="packed"):
        conv.Plan(conv.Problem(X.shape, (5, 1, 1, 8))).run(X, weights)


@pytest.mark.parametrize("operator", OPERATORS)
def test_many_threads_get_the_same_bits_from_one_plan(operator):
    problem = conv.Problem((2, 20, 20, 24), (40, 3, 3, 24), padding=1)
    plan = conv.Plan(problem, operator, split_k=("parallel", 3), threads=2)
    b = RNG.standard_normal(plan.shape("b"), np.float32)
    inputs = list(RNG.standard_normal((4, *plan.shape("a")), np.float32))
    alone = [plan.run(a, b) for a in inputs]
    with ThreadPoolExecutor(6) as pool:
        assert_array_equal(list(pool.map(lambda a: plan.run(a, b), inputs * 10)), alone * 10)


def test_tensors_and_arrays_that_need_a_copy():
    out = tenon.Tensor.zeros(Y.shape)
    assert fprop(tenon.Tensor(X), W.astype(">f4"), out=out, context=tenon.Context(1)) is out
    assert_array_equal(out.numpy(), Y)
    bfloat16 = fprop(output_dtype="bfloat16")
    assert (type(bfloat16), bfloat16.dtype) == (tenon.Tensor, "bfloat16")


def test_nothing_stale_is_remembered_between_calls():
    x, stride, out = X.copy(), [2, 1], np.empty_like(Y)
    fprop(x, stride=stride, out=out)
    x *= 2
    assert_array_equal(fprop(x, stride=stride, out=out), 2 * Y)
    stride[0] = 1
    assert fprop(x, stride=stride).shape == (2, 9, 8, 6)
    out.flags.writeable = False
    with pytest.raises(InvalidArgumentError, match="read-only"):
        fprop(x, out=out)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"x": X[0]}, InvalidArgumentError, r"\[9, 7, 8\]"),
        ({"x": X[:0]}, InvalidArgumentError, "batch"),
        ({"x": X.tolist()}, InvalidTypeError, "x is of type list"),
        ({"x": X.astype(np.complex64)}, UnsupportedError, "complex64"),
        ({"x": X.astype(np.float64), "w": W.astype(np.float64)}, tenon.Error, "float64"),
        ({"w": W.astype(np.float16)}, InvalidArgumentError, "float16"),
        ({"w": W[..., :4]}, InvalidArgumentError, r"expected \[6, 3, 2, 8\]"),
        ({"stride": 0}, InvalidArgumentError, "stride"),
        ({"stride": (1, 1, 1)}, InvalidArgumentError, "stride"),
        ({"stride": 1.5}, InvalidTypeError, "stride"),
        ({"stride": 2**70}, InvalidArgumentError, "stride"),
        ({"padding": -1}, InvalidArgumentError, "-1"),
        ({"padding": "same"}, InvalidTypeError, "padding"),
        ({"padding": (1, 1, 1)}, InvalidArgumentError, "padding"),
        ({"padding": 2}, InvalidArgumentError, r"\[2, 5, 8, 6\]"),
        ({"dilation": 9}, InvalidArgumentError, "covers 19"),
        ({"groups": 3}, InvalidArgumentError, "groups"),
        ({"output_size": -1}, InvalidArgumentError, "output_size"),
        ({"mode": "flip"}, InvalidArgumentError, "cross_correlation"),
        ({"algorithm": "winograd"}, UnsupportedError, "3x3"),
        ({"algorithm": 1}, InvalidTypeError, "algorithm"),
        ({"split_k": 0}, InvalidArgumentError, "split_k is 0"),
        ({"split_k": ("none", 2)}, InvalidArgumentError, "slices"),
        ({"split_k": 2, "split_k_slices": 3}, InvalidArgumentError, "at most one"),
        ({"threads": 10**9}, InvalidArgumentError, "threads"),
        ({"threads": 1, "context": tenon.Context(1)}, InvalidArgumentError, "not both"),
        ({"allow_winograd": "no"}, InvalidTypeError, "allow_winograd"),
        ({"input_zero_point": 3}, InvalidArgumentError, "zero_point"),
        ({"strides": 2}, InvalidTypeError, "strides"),
        ({"beta": 1}, InvalidArgumentError, "beta"),
        ({"alpha": "2"}, InvalidTypeError, "alpha"),
        ({"c": Y[:1]}, InvalidArgumentError, r"\[1, 5, 8, 6\]"),
        ({"bias": np.zeros(5, np.float32)}, InvalidArgumentError, "bias"),
        ({"scales": np.ones(6, np.float32)}, InvalidArgumentError, "scales"),
        ({"activation": "softmax"}, InvalidArgumentError, "relu"),
        ({"activation": ("relu", 6)}, InvalidArgumentError, "takes 0"),
        ({"activation": ("clamp", 6, 0)}, InvalidArgumentError, "lower bound"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_bad_input_leaves_the_output_untouched(options, error, text):
    out = np.full_like(Y, 7)
    with pytest.raises(error, match=text):
        fprop(out=out, **options)
    assert (out == 7).all()


def test_bad_memory_is_refused_untouched():
    plan = conv.Plan(conv.Problem((1, 4, 4, 8), (8, 1, 1, 8)), split_k=("parallel", 2))
    block = np.full(plan.workspace_bytes + 4096, 7, np.uint8)
    floats = block[:1024].view(np.float32)
    out, shifted = floats[:128].reshape(1, 4, 4, 8), floats[8:136].reshape(1, 4, 4, 8)
    given = {"a": np.ones_like(out), "b": np.ones((8, 1, 1, 8), np.float32), "out": out}
    rest = block[1024:]
    for change, text in [
        ({"a": out}, "overlap"),
        ({"c": shifted}, "overlap"),
        ({"bias": floats[:8]}, "overlap"),
        ({"workspace": block}, "overlap"),
        ({"workspace": rest[: plan.workspace_bytes - 1]}, "workspace"),
        ({"workspace": rest[::-1]}, "workspace"),
        ({"workspace": np.frombuffer(bytes(rest), np.uint8)}, "read-only"),
        ({"out": out.view(">f4")}, "byte order"),
        ({"out": np.lib.stride_tricks.as_strided(out, strides=(0, 0, 32, 4))}, "strides"),
        ({"stride": 2}, "stride"),
    ]:
        with pytest.raises(InvalidArgumentError, match=text):
            plan.run(**{**given, **change})
        assert (block == 7).all()
    assert (plan.run(**given, workspace=rest) == 8).all()


def test_a_refusal_has_a_reason():
    assert conv.why_not(PROBLEM, "dgrad") is None and conv.can_implement(PROBLEM, "dgrad")
    assert "stride" in conv.why_not(PROBLEM, "dgrad", stride_support="unity")
    assert not conv.can_implement(PROBLEM, "wgrad", dtype="int8")
    sparse = conv.Problem(X.shape, W.shape, dilation=2**30, output_size=2)
    assert "overflows" in conv.why_not(sparse, algorithm="few_channels")
    with pytest.raises(tenon.Error, match="wgrad"):
        conv.Plan(PROBLEM, "wgrad").pack_weights(X)
    with pytest.raises(InvalidArgumentError, match=r"\[2, 5, 8, 6\]"):
        conv.dgrad(Y, W, X.shape)
    with pytest.raises(tenon.OutOfMemoryError):
        conv.fprop(X, W, output_size=2**22)


def test_a_gpus_options_are_refused_on_the_cpu_but_tf32_is_only_a_permission():
    problem = conv.Problem((1, 2, 2, 1), (1, 1, 1, 1))
    for options in ({"tile": (64, 64)}, {"autotune": True}):
        assert "are for CUDA" in conv.why_not(problem, **options)
    for tile in [(64,), (0, 64), (64, 64, 32)]:
        with pytest.raises(InvalidArgumentError, match="expected numbers of rows"):
            conv.Plan(problem, tile=tile)
    x = np.full(problem.x_shape, 1 + 2**-20, np.float32)
    assert_array_equal(conv.fprop(x, np.ones(problem.w_shape, np.float32), allow_tf32=True), x)
