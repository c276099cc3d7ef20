"""Holds the wrappers of tensor_core.cuh, or on the emulator their twins, to numpy.

A GPU that passes these agrees with the twins, on which the convolution's other tests then rest.
"""

import driver
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon

GROUP, IN_GROUP = np.divmod(np.arange(32), 4)
TYPES = [np.float16, ml_dtypes.bfloat16, np.float32, np.int8]


def run(name, values, out, count=0):
    source, target = (tenon.Tensor(array).to("cuda") for array in (values, out))
    function = driver.kernel("tensor_cores", name)
    driver.launch(function, source.address, target.address, count, threads=32)
    return target.to("cpu").numpy()


def sum_fragments(matrix):
    return np.stack([matrix[GROUP + i // 2 * 8, 2 * IN_GROUP + i % 2] for i in range(4)], 1)


@pytest.mark.parametrize("dtype", TYPES, ids=["f16", "bf16", "tf32", "i8"])
def test_mma_multiplies_rows_by_columns(dtype):
    rng, depth = np.random.default_rng(0), 32 // np.dtype(dtype).itemsize
    rows, columns, before = (rng.integers(-128, 128, s) for s in [(16, depth), (8, depth), (16, 8)])
    a, b = (matrix.astype(dtype).view(np.uint32) for matrix in (rows, columns))
    words = [a[GROUP + i % 2 * 8, IN_GROUP + i // 2 * 4] for i in range(4)]
    words += [b[GROUP, IN_GROUP], b[GROUP, IN_GROUP + 4]]
    sums = sum_fragments(before).astype(np.int32 if dtype == np.int8 else np.float32)
    lanes = np.hstack([np.stack(words, 1), sums.view(np.uint32)])
    found = run("multiply_fragments", lanes, np.zeros_like(sums), TYPES.index(dtype))
    assert_array_equal(found, sum_fragments(before + rows @ columns.T))


@pytest.mark.parametrize("step", [1, 13])
def test_ldmatrix_deals_out_four_matrices(step):
    halves = np.arange(256, dtype=np.uint16).reshape(32, 8)
    matrices = halves[np.arange(32) * step % 32].reshape(4, 8, 8)
    both = np.concatenate([matrices, matrices.transpose(0, 2, 1)]).copy().view(np.uint32)
    found = run("load_fragments", halves, np.zeros((32, 8), np.uint32), step)
    assert_array_equal(found, both[:, GROUP, IN_GROUP].T)


def test_cp_async_copies_or_clears_or_leaves_alone():
    words, lane = np.arange(1, 257, dtype=np.uint32).reshape(2, 32, 4), np.arange(32)[:, None]
    found = run("copy_chunks", words, words + 1000)
    assert_array_equal(found, np.where(lane & 2, np.where(lane & 1, words, 0), words + 1000))


def test_tf32_rounds_ties_away_from_zero():
    tails = np.uint32([0, 0xFFF, 0x1000, 0x1001, 0x3000, 0x7FF000])
    bits = (np.uint32([1, 100, 127, 253, 257, 383])[:, None] << 23 | tails).ravel()
    values = np.append(bits.view(np.float32), np.float32([0, np.inf, -np.inf, np.nan]))
    fractions, exponents = np.frexp(values.astype(np.float64))
    nearest = np.ldexp(np.trunc(fractions * 2048 + np.copysign(0.5, fractions)), exponents - 11)
    # mma ignores the low 13 bits, and the manual does not promise what they are.
    found = run("round_floats", values, np.zeros(len(values), np.uint32), len(values)) & 0xFFFFE000
    assert_array_equal(found.view(np.float32), nearest)
