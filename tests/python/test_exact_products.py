"""MatMul and Gemm on integers and float64, which must not pass through float32."""

import numpy as np
import pytest
from model_builder import Builder

import tenon


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integers_wrap_as_numpy_does(dtype):
    b, limits = Builder(), np.iinfo(dtype)
    shapes = [(2, 1, 3, 5), (4, 5, 2), (5, 3), (2, 5), (2,)]
    x, y, left, right, c = (b.random.integers(limits.min, limits.max, s, dtype) for s in shapes)
    stack = b.MatMul(b.input(x), y)
    scaled = b.Gemm(b.input(left), right, c, transA=1, transB=1, alpha=3.0, beta=2.0)
    for found, expected in zip(b.run(stack, scaled), [x @ y, 3 * (left.T @ right.T) + 2 * c]):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_float64_keeps_its_precision():
    b = Builder()
    x, y, c = (b.random.standard_normal(shape) for shape in [(3, 40), (40, 7), (3, 1)])
    found = b.run(b.Gemm(b.input(x), y, c, alpha=0.5), b.Add(b.MatMul(b.input(x[0]), y), y[0]))
    np.testing.assert_allclose(found[0], 0.5 * x @ y + c, rtol=1e-12)
    np.testing.assert_allclose(found[1], x[0] @ y + y[0], rtol=1e-12)


def test_packed_weights_still_need_their_own_dtype():
    b = Builder()
    with pytest.raises(tenon.InvalidArgumentError, match="mix float64 and float32"):
        b.run(b.MatMul(b.input(np.ones((2, 3))), b.normal(3, 4)))
