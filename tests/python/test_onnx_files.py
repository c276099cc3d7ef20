"""Tensors come out of a model as the onnx package put them in, however it stored them."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tenon

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


def sample(dtype):
    if dtype in INTEGERS:
        return np.array([[np.iinfo(dtype).min, 1, 2], [3, 4, np.iinfo(dtype).max]], dtype)
    return np.array([[-1.5, 0, 2], [1e-3, 0, 1000]]).astype(dtype)


ARRAYS = {dtype: sample(dtype) for dtype in [*INTEGERS, "bool", "float16", "float32", "float64"]}


def in_typed_field(array, name):
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor(name, dtype, array.shape, array.flatten())


@pytest.mark.parametrize(
    ("encode", "options"),
    [
        (numpy_helper.from_array, {}),
        (in_typed_field, {}),
        (numpy_helper.from_array, {"save_as_external_data": True, "location": "weights"}),
        (
            numpy_helper.from_array,
            {"save_as_external_data": True, "all_tensors_to_one_file": False},
        ),
    ],
    ids=["raw", "typed", "one external file", "an external file each"],
)
def test_every_dtype_is_read(encode, options, tmp_path):
    graph = helper.make_graph(
        [helper.make_node("Identity", [f"stored_{name}"], [name]) for name in ARRAYS],
        "constants",
        inputs=[],
        outputs=[helper.make_empty_tensor_value_info(name) for name in ARRAYS],
        initializer=[encode(array, f"stored_{name}") for name, array in ARRAYS.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, tmp_path / "model.onnx", size_threshold=0, **options)
    assert (len(list(tmp_path.iterdir())) > 1) == bool(options)

    outputs = tenon.Session(tmp_path / "model.onnx").run({})
    for name, expected in ARRAYS.items():
        np.testing.assert_array_equal(outputs[name], expected, strict=True)
