"""Pooling, sampling and detection operators against ONNX Runtime, in both layouts."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from single_nodes import assert_agrees, check, model_of, node, normal

import tenon

both_layouts = pytest.mark.parametrize("channels_last", [False, True])
WINDOWS = [
    {"kernel_shape": [3], "strides": [2], "pads": [1, 0], "ceil_mode": 1},
    {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [1, 0, 0, 2], "dilations": [2, 1]},
    {"kernel_shape": [2, 3, 2], "strides": [1, 2, 2], "pads": [0, 1, 1, 1, 0, 0]},
    {"kernel_shape": [3, 2, 2], "strides": [2, 2, 1], "auto_pad": "SAME_LOWER"},
]


@both_layouts
@pytest.mark.parametrize("window", WINDOWS)
def test_pools(window, channels_last):
    x = normal(2, 5, *(6, 7, 5)[: len(window["kernel_shape"])])
    for op_type, values, settings in [
        ("MaxPool", x, {}),
        ("MaxPool", x.round(), {"outputs": 2}),
        ("MaxPool", x, {"outputs": 2, "storage_order": 1}),
        ("MaxPool", (x * 20).astype(np.int8), {}),
        ("MaxPool", abs(x * 50).astype(np.uint8), {"outputs": 2}),
        ("AveragePool", x, {}),
        ("AveragePool", x, {"count_include_pad": 1}),
        ("LpPool", x, {"p": 3}),
    ]:
        check(op_type, [values], channels_last=channels_last, **window, **settings)


@both_layouts
def test_norms(channels_last):
    check("GlobalLpPool", [normal(2, 3, 4, 5)], channels_last=channels_last, p=1)
    check("LRN", [normal(2, 9, 4, 5)], channels_last=channels_last, size=5, alpha=0.7, bias=2.0)


def test_unpooling_returns_the_maxima_to_their_places():
    window, feeds = {"kernel_shape": [2, 3], "strides": [2, 3]}, {"x": normal(2, 3, 6, 9)}
    nodes = [
        node("MaxPool", ["x"], ["maxima", "places"], **window),
        node("MaxUnpool", ["maxima", "places"], ["y"], **window),
    ]
    assert_agrees(model_of(nodes, feeds), feeds)


@both_layouts
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample(align_corners, padding_mode, channels_last):
    settings = {"align_corners": align_corners, "padding_mode": padding_mode, "opset": 20}
    settings.update(constant=False, channels_last=channels_last)
    for mode in ["nearest", "linear"]:
        check("GridSample", [normal(2, 3, 4, 6), normal(2, 5, 7, 2) * 2], mode=mode, **settings)
        check("GridSample", [normal(1, 2, 3, 4, 5), normal(1, 2, 4, 3, 3)], mode=mode, **settings)
    check("GridSample", [normal(2, 3, 4, 6), normal(2, 5, 7, 2) * 2], mode="cubic", **settings)


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_wild_grids_stay_inside_the_image(mode, padding_mode):
    wild = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 0], np.float32)
    feeds = {
        "x": np.ones((1, 1, 1, 3), np.float32),
        "grid": np.dstack(np.meshgrid(wild, wild))[None],
    }
    sample = node("GridSample", ["x", "grid"], ["y"], mode=mode, padding_mode=padding_mode)
    y = tenon.Session(model_of([sample], feeds, opset=20)).run(feeds)["y"]
    assert np.isin(y[~np.isnan(y)].round(4), [0, 1]).all()
    assert y[0, 0, -1, -1] == pytest.approx(1)


@pytest.mark.parametrize("align_corners", [0, 1])
def test_affine_grid(align_corners):
    check("AffineGrid", [normal(2, 2, 3), [2, 1, 4, 5]], align_corners=align_corners, opset=20)
    check("AffineGrid", [normal(1, 3, 4), [1, 1, 2, 4, 3]], align_corners=align_corners, opset=20)


@both_layouts
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(opset, channels_last):
    regions = np.array(
        [[0, 0, 19, 15], [3.3, 2.1, 4, 9], [-9, -7, 30, 8], [5, 5, 5, 5]], np.float32
    )
    inputs = [normal(2, 3, 8, 10), regions, [1, 0, 1, 0]]
    settings = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "opset": opset}
    for more in [{}, {"sampling_ratio": 2}, {"sampling_ratio": 1, "mode": "max"}]:
        check("RoiAlign", inputs, constant=False, channels_last=channels_last, **settings, **more)


def test_col2im():
    settings = {"strides": [2, 1], "pads": [1, 0, 0, 1], "dilations": [1, 2]}
    check("Col2Im", [normal(2, 18, 15), [5, 8], [2, 3]], **settings)
    check("Col2Im", [normal(1, 8, 24), [3, 4, 4], [2, 1, 2]])


@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 1), (1, 2), (2, 4)])
def test_deform_conv_matches_the_reference_evaluator(groups, offset_groups):
    feeds = {
        "x": normal(2, 4, 5, 4),
        "w": normal(6, 4 // groups, 2, 3),
        "offset": normal(2, offset_groups * 12, 3, 3),
        "b": normal(6),
        "mask": normal(2, offset_groups * 6, 3, 3),
    }
    settings = {"group": groups, "offset_group": offset_groups, "strides": [2, 1]}
    model = model_of([node("DeformConv", feeds, ["y"], pads=[1, 1, 0, 0], **settings)], feeds)
    (expected,) = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_allclose(tenon.Session(model).run(feeds)["y"], expected, atol=2e-5)


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize("most", [0, 3, 2**62])
def test_non_max_suppression(most, center_point_box):
    thresholds = [np.array([0.2], np.float32), np.array([-0.5], np.float32)]
    inputs = [abs(normal(2, 40, 4)), normal(2, 3, 40), [most], *thresholds]
    check("NonMaxSuppression", inputs, center_point_box=center_point_box)


def test_scores_of_either_zero_are_equal():
    feeds = {"boxes": np.float32([[[0, 0, 1, 1]] * 2]), "scores": np.float32([[[-0.0, 0.0]]])}
    model = model_of([node("NonMaxSuppression", [*feeds, "most"], ["y"])], feeds, {"most": [2]})
    assert tenon.Session(model).run(feeds)["y"].tolist() == [[0, 0, 0]]


X, BOX = normal(1, 2, 4, 4), np.array([[0, 0, 2, 2]], np.float32)


@pytest.mark.parametrize(
    ("op_type", "inputs", "settings", "message"),
    [
        ("MaxUnpool", [X, np.full(X.shape, 50)], {"kernel_shape": [2, 2]}, "index 50 is outside"),
        ("MaxUnpool", [X, np.full(X.shape, -1)], {"kernel_shape": [2, 2]}, "index -1 is outside"),
        ("RoiAlign", [X, BOX, [1]], {}, "region 0 is of image 1, but there are 1"),
        ("RoiAlign", [X, BOX * 1e30, [0]], {}, "bins of more than"),
        ("RoiAlign", [X, BOX, [0, 0]], {}, r"rois has shape \[1, 4\]; expected \[2, 4\]"),
        ("GridSample", [X, normal(1, 3, 3, 3)], {}, "the grid has shape"),
        ("AffineGrid", [normal(1, 3, 3), [1, 1, 2, 2]], {}, "theta has shape"),
        ("Col2Im", [normal(1, 4, 8), [4, 4], [2, 2]], {}, r"expected \[N, C \* 4, 9\]"),
        ("DeformConv", [X, normal(1, 2, 2, 2), X], {}, "the offset has shape"),
        ("LpPool", [X], {"kernel_shape": [2, 2], "p": 0}, "p is 0"),
        ("LRN", [X], {"size": 0}, "size is 0"),
        ("NonMaxSuppression", [BOX[None], normal(1, 1, 2)], {}, "the boxes have shape"),
    ],
)
def test_bad_input_is_named(op_type, inputs, settings, message):
    constants = {f"in{index}": value for index, value in enumerate(inputs)}
    nodes = [node(op_type, constants, ["y"], **settings)]
    feeds = {"in0": constants.pop("in0")}
    with pytest.raises(tenon.Error, match=message):
        tenon.Session(model_of(nodes, feeds, constants, opset=20)).run(feeds)
