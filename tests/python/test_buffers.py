"""The buffer policy, and the resizable buffer that follows it."""

import dataclasses
import gc
import math
import random
import weakref

import numpy as np
import pytest
from test_process import python

import tenon
from tenon import Buffer, BufferPolicy

BUILT_IN = (1.1, 1.1, 0.5, 256, False)


def capacities(buffer, sizes):
    found = []
    for size in sizes:
        buffer.resize(size)
        assert buffer.size == size
        found.append(buffer.capacity)
    return found


def test_the_built_in_policy():
    assert dataclasses.astuple(BufferPolicy()) == BUILT_IN
    assert tenon.buffer_policy() == tenon.Context().buffer_policy == BufferPolicy()


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("host_growth_factor", [1, 4], [0.999, 4.001, math.nan, math.inf]),
        ("device_growth_factor", [1, 4], [0.999, 4.001, math.nan, -math.inf]),
        ("shrink_threshold", [0, 1], [-0.001, 1.001, math.nan]),
        ("shrink_delay", [1, 2**63], [0, -1, 2**64, 1.5]),
        ("restrict_pinned_memory", [True, False], ["false", 2]),
    ],
)
def test_ranges_include_their_ends_and_nothing_beyond(name, good, bad):
    for value in good:
        context = tenon.Context(buffer_policy=BufferPolicy(**{name: value}))
        assert getattr(context.buffer_policy, name) == value
    for value in [*bad, "1"]:
        with pytest.raises(tenon.InvalidArgumentError, match=name):
            BufferPolicy(**{name: value})


def test_a_default_reaches_new_handles_only_unless_asked(restored_policy):
    context, before = tenon.Context(), Buffer()
    own = Buffer(buffer_policy=BufferPolicy(host_growth_factor=1))
    of_context = Buffer(context=tenon.Context(buffer_policy=BufferPolicy(host_growth_factor=1.5)))
    tenon.set_buffer_policy(BufferPolicy(host_growth_factor=2))
    buffers = [before, Buffer(context=context), Buffer(), own, of_context]
    assert [capacities(b, [100, 101])[1] for b in buffers] == [110, 110, 200, 101, 150]
    assert BufferPolicy(shrink_delay=1).host_growth_factor == 2

    tenon.set_buffer_policy(BufferPolicy(host_growth_factor=4), existing=True)
    tenon.set_buffer_policy(BufferPolicy(host_growth_factor=3))
    assert [capacities(b, [b.capacity + 1])[0] for b in buffers] == [440, 440, 800, 102, 225]
    assert capacities(Buffer(), [100, 101])[1] == 300


def test_the_environment_gives_the_first_default():
    code = "import dataclasses, tenon; print(dataclasses.astuple(tenon.Context().buffer_policy))"
    result = python(
        code,
        TENON_BUFFER_GROWTH_FACTOR="2",
        TENON_HOST_BUFFER_GROWTH_FACTOR="3",
        TENON_BUFFER_SHRINK_THRESHOLD="0.25",
        TENON_BUFFER_SHRINK_DELAY="7",
        TENON_RESTRICT_PINNED_MEMORY="true",
        DALI_DEVICE_BUFFER_GROWTH_FACTOR="4",
    )
    assert result.stdout == "(3.0, 2.0, 0.25, 7, True)\n"
    message = python(code, TENON_BUFFER_SHRINK_THRESHOLD="0,5").stderr.splitlines()[-1]
    assert message.endswith('TENON_BUFFER_SHRINK_THRESHOLD is "0,5"; expected a number from 0 to 1')


def test_the_default_rule_by_example():
    sizes = [1000, 1001, 1100, 550, 549, 0]
    assert capacities(Buffer(), sizes) == [1000, 1100, 1100, 1100, 549, 549]


@pytest.mark.parametrize("factor", [1, 1.1, 2.5, 4])
@pytest.mark.parametrize("threshold", [0, 0.3, 0.5, 1])
def test_random_calls_follow_the_rule(factor, threshold):
    policy = BufferPolicy(host_growth_factor=factor, shrink_threshold=threshold)
    buffer, rng, size, capacity = Buffer(buffer_policy=policy), random.Random(1), 0, 0
    for _ in range(200):
        call, n = rng.randrange(10), rng.choice([0, capacity + 1, *rng.sample(range(3000), 4)])
        if call == 0 or capacity > 10**6:
            buffer.reset()
            size = capacity = 0
        elif call == 1:
            buffer.reserve(n)
            capacity = max(capacity, n)
        else:
            buffer.resize(n)
            size = n
            if n > capacity:
                capacity = max(n, math.floor(capacity * factor))
            elif 0 < n < capacity * threshold:
                capacity = n
        assert (buffer.size, buffer.capacity, len(buffer.data)) == (size, capacity, size)
        assert size == 0 or buffer.data.ctypes.data % 64 == 0


def test_a_delay_outlasts_sizes_that_alternate_and_frees_an_unused_buffer():
    buffer = Buffer(buffer_policy=BufferPolicy(shrink_delay=3), delay_shrinking=True)
    assert capacities(buffer, [1000, 10, 10] * 3) == [1000] * 9
    assert capacities(buffer, [500, 10, 300, 20]) == [1000, 1000, 1000, 300]
    assert capacities(buffer, [0, 0, 0]) == [300, 300, 0]


def test_contents_last_as_long_as_the_block_and_a_view_outlasts_it():
    buffer = Buffer()
    buffer.resize(100)
    view = buffer.data
    view[:] = 7
    capacities(buffer, [60, 100])
    assert (buffer.data == 7).all()
    buffer.resize(1000)
    assert not buffer.data.any()
    del buffer
    assert (view == 7).all()


def test_a_failed_call_changes_nothing():
    buffer = Buffer()
    buffer.resize(10)
    buffer.data[:] = 7
    for call in (buffer.resize, buffer.reserve):
        for size, error in [(2**60, MemoryError), (-1, ValueError), (1.0, TypeError)]:
            with pytest.raises(error):
                call(size)
    assert (buffer.capacity, buffer.data.tolist()) == (10, [7] * 10)


def test_borrowed_memory_is_shared_never_resized_and_kept_alive():
    buffer, memory = Buffer(), np.zeros((5, 2), np.int32)
    buffer.borrow(memory)
    buffer.data[4] = 9
    assert buffer.is_borrowed and memory[0, 1] == 9
    assert capacities(buffer, [1, 0, 40]) == [40] * 3
    for call in (buffer.resize, buffer.reserve):
        with pytest.raises(ValueError, match="41 bytes were asked of a buffer that borrows 40"):
            call(41)
    alive, view = weakref.ref(memory), buffer.data
    del memory
    buffer.reset()
    assert alive() is not None and view[4] == 9
    del view
    gc.collect()
    assert alive() is None
    assert capacities(buffer, [41]) == [41] and not buffer.is_borrowed


@pytest.mark.parametrize(
    ("memory", "reason"),
    [
        (np.zeros(8)[::2], "not contiguous"),
        (tenon.Tensor(np.zeros(8)[::2]), "not contiguous"),
        (np.frombuffer(b"abcd", np.uint8), "read-only"),
        (np.zeros(8, ">i4"), "byte order"),
    ],
)
def test_memory_that_could_not_be_written_in_place_is_refused(memory, reason):
    with pytest.raises(ValueError, match=reason):
        Buffer().borrow(memory)
