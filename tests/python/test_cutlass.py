"""tenon.compat.cutlass, against the formulas of CUTLASS 3.0."""

import copy
import itertools

import numpy as np
import pytest
from conv_reference import expected, integers
from numpy.testing import assert_array_equal

import tenon
from tenon.compat import cutlass
from tenon.compat.cutlass import MatrixCoord, Tensor4DCoord, conv
from tenon.compat.cutlass.conv import IteratorAlgorithm, Mode, Operator, SplitKMode

RNG = np.random.default_rng(0)


def size_of(image, weights, pad=(0, 0), stride=(1, 1), dilation=(1, 1), **rest):
    return conv.Conv2dProblemSize(
        Tensor4DCoord(*image),
        Tensor4DCoord(*weights),
        Tensor4DCoord(pad[0], 99, pad[1], 99),
        MatrixCoord(*stride),
        MatrixCoord(*dilation),
        rest.get("mode", Mode.cross_correlation),
        rest.get("slices", 1),
        rest.get("groups", 1),
    )


def tensors(operator, size, dtype=np.float32):
    """A, B and C, and the sums that A and B give."""
    extents = [getattr(conv, f"implicit_gemm_tensor_{x}_extent")(operator, size) for x in "abc"]
    a, b, c = (integers(RNG, tuple(extent), dtype, 2) for extent in extents)
    return a, b, c, expected(conv.tenon_problem(size), operator.name, a, b)


def test_the_enums_have_their_numbers():
    for enum, names in [
        (Operator, "fprop dgrad wgrad"),
        (Mode, "cross_correlation convolution"),
        (IteratorAlgorithm, "analytic optimized fixed_channels few_channels"),
        (conv.StrideSupport, "strided unity"),
        (SplitKMode, "None Serial Parallel"),
    ]:
        assert list(enum.__members__) == names.split()
        assert [int(getattr(enum, name)) for name in names.split()] == list(range(len(enum)))
    assert Operator.fprop and Operator.fprop != Mode.cross_correlation


def test_the_first_constructor_takes_its_sizes_as_given():
    size = conv.Conv2dProblemSize(*range(1, 16), Mode.convolution, 16, 17)
    names = "N H W C K R S P Q pad_h pad_w stride_h stride_w dilation_h dilation_w"
    values = [getattr(size, name) for name in [*names.split(), "split_k_slices", "groups"]]
    assert values == list(range(1, 18)) and size.mode is Mode.convolution
    size.H = -5
    assert (size.H, size.P) == (-5, 8)
    changed = size.reset_split_k_slices(3)
    assert (changed.split_k_slices, size.split_k_slices, copy.deepcopy(changed).H) == (3, 16, -5)


def test_the_second_constructor_keeps_cutlasss_formula():
    size = size_of((2, 9, 12, 8), (6, 3, 2, 777), pad=(1, 2), stride=(2, 3), groups=2)
    assert (size.pad_h, size.pad_w) == (1, 2)
    extents = size.activation_extent(), size.filter_extent(), size.output_extent()
    assert extents == ((2, 9, 12, 8), (6, 3, 2, 4), (2, 5, 5, 6))
    assert (size.activation_size(), size.filter_size(), size.output_size()) == (1728, 144, 300)
    assert size_of((1, 8, 8, 1), (1, 3, 3, 1), dilation=(2, 1)).output_extent() == (1, 3, 6, 1)
    assert size_of((1, 2, 2, 1), (1, 3, 3, 1), stride=(2, 1)).output_extent() == (1, 1, 0, 1)
    assert size_of((64, 1024, 1024, 64), (1, 1, 1, 64)).activation_size() == 2**32


def test_the_implicit_gemm():
    size = size_of((2, 9, 7, 8), (6, 3, 2, 4), groups=2)
    x, w, y = (2, 9, 7, 8), (6, 3, 2, 4), (2, 7, 6, 6)
    for operator, product, extents in [
        (Operator.fprop, (84, 6, 24), (x, w, y)),
        (Operator.dgrad, (126, 8, 36), (y, w, x)),
        (Operator.wgrad, (6, 48, 84), (y, x, w)),
    ]:
        gemm = conv.implicit_gemm_problem_size(operator, size)
        assert (gemm.m(), gemm.n(), gemm.k()) == product
        assert (gemm.mk(), gemm.kn(), gemm.mn()) == (product[::2], product[:0:-1], product[:2])
        for name, extent in zip("abc", extents):
            found = getattr(conv, f"implicit_gemm_tensor_{name}_extent")(operator, size)
            assert tuple(found.at(axis) for axis in range(4)) == extent
            count = getattr(conv, f"implicit_gemm_tensor_{name}_size")(operator, size)
            assert count == found.size() == np.prod(extent)


def test_layouts_refs_and_scalars():
    extent = Tensor4DCoord(n=2, h=3, w=5, c=64)
    assert cutlass.TensorNHWC.packed(extent).stride() == (64, 320, 960)
    assert cutlass.TensorNC32HW32.packed(extent).stride() == (160, 480, 960)
    layout = cutlass.TensorC32RSK32.packed(extent)
    assert layout.stride() == (64, 320, 960)
    ref = cutlass.get_tensor_ref(4096, cutlass.int8(0), layout)
    assert (type(ref), ref.data(), ref.layout()) == (cutlass.TensorRefS8C32RSK32, 4096, layout)
    assert (cutlass.float16(-2).storage, cutlass.bfloat16(1.00390625).storage) == (0xC000, 0x3F80)
    assert [kind(2.5).value() for kind in (cutlass.int32, cutlass.bfloat16)] == [2, 2.5]


SIZES = [
    ((1, 1, 1, 8), (8, 1, 1, 8), {}),
    ((2, 7, 9, 16), (8, 4, 5, 16), {"pad": (1, 1)}),
    ((1, 11, 7, 8), (8, 1, 1, 8), {"pad": (1, 0), "stride": (3, 2)}),
    ((1, 5, 3, 8), (12, 3, 7, 8), {"pad": (11, 7), "stride": (3, 5)}),
    ((1, 9, 8, 8), (8, 3, 3, 8), {"dilation": (2, 2), "stride": (1, 2)}),
    ((1, 6, 6, 24), (12, 3, 3, 8), {"groups": 3}),
]


@pytest.mark.parametrize("operator", Operator)
@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_problems_run_exactly(operator, mode, dtype):
    algorithms = [None, IteratorAlgorithm.analytic, IteratorAlgorithm.optimized]
    splits = [(getattr(SplitKMode, "None"), 1), (SplitKMode.Serial, 3), (SplitKMode.Parallel, 201)]
    for (image, weights, geometry), (split, slices) in itertools.product(SIZES, splits):
        size = size_of(image, weights, mode=mode, slices=slices, **geometry)
        a, b, c, sums = tensors(operator, size, dtype)
        for algorithm in algorithms:
            d, kernel = np.empty_like(c), {"iterator_algorithm": algorithm, "split_k_mode": split}
            assert conv.can_implement(operator, size, dtype, **kernel)
            conv.run(operator, size, a.ravel(), b, c, d.ravel(), alpha=2, beta=2, **kernel)
            assert_array_equal(d, 2 * sums + 2 * c, err_msg=repr(size))


FAMILIES = {
    "tiny": ((3, 7, 9, 8), (8, 6, 7, 8), {"pad": (1, 1)}),
    "stride above the filter": ((1, 13, 11, 8), (8, 2, 2, 8), {"stride": (3, 3)}),
    "medium": ((1, 5, 4, 272), (504, 3, 2, 272), {"pad": (1, 1)}),
    "stem": ((1, 224, 224, 8), (8, 7, 7, 8), {"pad": (3, 3), "stride": (2, 2)}),
    "unequal strides": ((1, 19, 9, 8), (16, 3, 3, 8), {"pad": (4, 5), "stride": (6, 2)}),
    "large batch": ((32, 6, 5, 8), (8, 3, 3, 8), {"stride": (3, 4)}),
    "wide groups": ((1, 4, 4, 72), (272, 3, 3, 36), {"groups": 2}),
    "narrow groups": ((1, 4, 4, 32), (16, 1, 1, 8), {"groups": 4}),
    "depthwise": ((1, 9, 8, 24), (24, 5, 5, 1), {"pad": (2, 2), "groups": 24}),
}


@pytest.mark.parametrize("operator", Operator)
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_runs_exactly(operator, family):
    image, weights, geometry = FAMILIES[family]
    size = size_of(image, weights, **geometry)
    a, b, d, sums = tensors(operator, size)
    for algorithm in (None, IteratorAlgorithm.analytic, IteratorAlgorithm.optimized):
        d.fill(np.nan)
        conv.run(operator, size, a, b, None, d, iterator_algorithm=algorithm)
        assert_array_equal(d, sums)


@pytest.mark.parametrize("operator", Operator)
def test_explicit_p_and_q_stand_for_trailing_padding(operator):
    size = size_of((2, 7, 6, 8), (8, 3, 3, 8), stride=(2, 1))
    size.P, size.Q = size.P + 2, size.Q - 1
    a, b, d, sums = tensors(operator, size)
    conv.run(operator, size, a, b, None, d)
    assert_array_equal(d, sums)


@pytest.mark.parametrize("operator", Operator)
def test_a_deep_layer_in_any_number_of_slices(operator):
    size = size_of((1, 17, 11, 288), (160, 3, 3, 288), pad=(1, 1))
    a, b, c, sums = tensors(operator, size)
    modes = (SplitKMode.Serial, SplitKMode.Parallel)
    for mode, slices in itertools.product(modes, (1, 2, 3, 4, 201)):
        d, sliced = np.empty_like(c), size.reset_split_k_slices(slices)
        conv.run(operator, sliced, a, b, c, d, alpha=2, beta=2, split_k_mode=mode)
        assert_array_equal(d, 2 * sums + 2 * c)


@pytest.mark.parametrize("name", ["fixed_channels", "few_channels"])
def test_the_small_channel_algorithms_run(name):
    for channels, side, stride in itertools.product((2, 4, 8), (3, 5, 7), (1, 2)):
        size = size_of((1, 16, 16, channels), (8, side, side, channels), (1, 1), (stride, stride))
        a, b, d, sums = tensors(Operator.fprop, size)
        conv.run(Operator.fprop, size, a, b, None, d, iterator_algorithm=IteratorAlgorithm[name])
        assert_array_equal(d, sums)


def test_c_may_be_d_a_bias_or_unread_and_a_ref_may_have_gaps():
    size = size_of((2, 5, 4, 3), (6, 3, 3, 3), pad=(1, 1))
    a, b, _, sums = tensors(Operator.fprop, size)
    d, bias = np.full(sums.shape, np.nan, np.float32), np.arange(6, dtype=np.float32)
    conv.run(Operator.fprop, size, a, b, d, d)
    conv.run(Operator.fprop, size, a, b, d, d, beta=cutlass.float32(2))
    assert_array_equal(d, 3 * sums)
    conv.run(Operator.fprop, size, a, b, bias, d, beta=1)
    assert_array_equal(d, sums + bias)

    wide = np.zeros((2, 5, 4, 10), np.float32)
    layout = cutlass.TensorNHWC.packed(Tensor4DCoord(*wide.shape))
    c_ref = cutlass.TensorRefF32NHWC(bias.ctypes.data, cutlass.TensorNHWC(0, 0, 0))
    d_ref = cutlass.TensorRefF32NHWC(wide.ctypes.data, layout)
    conv.run(Operator.fprop, size, a, b, c_ref, d_ref, beta=1)
    assert_array_equal(wide, np.pad(sums + bias, [(0, 0)] * 3 + [(0, 4)]))


def scattered(array, layout):
    """The flat buffer, by the layout's formula for an offset."""
    (N, H, W, C), (n, h, w, c) = array.shape, np.indices(array.shape)
    if layout is cutlass.TensorNC32HW32:
        offset = (((n * (C // 32) + c // 32) * H + h) * W + w) * 32 + c % 32
    else:
        offset = (((c // 32 * H + h) * W + w) * N + n) * 32 + c % 32
    flat = np.empty(array.size, np.int8)
    flat[offset] = array
    return flat


def int8_ref(flat, layout, shape):
    packed = layout.packed(Tensor4DCoord(*shape))
    return cutlass.get_tensor_ref(flat.ctypes.data, cutlass.int8(0), packed)


@pytest.mark.parametrize("as_refs", [False, True])
@pytest.mark.parametrize("reordered", [False, True])
def test_interleaved_int8(as_refs, reordered):
    size = size_of((2, 5, 4, 64), (96, 3, 2, 64), pad=(1, 0))
    a, b, c, sums = tensors(Operator.fprop, size, np.int8)
    images, filters = cutlass.TensorNC32HW32, cutlass.TensorC32RSK32
    given = [(a, images), (b, filters), (c, images), (0 * c, images)]
    flats = [scattered(*pair) for pair in given]
    if reordered:
        conv.host.reorder_convK(flats[1], flats[1].copy(), Operator.fprop, size)
    refs = [int8_ref(flat, layout, array.shape) for flat, (array, layout) in zip(flats, given)]
    options = {"alpha": 2, "beta": 3, "reordered": reordered}
    if as_refs:
        conv.run(Operator.fprop, size, *refs, **options)
    else:
        conv.run(Operator.fprop, size, *flats, layout=images, **options)
    assert_array_equal(flats[3], scattered(np.clip(2 * sums + 3 * c, -128, 127), images))


def test_reorder_convk_moves_output_channels():
    size, layout = size_of((1, 4, 4, 64), (64, 3, 2, 64)), cutlass.TensorC32RSK32
    w = RNG.integers(-128, 128, (64, 3, 2, 64), np.int8)
    j = np.arange(64)
    places = j // 32 * 32 + j % 8 // 2 * 8 + j % 32 // 8 * 2 + j % 2
    assert list(places[:10]) == [0, 1, 8, 9, 16, 17, 24, 25, 2, 3]
    moved = np.empty_like(w)
    moved[places] = w
    src = scattered(w, layout)
    for operator in (Operator.fprop, Operator.dgrad):
        dest = np.zeros_like(src)
        refs = (int8_ref(flat, layout, w.shape) for flat in (dest, src))
        assert conv.host.reorder_convK(*refs, operator, size) is None
        assert_array_equal(dest, scattered(moved, layout))


def test_wrong_types_are_type_errors_of_tenons():
    size = size_of((1, 4, 4, 8), (8, 1, 1, 8))
    for call in [
        lambda: conv.Conv2dProblemSize(1, 2, 3),
        lambda: conv.Conv2dProblemSize(*range(18)),
        lambda: setattr(size, "N", 1.5),
        lambda: Tensor4DCoord(1, 2, 3, "4"),
        lambda: conv.implicit_gemm_problem_size(0, size),
        lambda: cutlass.TensorNHWC.packed((1, 2, 3, 4)),
        lambda: cutlass.get_tensor_ref(0, cutlass.float32(0), cutlass.TensorNC32HW32(1, 1, 1)),
        lambda: conv.can_implement(Operator.fprop, size, split_k_mode="Serial"),
    ]:
        with pytest.raises(TypeError) as caught:
            call()
        assert isinstance(caught.value, tenon.Error)


def test_what_cutlass_would_crash_on_is_refused():
    size = size_of((1, 4, 4, 32), (64, 1, 1, 32), stride=(2, 2))
    a, b, d, _ = tensors(Operator.fprop, size, np.int8)
    before, empty, unity = d.copy(), copy.copy(size), conv.StrideSupport.unity
    empty.P = 0
    assert not conv.can_implement(Operator.fprop, empty)
    assert not conv.can_implement(Operator.dgrad, size, stride_support=unity)
    ref = int8_ref(b, cutlass.TensorC32RSK32, b.shape)
    null = cutlass.TensorRefS8NHWC(0, cutlass.TensorNHWC(32, 128, 512))
    for call, text in [
        (lambda: size_of(a.shape, b.shape, stride=(0, 1)), "stride_h is 0"),
        (lambda: conv.run(Operator.fprop, empty, a, b, None, d), "output"),
        (lambda: conv.run(Operator.fprop, size, a.ravel()[1:], b, None, d), "512 elements"),
        (lambda: conv.run(Operator.fprop, size, null, b, None, d), "NULL"),
        (lambda: conv.run(Operator.fprop, size, a, b, None, d, beta=1), "beta"),
        (lambda: conv.run(Operator.fprop, size, a, b, None, d, reordered=True), "C32RSK32"),
        (lambda: conv.host.reorder_convK(d, b, Operator.fprop, size), "2048 elements"),
        (lambda: conv.host.reorder_convK(ref, ref, Operator.dgrad, size), "first stride"),
    ]:
        with pytest.raises(RuntimeError, match=text) as caught:
            call()
        assert isinstance(caught.value, tenon.Error)
    assert_array_equal(d, before)
