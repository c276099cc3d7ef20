"""Small nodes that could ask for endless work or memory: most have a huge axis and no elements."""

import numpy as np
import pytest
from single_nodes import model_of, node

import tenon

HUGE = 1 << 40
WIDEST_WINDOW = (1 << 31) - 1


def empty(*shape, dtype=np.float32):
    return np.empty(shape, dtype)


def run(op_type, inputs, opset=23, **settings):
    feeds = {f"in{index}": value for index, value in enumerate(inputs)}
    model = model_of([node(op_type, list(feeds), ["y"], **settings)], feeds, opset=opset)
    return tenon.Session(model).run(feeds)["y"]


ONE = np.ones(1, np.float32)
EMPTY_RESULTS = {
    "Attention": ([empty(0, 1, 1, 1), empty(0, 1, HUGE, 1), empty(0, 1, HUGE, 1), ONE], {}),
    "DequantizeLinear": ([empty(0, HUGE, dtype=np.int8), empty(0, 1)], {"block_size": HUGE}),
    "GatherND": ([empty(0), empty(HUGE, 0, dtype=np.int64)], {}),
    "LayerNormalization": ([empty(0, HUGE), ONE], {}),
}


@pytest.mark.parametrize("op_type", EMPTY_RESULTS)
def test_an_empty_result_takes_no_work(op_type):
    inputs, settings = EMPTY_RESULTS[op_type]
    assert run(op_type, inputs, **settings).size == 0


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int8])
def test_a_tall_window_passes_over_an_image_of_no_width(dtype):
    image = empty(64, 1, WIDEST_WINDOW, 0, dtype=dtype)
    y = run("MaxPool", [image], kernel_shape=[WIDEST_WINDOW, 1], pads=[0, 1, 0, 0])
    least = -np.inf if dtype == np.float32 else np.iinfo(dtype).min
    np.testing.assert_array_equal(y, np.full((64, 1, 1, 1), least, dtype))


def test_ceil_mode_may_leave_no_window():
    settings = {"kernel_shape": [1] * 3, "strides": [2] * 3, "ceil_mode": 1, "count_include_pad": 1}
    assert run("AveragePool", [empty(1, 1, 0, 1, 1)], **settings).shape == (1, 1, 0, 1, 1)


@pytest.mark.parametrize(
    ("op_type", "inputs"),
    [
        ("Attention", [empty(0, 1, HUGE, 1)] * 3),
        ("MatMulInteger", [empty(*stack, 0, 0, dtype=np.int8) for stack in [(HUGE, 1), (1, HUGE)]]),
    ],
)
def test_sizes_whose_product_overflows_are_refused(op_type, inputs):
    with pytest.raises(tenon.Error, match="too large"):
        run(op_type, inputs)


def test_unsqueeze_counts_its_axes_before_it_compares_them():
    with pytest.raises(tenon.Error, match="at most 32"):
        run("Unsqueeze", [ONE, np.arange(1 << 20)])


def test_resize_counts_its_scales_before_it_copies_them():
    nodes = [
        node("Expand", ["one", "size"], ["scales"]),
        node("Resize", ["x", "", "scales"], ["y"]),
    ]
    model = model_of(nodes, {"x": ONE}, {"one": ONE, "size": np.array([1000])})
    with pytest.raises(tenon.Error, match="at most two for each axis"):
        tenon.Session(model).run({"x": ONE})
