"""Tensors on a GPU: making, wrapping, copying and casting them."""

import itertools
import re
from pathlib import Path

import driver
import ml_dtypes
import numpy as np
import pytest
from gpu import view_of
from numpy.testing import assert_array_equal

import tenon
from tenon import Tensor

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]


def view_on(device, base, view):
    """A copy of `base` on the device, and the part of it that `view` is of `base`."""
    whole = Tensor(base).to(device)
    return whole, view_of(whole, base, view)


def random_view(rng, shape, dtype):
    """A base of random values, and a permuted, stepped or reversed part of it with this shape."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, -1, 2], len(shape))
    sizes = [shape[axis] * abs(step) + rng.choice([0, 1, 4]) for axis, step in zip(order, steps)]
    base = rng.integers(0, 100, sizes).astype(dtype)
    view = base[tuple(slice(None, None, step) for step in steps)]
    view = view[tuple(slice(-shape[axis], None) for axis in order)]
    return base, view.transpose(np.argsort(order))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (5, 7)], ids=str)
def test_a_new_tensor_holds_zeros(shape):
    tensor = Tensor.zeros(shape, "int16", device="cuda")
    assert (tensor.device, tensor.shape, tensor.copy().device) == ("cuda:0", shape, "cuda:0")
    assert_array_equal(tensor.to("cpu").numpy(), np.zeros(shape, np.int16), strict=True)


ROUTES = [("cpu", "cpu"), ("cpu", "cuda"), ("cuda", "cpu"), ("cuda", "cuda")]


@pytest.mark.parametrize(
    ("origin", "goal"), [*ROUTES, pytest.param("cuda:1", "cuda:0", marks=pytest.mark.two_gpus)]
)
def test_a_copy_between_any_layouts_touches_only_its_target(origin, goal):
    rng = np.random.default_rng(1)
    for _ in range(60):
        shape = rng.choice([1, 2, 3, 8, 16], rng.integers(1, 4))
        dtypes = rng.choice(["uint8", "int16", "float32", "int64"], 2)[[0, rng.choice([0, 0, 1])]]
        (source_base, source), (base, target) = (random_view(rng, shape, d) for d in dtypes)
        whole, part = view_on(goal, base, target)
        part.copy_from(view_on(origin, source_base, source)[1])
        part.synchronize()
        target[...] = source
        assert_array_equal(whole.to("cpu").numpy(), base)


@pytest.mark.parametrize("width", [1, 2, 4, 8, 16, 48])
def test_rows_are_copied_in_words_of_any_size(width):
    base = np.random.default_rng(width).integers(0, 256, (300, 3 * width), np.uint8)
    view = base[::-1, width : 2 * width]
    assert_array_equal(view_on("cuda", base, view)[1].to("cpu").numpy(), view)


def test_a_copy_with_more_elements_than_threads():
    base = np.arange(130 * 131, dtype=np.int32).reshape(130, 131)
    assert_array_equal(view_on("cuda", base, base.T)[1].to("cpu").numpy(), base.T)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_overlapping_tensors_are_copied_as_if_apart(device):
    base = np.arange(999, dtype=np.int32)
    whole, backwards = view_on(device, base, base[::-1])
    whole.copy_from(backwards)
    assert_array_equal(whole.to("cpu").numpy(), base[::-1])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_casts_between_all_dtypes(device):
    numpy_types = {name: getattr(ml_dtypes, name, None) or np.dtype(name) for name in DTYPES}
    values = np.array([0, 1, 2.75, 0.5, 99.125, 127])
    for first, second in itertools.product(DTYPES, DTYPES):
        found = Tensor(values).to(device).to(dtype=first).to(dtype=second)
        expected = values.astype(numpy_types[first]).astype(numpy_types[second])
        assert found.dtype == second
        assert_array_equal(found.to("cpu", "float64").numpy(), expected.astype(np.float64))


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, "float16", "float32", "float64"])
def test_values_out_of_range_are_cast_as_on_the_cpu(dtype):
    reals = np.array([0.9, 300.5, 7e4, 2.0**63, 2.0**64 + 2**12, 1e30, 1e300, np.inf, np.nan])
    integers = np.array([-1, 257, -(2**63), 2**53 + 1])
    for values in (reals, -reals, integers, integers.view(np.uint64)):
        found = Tensor(values).to("cuda", dtype).to("cpu").numpy()
        assert_array_equal(found, Tensor(values).to(dtype=dtype).numpy())


def test_a_bad_target_is_refused():
    tensor = Tensor.zeros([4], device="cuda")
    repeated = Tensor.from_address(tensor.address, [4], "float32", device="cuda", strides=[0])
    with pytest.raises(tenon.InvalidArgumentError, match=r"shape \[3\]; expected \[4\]"):
        tensor.copy_from(np.ones(3))
    with pytest.raises(tenon.InvalidArgumentError, match="may overlap"):
        repeated.copy_from(np.ones(4))
    with pytest.raises(tenon.InvalidArgumentError, match="the context is of cpu:0"):
        tensor.to("cuda", context=tenon.Context())
    assert not tensor.to("cpu").numpy().any()


def test_a_wrapped_pointer_must_be_of_the_device():
    memory, host = driver.Memory(64), np.zeros(16, np.float32)
    for address, count, message in [
        (host.ctypes.data, 16, "is not CUDA memory; expected memory of cuda:0"),
        (driver.pinned_array(64).ctypes.data, 16, "is pinned host memory"),
        (memory.address, 1 << 42, "run past the end"),
        (memory.address + 2, 4, "aligned for float32"),
    ]:
        with pytest.raises(tenon.InvalidArgumentError, match=message):
            Tensor.from_address(address, [count], "float32", device="cuda")


@pytest.mark.two_gpus
def test_a_pointer_from_another_gpu_is_refused():
    memory = driver.Memory(64, device=1)
    with pytest.raises(tenon.InvalidArgumentError, match="is on cuda:1; expected cuda:0"):
        Tensor.from_address(memory.address, [16], "float32", device="cuda:0")


def test_the_manuals_examples():
    manual = (Path(__file__).parents[2] / "docs/cuda.md").read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", manual, re.S)), {})
