"""Holds the PTX wrappers and built-in functions, or on the emulator their twins, to numpy."""

import driver
import ml_dtypes
import numpy as np

import tenon

WORDS = (
    np.random.default_rng(0).integers(0, 1 << 32, 64, np.uint32) >> np.arange(64, dtype="u4") % 32
)
WORDS[7] = 0


def run(name, values, out, **launch):
    source, target = (tenon.Tensor(array).to("cuda") for array in (values, out))
    function = driver.kernel("wrappers", name)
    driver.launch(function, source.address, target.address, len(values), **launch)
    return target.to("cpu").numpy()


def test_every_half_widens():
    bits = np.arange(1 << 16, dtype=np.uint16)
    wide = run("widen_halves", bits, np.zeros((1 << 16, 2), np.float32))
    for found, dtype in zip(wide.T, (np.float16, ml_dtypes.bfloat16)):
        expected = bits.view(dtype).astype(np.float32)
        np.testing.assert_array_equal(found, expected)
        assert np.signbit(found[0x8000])


def test_floats_round_to_the_nearest_even_half():
    # Every exponent, with fractions at, below and above the ties of both types.
    tails = [0, 1, 0xFFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0x18000, 0x7FF000]
    values = (np.arange(512, dtype=np.uint32)[:, None] << 23 | np.uint32(tails)).ravel().view("f4")
    narrow = run("narrow_floats", values, np.zeros((len(values), 2), np.uint16))
    for found, dtype in zip(narrow.T, (np.float16, ml_dtypes.bfloat16)):
        with np.errstate(all="ignore"):
            expected = np.where(np.isnan(values), 0x7FFF, values.astype(dtype).view(np.uint16))
        np.testing.assert_array_equal(found, expected)


def test_warp_operations():
    thread = np.arange(64)
    lane, warps = thread % 32, WORDS.reshape(2, 32)[thread // 32]

    def mask(votes):
        return (votes.astype(np.int64) << np.arange(32)).sum(axis=1)

    expected = [
        lane,
        WORDS[thread // 8 * 8 + 3],
        WORDS[np.where(lane % 16 < 3, thread, thread - 3)],
        WORDS[np.where(lane % 16 > 12, thread, thread + 3)],
        WORDS[thread ^ 5],
        mask(warps & 1),
        thread >= 32,
        thread < 32,
        mask(warps & 3 == WORDS[:, None] & 3),
        WORDS.reshape(4, 16).sum(axis=1, dtype=np.uint32)[thread // 16],
        np.full(64, (WORDS & 1).sum()),
    ]
    np.testing.assert_array_equal(run("warp_operations", WORDS, np.zeros((11, 64), "u4")), expected)


def test_bit_operations():
    words = WORDS.tolist()
    scaled = (WORDS.view(np.int32).astype(np.float32) * np.float32(2.5)).astype(np.float64)
    expected = [
        [bin(word).count("1") for word in words],
        [32 - word.bit_length() for word in words],
        [(word & -word).bit_length() for word in words],
        [word * 0x9E3779B9 >> 32 for word in words],
        np.rint(scaled).clip(-(2**31), 2**31 - 1).astype(np.int32).view(np.uint32),
    ]
    np.testing.assert_array_equal(run("bit_operations", WORDS, np.zeros((5, 64), "u4")), expected)


def test_atomics():
    words = WORDS | 1
    found = run("atomics", words, np.uint32([0, 2**32 - 1, 0, 0, 0]), blocks=(2, 1, 1), threads=32)
    total = words.sum(dtype=np.uint32)
    assert found.tolist() == [total, words.min(), words.max(), np.bitwise_xor.reduce(words), total]


def test_shared_memory_beyond_48_kb():
    words, size = np.arange(16384, dtype=np.uint32), 4 * 16384
    function = driver.kernel("wrappers", "reverse_in_shared")
    with driver.on():
        driver.call("cuFuncSetAttribute", function, driver.MAX_DYNAMIC_SHARED_BYTES, size)
    found = run("reverse_in_shared", words, np.zeros(16385, "u4"), threads=128, shared_bytes=size)
    np.testing.assert_array_equal(found, [*words[::-1], size - 4])


def test_blocks_take_turns_through_a_flag():
    found = run("take_turns", WORDS, np.zeros(3, np.uint32), blocks=(6, 1, 1), threads=1)
    assert found.tolist() == [6, 6, sum(ticket * 31 ** (5 - ticket) for ticket in range(6))]
