"""Holds the PTX wrappers and built-in functions, or on the emulator their twins, to numpy."""

import re
from pathlib import Path

import driver
import ml_dtypes
import numpy as np

import tenon

HERE = Path(__file__).parent
WORDS = np.random.default_rng(0).integers(0, 1 << 64, 64, np.uint64) >> np.arange(64, dtype="u8")


def text(*patterns):
    return "".join(path.read_text() for pattern in patterns for path in HERE.glob(pattern))


def test_every_wrapper_and_built_in_function_has_a_twin_and_is_run_here():
    headers = text("../../kernels/ptx.cuh", "../../kernels/tensor_core.cuh")
    sources, twins = text("../../kernels/**/*.cu*"), text("emulator/twins/*.cuh")
    assert sources.count("asm") == headers.count("asm")
    wrappers = re.findall(r"(?:__forceinline__ \S+ |^TENON_MMA\()(?!name)(\w+)", headers, re.M)
    built_in = set(re.findall(r"\b(__[a-z]\w*[a-z]|atomic[A-Z]\w+)\(", sources))
    assert len(wrappers) >= 15 and len(built_in) >= 10
    probes = text("kernels/wrappers.cu", "kernels/tensor_cores.cu")
    for name in {*wrappers, *built_in} - {"__cvta_generic_to_shared"}:
        assert re.search(rf"\b{name}\b", twins) and re.search(rf"\b{name}\b", probes), name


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
    expected = [
        thread.astype("u8") % 32,
        WORDS[thread // 8 * 8 + 3],
        WORDS[np.where(thread % 16 < 3, thread, thread - 3)],
        WORDS[thread ^ 5],
    ]
    np.testing.assert_array_equal(run("warp_operations", WORDS, np.zeros((4, 64), "u8")), expected)


def test_arithmetic():
    words, lows = WORDS.tolist(), WORDS.astype(np.uint32).tolist()
    assert run("arithmetic", WORDS, np.ones((6, 64), "u8")).tolist() == [
        [low * 0x9E3779B9 >> 32 for low in lows],
        [word * 0x9E3779B97F4A7C15 >> 64 for word in words],
        [min(word, 1 << 40) for word in words],
        [word * (word < 1 << 63) for word in words],
        [low >> 2 | 1 << 31 for low in lows],
        [0] * 64,
    ]


def test_atomics():
    out = np.array([2**64 - 1] + [0] * 6, np.uint64)
    found = run("atomics", WORDS, out, blocks=(2, 1, 1), threads=32)
    assert found[:3].tolist() == [WORDS.min(), WORDS.max(), WORDS.sum()]
    assert found[4] in WORDS and found[3:5].sum() == WORDS.sum()
    assert found.view("f8")[5] == found.view("f4")[12] == (WORDS % 256).sum()


def test_shared_memory_beyond_48_kb():
    words, size = np.arange(16384, dtype=np.uint32), 4 * 16384
    function = driver.kernel("wrappers", "reverse_in_shared")
    with driver.on():
        driver.call("cuFuncSetAttribute", function, driver.MAX_DYNAMIC_SHARED_BYTES, size)
    found = run("reverse_in_shared", words, np.zeros(16385, "u4"), threads=128, shared_bytes=size)
    np.testing.assert_array_equal(found, [*words[::-1], size - 4])
