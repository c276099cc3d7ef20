"""The node tests of the onnx package, which take it some seconds to make."""

import warnings

import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

with warnings.catch_warnings():
    # The cases compute their expected values with numpy, overflows included.
    warnings.simplefilter("ignore")
    CASES = load_model_tests(kind="node")


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
