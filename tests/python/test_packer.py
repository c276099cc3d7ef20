"""tenon.plan_memory, held to a check of every pair of blocks."""

import numpy as np
import pytest

import tenon

STEPS = 2_000_000


def random_blocks(seed, count=80):
    random = np.random.default_rng(seed)
    lower = random.integers(-20, 20, count)
    return lower, lower + random.integers(0, 12, count), random.integers(0, 500, count)


def checked_arena(lower, upper, size, offsets):
    def meet(starts, ends):
        return np.maximum.outer(starts, starts) < np.minimum.outer(ends, ends)

    assert offsets.dtype == np.int64 and offsets.min() >= 0
    assert not np.triu(meet(lower, upper) & meet(offsets, offsets + size), 1).any()
    return (offsets + size)[lower < upper].max()


@pytest.mark.parametrize("alignment", [1, 48, 64])
def test_live_blocks_are_apart_and_aligned_and_plans_repeat(alignment):
    blocks = random_blocks(alignment)
    offsets = tenon.plan_memory(*blocks, alignment, search_steps=STEPS)
    checked_arena(*blocks, offsets)
    assert not (offsets % alignment).any()
    assert (offsets == tenon.plan_memory(*blocks, alignment, search_steps=STEPS)).all()


def test_the_search_reaches_bounds_that_the_heuristic_misses():
    misses = 0
    for lower, upper, size in map(random_blocks, range(10)):
        blocks = lower, upper, size
        bound = max(size[(lower <= time) & (time < upper)].sum() for time in lower)
        misses += checked_arena(*blocks, tenon.plan_memory(*blocks, search_steps=0)) > bound
        assert checked_arena(*blocks, tenon.plan_memory(*blocks)) == bound
    assert misses >= 3


def test_sequences_arrays_and_tensors_agree():
    blocks = [0, 1, 2], [2, 3, 4], [8, 4, 8]
    expected = tenon.plan_memory(*blocks).tolist()
    assert expected in ([0, 8, 0], [4, 0, 4])
    for convert in (
        tuple,
        lambda values: np.array(values, np.uint64),
        lambda values: np.repeat(np.array(values, ">i2"), 2)[::2],
        lambda values: tenon.Tensor(np.array(values, np.int32)),
    ):
        assert tenon.plan_memory(*map(convert, blocks)).tolist() == expected


def test_empty_blocks_take_no_room_and_times_may_be_any_int64():
    assert tenon.plan_memory([], [], np.array([])).shape == (0,)
    assert tenon.plan_memory([0, 1, 0], [3, 1, 3], [5, 9, 0]).tolist() == [0, 0, 0]
    offsets = tenon.plan_memory([-(2**63), 0], [2**63 - 1, 1], [2**61, 2**61])
    assert sorted(offsets) == [0, 2**61]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lower": [0]}, r"lengths \[1, 2, 2\]"),
        ({"upper": [2, 0]}, r"upper\[1\] is 0; expected at least lower\[1\]"),
        ({"size": [4, -4]}, r"size\[1\] is -4"),
        ({"size": [2**62, 2**62]}, "overflows"),
        ({"size": [4, 2**63]}, "an item of size is 9223372036854775808"),
        ({"size": np.array([4, 2**63], np.uint64)}, "an item of size is 9223372036854775808"),
        ({"size": [4, 1.5]}, "of type float"),
        ({"size": np.ones(2)}, "size has dtype float64"),
        ({"size": np.ones((2, 1), int)}, "expected one axis"),
        ({"lower": "01"}, "lower is of type str"),
        ({"lower": None}, "lower is of type NoneType"),
        ({"alignment": 0}, "alignment is 0"),
        ({"alignment": -1}, "alignment is -1"),
        ({"alignment": 2**63}, "overflows"),
        ({"search_steps": -1}, "search_steps is -1"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(tenon.InvalidArgumentError, match=message):
        tenon.plan_memory(**{"lower": [0, 1], "upper": [2, 3], "size": [4, 4], **change})
