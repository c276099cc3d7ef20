"""Resize and Upsample against ONNX Runtime, in both layouts."""

import numpy as np
import pytest
from PIL import Image
from single_nodes import assert_agrees, check, model_of, node, normal

import tenon

TRANSFORMS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
both_layouts = pytest.mark.parametrize("channels_last", [False, True])


def floats(*values):
    return np.array(values, np.float32)


@both_layouts
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_every_mode(transform, channels_last):
    modes = [{"nearest_mode": rounding} for rounding in ROUNDINGS]
    modes += [{"mode": "linear"}, {"mode": "cubic"}, {"mode": "cubic", "exclude_outside": 1}]
    for settings in modes:
        for size in [(12, 16), (3, 19), (6, 5)]:
            check(
                "Resize",
                [normal(2, 19, 6, 8), None, None, [2, 19, *size]],
                channels_last=channels_last,
                coordinate_transformation_mode=transform,
                **settings,
            )


@both_layouts
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_cropping_extrapolates(mode, channels_last):
    check(
        "Resize",
        [normal(1, 5, 7, 9), floats(0, 0, -0.3, 0.2, 1, 1, 0.9, 1.4), None, [1, 5, 6, 11]],
        channels_last=channels_last,
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=7.0,
        mode=mode,
    )


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_axes_and_proportions(policy):
    inputs = [normal(1, 3, 8, 12), None, None, [9, 16]]
    check("Resize", inputs, axes=[3, 2], mode="linear", keep_aspect_ratio_policy=policy)


def test_antialiasing_matches_pillow():
    x = normal(1, 1, 40, 33)
    for mode, resampling in [("linear", Image.BILINEAR), ("cubic", Image.BICUBIC)]:
        settings = {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
        resize = node("Resize", ["x", "", "", "sizes"], ["y"], mode=mode, **settings)
        model = model_of([resize], {"x": x}, {"sizes": [1, 1, 11, 50]})
        expected = Image.fromarray(x[0, 0]).resize((50, 11), resampling)
        np.testing.assert_allclose(
            tenon.Session(model).run({"x": x})["y"][0, 0], expected, atol=2e-5
        )


@both_layouts
def test_other_ranks_dtypes_and_opsets(channels_last):
    def run(*args, **settings):
        check(*args, channels_last=channels_last, **settings)

    run("Resize", [normal(1, 3, 4, 5, 6), None, floats(1, 1, 2, 0.6, 1.5)], mode="linear")
    run("Resize", [normal(2, 3, 7), None, floats(1, 2, 3)])
    run("Resize", [normal(2, 3, 1, 1), None, floats(1, 1, 4, 3)])
    run("Resize", [normal(2, 3, 4, 4), None, floats(1, 1, 1, 1)], mode="linear")
    run("Resize", [abs(normal(1, 3, 4, 5) * 50).astype(np.uint8), None, floats(1, 1, 2, 1.5)])
    for mode in ["nearest", "linear"]:
        run("Resize", [normal(1, 3, 7, 5), floats(1, 1, 0.6, 2.5)], mode=mode, opset=10)
        run("Upsample", [normal(1, 3, 4, 5), floats(1, 1, 2, 3)], mode=mode, opset=9)
        run("Upsample", [normal(1, 3, 4, 5)], scales=[1.0, 1.0, 1.5, 2.0], mode=mode, opset=7)


@pytest.mark.parametrize("shape", [(2, 20, 6, 8), (20, 1, 1), (1,), (8,)])
def test_a_sum_after_it_is_fused(shape):
    feeds = {"x": normal(2, 4, 3, 4), "other": normal(*shape)}
    nodes = [
        node("Conv", ["x", "w"], ["small"]),
        node("Resize", ["small", "", "scales"], ["large"]),
        node("Add", ["other", "large"], ["y"]),
    ]
    model = model_of(nodes, feeds, {"w": normal(20, 4, 1, 1), "scales": floats(1, 1, 2, 2)})
    assert "Resize+Add" in [step.op_type for step in assert_agrees(model, feeds).profile(feeds)]


@pytest.mark.parametrize(
    ("constants", "settings", "message"),
    [
        ({"scales": floats(1, 1, 2)}, {}, "scales has 3 values; expected 4"),
        ({"scales": floats(1, 1, 0, 2)}, {}, "expected all above 0"),
        ({"scales": floats(1, 1, np.nan, 2)}, {}, "expected all above 0"),
        ({"scales": floats(1, 1, 1e30, 1e30)}, {}, "too large"),
        ({"sizes": [1, 1, -1, 2]}, {}, "cannot go from size 4 to -1"),
        ({"sizes": [1, 1, 2, 2], "scales": floats(1, 1, 2, 2)}, {}, "exactly one"),
        ({"sizes": [1, 1, 2, 2]}, {"mode": "area"}, 'mode is "area"'),
        ({"sizes": [2, 2]}, {"axes": [2, -2]}, "one axis twice"),
    ],
)
def test_bad_settings_are_named(constants, settings, message):
    names = [name if name in constants else "" for name in ["roi", "scales", "sizes"]]
    feeds = {"x": normal(1, 1, 4, 4)}
    model = model_of([node("Resize", ["x", *names], ["y"], **settings)], feeds, constants)
    with pytest.raises(tenon.Error, match=message):
        tenon.Session(model).run(feeds)
