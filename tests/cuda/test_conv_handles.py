"""Convolution's handles on a GPU: strides, packed weights, workspaces, streams and refusals."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conv_reference import OPERATORS, expected, integers, one_shot
from gpu import GPU
from gpu_conv import Case, cases, download, upload, upload_view
from numpy.testing import assert_array_equal
from processes import output_of

import tenon
from tenon import InvalidArgumentError, UnsupportedError, conv
from tenon.compat import cutlass

each_operator = pytest.mark.parametrize("operator", OPERATORS)
LAYER = conv.Problem((2, 6, 5, 16), (24, 3, 3, 16), padding=1)


def layer(operator="fprop"):
    return Case(np.random.default_rng(0), LAYER, operator)


@each_operator
def test_one_shot_calls_run_where_their_tensors_are(operator):
    for case in cases(operator, 3):
        result = one_shot(case.problem, operator, upload(case.a), upload(case.b))
        assert (type(result), result.device) == (tenon.Tensor, GPU)
        assert_array_equal(download(result), case.sums)


@each_operator
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_nchw_tensors_may_lie_either_way(operator, dtype):
    for case in cases(operator, 4, ["aligned", "few", "groups", "depthwise"]):
        views = [array.transpose(0, 3, 1, 2) for array in (case.a, case.b)]
        last = [upload_view(*pair, dtype)[1] for pair in zip((case.a, case.b), views)]
        for a, b in (last, [upload(view, dtype) for view in views]):
            result = one_shot(case.problem, operator, a, b, "nchw", output_dtype="float32")
            assert_array_equal(download(result), case.sums.transpose(0, 3, 1, 2))


# Each takes a tensor's elements from an array that is larger by so much along each axis.
WINDOWS = {
    "channels": ((0, 0, 0, 16), np.s_[..., 8:-8]),
    "misaligned": ((0, 0, 0, 8), np.s_[..., 3:-5]),
    "odd pixels": ((0, 0, 0, 1), np.s_[..., :-1]),
    "cropped": ((1, 2, 1, 0), np.s_[1:, 1:-1, :-1]),
    "reversed": ((0, 0, 0, 0), np.s_[::-1, :, ::-1]),
}


@each_operator
@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("split_k", [1, 2])
def test_any_strides_serve_and_nothing_between_is_written(operator, window, split_k):
    case, (margins, index) = layer(operator), WINDOWS[window]
    plan = case.plan("f16", split_k=split_k, output_dtype="float16")

    def within_nans(values):
        array = np.full(np.add(values.shape, margins), np.nan, np.float32)
        array[index] = values
        return array, *upload_view(array, array[index], "float16")

    c = case.addend()
    (_, _, a), (_, _, b), (array, whole, d) = map(within_nans, (case.a, case.b, c))
    plan.run(a, b, c=d, out=d)
    d.synchronize()
    array[index] = case.sums + c
    assert_array_equal(download(whole), array)


@each_operator
def test_inputs_may_be_broadcast_and_c_is_unread_without_beta(operator):
    case = layer(operator)
    plan, row, long = case.plan(), case.bias(), np.repeat(case.bias(), 2)
    case.a = np.broadcast_to(first := case.a[:1].copy(), case.a.shape)
    a, b, sums = (
        upload_view(first, case.a)[1],
        upload(case.b),
        expected(LAYER, operator, case.a, case.b),
    )
    c, bias = (
        upload_view(row, np.broadcast_to(row, sums.shape))[1],
        upload_view(long, long[::-2])[1],
    )
    case.assert_equal(plan, plan.run(a, b, c=c, beta=-2, bias=bias), sums - 2 * row + long[::-2])
    case.assert_equal(plan, plan.run(a, b, c=upload(sums * np.nan, "float32"), beta=0), sums)


@pytest.mark.parametrize(
    ("operator", "numbers"), [("fprop", "i8"), ("dgrad", "f32"), ("dgrad", "f16")]
)
def test_packed_weights_serve_other_images(operator, numbers):
    for case in cases(operator, 4, ["aligned", "few", "odd groups", "depthwise"]):
        plan, (n, *rest) = case.plan(numbers), case.problem.x_shape
        (a, w), settings = (
            case.inputs(plan),
            ["stride", "padding", "dilation", "groups", "output_size"],
        )
        larger = conv.Problem(
            (n + 1, *rest), w.shape, **{s: getattr(case.problem, s) for s in settings}
        )
        packed = conv.Plan(larger, operator, dtype=a.dtype, device=GPU).pack_weights(w)
        assert packed.nbytes >= case.b.size
        case.assert_equal(plan, plan.run(a, packed), case.sums)


@each_operator
def test_a_workspace_is_enough_wherever_it_starts(operator):
    context = tenon.Context(device=GPU)
    case = Case(np.random.default_rng(1), conv.Problem((1, 9, 9, 11), (13, 3, 3, 11)), operator)
    plan = case.plan(context=context, split_k=2)
    (a, b), out = case.inputs(plan), upload(case.addend())
    room = np.full(plan.workspace_bytes + 2, 7, np.uint8)
    whole, workspace = upload_view(room, room[1:-1])
    plan.run(a, b, out=out, workspace=workspace)
    workspace.synchronize()
    case.assert_equal(plan, out, case.sums)
    assert context.memory_statistics("device").peak_bytes == 0
    assert download(whole)[[0, -1]].tolist() == [7, 7]
    with pytest.raises(InvalidArgumentError, match="the workspace has"):
        plan.run(a, b, workspace=upload(room[3:]))
    with pytest.raises(InvalidArgumentError, match="workspace is on cpu:0; expected cuda:0"):
        plan.run(a, b, workspace=room)


def test_threads_share_a_plan_and_contexts_pass_results_on():
    case, problem = layer(), conv.Problem((2, 6, 5, 24), (8, 1, 1, 24))
    first = case.plan(split_k=3, context=tenon.Context(device=GPU))
    second = conv.Plan(problem, context=tenon.Context(device=GPU))
    (x, w), mix = case.inputs(first), integers(case.rng, problem.w_shape)

    def both(alpha):
        return download(second.run(first.run(x, w, alpha=alpha), upload(mix)))

    with ThreadPoolExecutor(4) as pool:
        for alpha, result in enumerate(pool.map(both, range(4))):
            assert_array_equal(result, alpha * expected(problem, "fprop", case.sums, mix))


@pytest.mark.two_gpus
def test_a_plan_runs_on_its_own_gpu():
    case = layer()
    plan, (x, w) = conv.Plan(LAYER, device="cuda:1"), (upload(case.a), upload(case.b))
    y = plan.run(x.to("cuda:1"), w.to("cuda:1"))
    assert y.device == "cuda:1"
    assert_array_equal(download(y), case.sums)
    with pytest.raises(InvalidArgumentError, match="w is on cuda:0; expected cuda:1"):
        plan.run(x.to("cuda:1"), w)
    with pytest.raises(InvalidArgumentError, match="packed filter is on cuda:0; expected cuda:1"):
        plan.run(x.to("cuda:1"), case.plan().pack_weights(w))


def test_a_timed_plan_keeps_to_its_options():
    case = Case(np.random.default_rng(2), conv.Problem((1, 2, 2, 48), (8, 1, 1, 48)), "fprop")
    plan = case.plan(autotune=True, tile=(64, 64))
    assert plan.kernel == "fprop_64x64_f32_cuda"
    case.check(plan)


def test_a_deep_product_with_few_tiles_is_split_to_fill_the_gpu():
    code = """
        for x, w in [((1, 7, 7, 512), (512, 3, 3, 512)), ((256, 56, 56, 64), (256, 1, 1, 64))]:
            print(tenon.conv.Plan(tenon.conv.Problem(x, w), device="cuda").split_k)
    """
    assert output_of(code, multiprocessors=132).split() == ["parallel", "none"]


@pytest.mark.parametrize(
    ("x", "w", "settings", "options", "reason"),
    [
        ((1, 8, 8, 8), (8, 3, 3, 8), {}, {"algorithm": "winograd"}, "winograd is for the CPU"),
        ((1, 8, 8, 8), (8, 3, 3, 8), {}, {"tile": (32, 32)}, r"one of \[\[128, 64\], \[64, 64\]\]"),
        (
            (1, 8, 8, 8),
            (8, 3, 3, 1),
            {"groups": 8},
            {"algorithm": "depthwise", "tile": (64, 64)},
            "no choice of tile",
        ),
        ((1, 8, 8, 3), (8, 3, 3, 3), {}, {"algorithm": "fixed_channels"}, "3 channels"),
        ((1, 1, 2**29 + 1, 1), (1, 1, 1, 1), {}, {}, "width is 536870913"),
        ((1, 1, 1, 1), (1, 2, 1, 1), {"dilation": 2**30, "output_size": (1, 1)}, {}, "height is"),
        ((2**12, 2**10, 2**10, 4), (1, 1, 1, 4), {}, {}, "A has 4294967296 runs"),
        ((2**8, 2**10, 2**10, 4), (64, 1, 1, 4), {}, {}, "the result has 4294967296 runs"),
        (
            (1, 300, 300, 1),
            (1, 1, 1, 1),
            {"stride": 300},
            {"operator": "dgrad"},
            "300 x 300 phases",
        ),
        ((1, 8, 8, 8), (8, 1, 1, 8), {}, {"operator": "wgrad", "dtype": "int8"}, "only fprop"),
    ],
)
def test_a_problem_beyond_the_kernels_is_refused(x, w, settings, options, reason):
    problem = conv.Problem(x, w, **settings)
    assert not conv.can_implement(problem, device=GPU, **options)
    with pytest.raises(UnsupportedError, match=reason):
        conv.Plan(problem, device=GPU, **options)


def test_a_refused_run_writes_nothing_and_the_plan_lives():
    case = layer()
    plan, on_cpu, before = case.plan(), conv.Plan(LAYER), case.addend()
    (x, w), out = case.inputs(plan), upload(before)
    for a, b, more, reason in [
        (case.a, w, {}, "x is on cpu:0; expected cuda:0"),
        (x, case.b, {}, "w is on cpu:0"),
        (x, w, {"bias": case.bias()}, "the bias is on cpu:0"),
        (x, w, {"c": before}, "C is on cpu:0"),
        (x, on_cpu.pack_weights(case.b), {}, "packed filter is on cpu:0"),
        (x, layer("dgrad").plan().pack_weights(w), {}, "packed for another operator"),
        (x.to(dtype="float16"), w, {}, "x has dtype float16"),
        (w, w, {}, "x has shape"),
    ]:
        with pytest.raises(InvalidArgumentError, match=reason):
            plan.run(a, b, out=out, **more)
    with pytest.raises(InvalidArgumentError, match="y is on cpu:0"):
        plan.run(x, w, out=before)
    with pytest.raises(InvalidArgumentError, match="x is on cuda:0; expected cpu:0"):
        on_cpu.run(x, w)
    with pytest.raises(InvalidArgumentError, match="y overlaps x"):
        conv.fprop(x, upload(np.ones((16, 1, 1, 16), np.float32)), out=x)
    assert_array_equal(download(out), before)
    case.check(plan)


def problem_size(c, k, slices=1):
    mode = cutlass.conv.Mode.convolution
    return cutlass.conv.Conv2dProblemSize(
        1, 5, 6, c, k, 3, 3, 3, 3, 1, 1, 2, 2, 1, 1, mode, slices, 1
    )


@each_operator
def test_cutlass_takes_flat_arrays_or_refs_on_a_gpu(operator):
    size, kind = problem_size(8, 16, slices=2), getattr(cutlass.conv.Operator, operator)
    case = Case(np.random.default_rng(3), cutlass.conv.tenon_problem(size), operator)
    c = case.addend()
    flat = [upload(array.ravel(), "float16") for array in (case.a, case.b, c, c)]
    cutlass.conv.run(kind, size, *flat, alpha=2, beta=2)
    assert_array_equal(download(flat[3]), 2 * (case.sums + c).ravel())

    layouts = [
        cutlass.TensorNHWC.packed(cutlass.Tensor4DCoord(*t.shape)) for t in (case.a, case.b, c)
    ]
    a, b, d = (cutlass.TensorRefF16NHWC(t.address, layout) for t, layout in zip(flat, layouts))
    cutlass.conv.run(kind, size, a, b, d, d, beta=-1, device=GPU)
    assert_array_equal(download(flat[2]), (case.sums - c).ravel())


def test_cutlass_takes_interleaved_bytes_on_a_gpu():
    size = problem_size(32, 32)
    case = Case(np.random.default_rng(4), cutlass.conv.tenon_problem(size), "fprop")
    x = conv.interleave(upload(case.a, "int8"), "activations")
    w = conv.reorder_filters(conv.interleave(upload(case.b, "int8"), "filters"))
    y, layout = (
        tenon.Tensor.zeros([size.output_size()], "int8", device=GPU),
        cutlass.TensorNC32HW32,
    )
    cutlass.conv.run(
        cutlass.conv.Operator.fprop, size, x, w, None, y, layout=layout, reordered=True
    )
    assert_array_equal(download(y), case.sums.clip(-128, 127).ravel())
