"""The sample queue within one process. test_queue_processes.py has the rest."""

import pickle
import resource
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import tenon

WAIT = 120_000
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", ">i4"]


def of_size(size, value=0):
    """A message that takes `size` bytes of a buffer, if that is a multiple of 64."""
    return {"x": np.full(size - 64, value % 256, np.uint8)}


def random_array(rng):
    shape = rng.integers(0, 6, rng.integers(0, 5))
    array = rng.integers(0, 100, shape).astype(rng.choice(DTYPES))
    array = np.asarray(array)
    if array.ndim and rng.random() < 0.2:
        array = array[:: rng.choice([-1, 2])].T
    elif rng.random() < 0.1:
        array = np.broadcast_to(array, (2, *array.shape))
    elif rng.random() < 0.1:
        array.flags.writeable = False
    return array


def test_each_dtype_shape_and_strides_arrive_in_order_aligned_and_writable():
    rng, queue = np.random.default_rng(0), tenon.SampleQueue(4, 1 << 20)
    for _ in range(200):
        names = [
            rng.permutation(["", "é", "a.b", "#M", "x" * 77])[: rng.integers(6)] for _ in "abc"
        ]
        messages = [{str(name): random_array(rng) for name in some} for some in names]
        for message in messages:
            queue.send(message)
        for message in messages:
            received = queue.receive(0)
            assert list(received) == list(message)
            for name, array in received.items():
                expected = message[name]
                assert (array.dtype.name, array.shape) == (expected.dtype.name, expected.shape)
                assert np.array_equal(array, expected)
                assert array.ctypes.data % 64 == 0 and array.flags.writeable


def test_scalars_tensors_and_bfloat16_are_sent():
    queue = tenon.SampleQueue(1, 4096)
    half = tenon.Tensor.zeros([2, 3], "bfloat16")
    queue.send({"half": half, "scalar": np.float32(2), "tensor": tenon.Tensor(np.arange(3))})
    message = queue.receive(0)
    assert (message["scalar"].shape, message["scalar"]) == ((), 2)
    assert message["tensor"].tolist() == [0, 1, 2]
    half = message["half"]
    del message
    assert (half.dtype, half.shape, queue.usage().held) == ("bfloat16", (2, 3), 1)
    del half
    assert queue.usage().held == 0


@pytest.mark.parametrize(
    ("count", "name", "rank"), [(300, "", 1), (100, "n" * 99, 1), (100, "", 30)]
)
def test_long_descriptions_arrive_and_no_reference_is_leaked(count, name, rank):
    queue, array = tenon.SampleQueue(1, 1 << 20), np.ones([1] * rank, np.uint16)
    references = sys.getrefcount(array), sys.getrefcount(array.dtype)
    for size in (1, count):
        queue.send({f"{name}{index}": array for index in range(size)})
        assert sum(received.item() for received in queue.receive(0).values()) == size
    after = sys.getrefcount(array), sys.getrefcount(array.dtype)
    assert after[0] == references[0] and abs(after[1] - references[1]) < 10


def test_arrays_are_views_that_hold_their_bytes_and_outlive_the_queue():
    queue = tenon.SampleQueue(2, 4096)
    queue.send({"a": np.arange(8), "b": np.arange(8)})
    assert queue.usage() == tenon.QueueUsage(sending=0, ready=1, held=0, used_bytes=256)
    part = queue.receive(0)["b"][2:4]
    assert queue.usage() == tenon.QueueUsage(sending=0, ready=0, held=1, used_bytes=256)
    queue_id = queue.id
    del queue
    assert part.tolist() == [2, 3]
    del part
    with pytest.raises(tenon.InvalidArgumentError, match=f"queue id {queue_id}: no queue has it"):
        tenon.SampleQueue.attach(queue_id)


@pytest.mark.parametrize(("capacity", "fitting"), [(3, 3), (100, 4)])
def test_it_is_bounded_in_messages_and_in_bytes(capacity, fitting):
    queue = tenon.SampleQueue(capacity, 4096)
    for index in range(fitting):
        queue.send(of_size(1024, index), 0)
    with pytest.raises(tenon.TimedOutError, match=f"1024 bytes.* {fitting} of {capacity} messages"):
        queue.send(of_size(1024), 0)
    sender = threading.Thread(target=queue.send, args=(of_size(1024, fitting), WAIT))
    sender.start()
    assert [queue.receive(WAIT)["x"][0] for _ in range(fitting + 1)] == list(range(fitting + 1))
    sender.join()
    assert queue.empty()


def test_an_oversized_message_is_refused_and_later_ones_are_sent():
    queue = tenon.SampleQueue(2, 4096)
    huge = {"x": np.broadcast_to(np.zeros(1), (1 << 50,))}
    for message in (of_size(4097), huge):
        with pytest.raises(tenon.InvalidArgumentError, match=r"too large.* 4096"):
            queue.send(message)
    queue.send(of_size(4096, 5), 0)
    assert queue.receive(0)["x"][-1] == 5


def test_a_message_of_any_size_fits_after_any_other_while_that_is_still_in_use():
    rng, queue = np.random.default_rng(1), tenon.SampleQueue(4, 4096)
    queue.send(of_size(4096), 0)
    message = queue.receive(0)
    for index in range(500):
        queue.send(of_size(64 * rng.integers(2, 65), index), 0)
        message = queue.receive(0)
        assert (message["x"] == index % 256).all()


@pytest.mark.parametrize(("capacity", "size"), [(1, 128), (4, 1024), (4, 40_000)])
def test_keeping_every_message_stalls_no_sender_and_spoils_none(capacity, size):
    queue, kept = tenon.SampleQueue(capacity, 1 << 17), []
    for index in range(600):
        queue.send(of_size(size, index), 0)
        kept.append(queue.receive(0)["x"])
    assert all((array == index % 256).all() for index, array in enumerate(kept))
    assert 0 < queue.usage().held < len(kept)


@pytest.mark.parametrize(
    ("sizes", "keeps_all"),
    [([42, 42, 45], False), ([28, 28, 28, 58], False), ([2] * 47 + [35, 128, 2, 90], True)],
)
def test_a_message_that_outgrows_the_gaps_between_held_ones_is_sent(sizes, keeps_all):
    queue, kept = tenon.SampleQueue(8, 128 << 10), {}
    for index, size in enumerate(sizes * 2):
        queue.send(of_size(size << 10, index), 0)
        kept = {**(kept if keeps_all else {}), index: queue.receive(0)["x"]}
        assert all((array == value).all() for value, array in kept.items())
    del kept
    assert queue.usage() == tenon.QueueUsage(0, 0, 0, 0)


def test_racing_receivers_all_keep_their_timeouts():
    queue, outcomes = tenon.SampleQueue(4, 4096), []

    def receive():
        start = time.monotonic()
        try:
            outcomes.append(len(queue.receive(600)))
        except TimeoutError:
            outcomes.append("in time" if time.monotonic() - start >= 0.6 else "early")

    queue.send({})
    threads = [threading.Thread(target=receive, daemon=True) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(WAIT / 1000)
    assert sorted(outcomes, key=str) == [0, "in time", "in time", "in time"]


def test_a_wait_sleeps_and_does_not_poll():
    queue = tenon.SampleQueue(1, 4096)
    before = resource.getrusage(resource.RUSAGE_THREAD)
    with pytest.raises(tenon.TimedOutError, match="queue empty"):
        queue.receive(500)
    after = resource.getrusage(resource.RUSAGE_THREAD)
    assert after.ru_nvcsw - before.ru_nvcsw < 20
    assert after.ru_utime - before.ru_utime < 0.1


def test_the_segment_is_private_and_already_marked_to_go():
    queue = tenon.SampleQueue(1, 4096)
    rows = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
    assert [row[2] for row in rows if row[1] == str(queue.id % 2**31)] == ["1600"]


def test_a_pickle_or_an_id_attaches_and_a_wrong_id_does_not():
    queue = tenon.SampleQueue(3, 5000)
    copy, queue_id = pickle.loads(pickle.dumps(queue)), queue.id
    queue.send({"x": np.arange(2)})
    del queue
    assert (copy.id, copy.capacity, copy.buffer_bytes) == (queue_id, 3, 5000)
    assert tenon.SampleQueue.attach(queue_id).receive(0)["x"].tolist() == [0, 1]
    for wrong in (0, queue_id % 2**31, queue_id ^ 1 << 40, 2**64 - 1):
        with pytest.raises(tenon.InvalidArgumentError, match=f"queue id {wrong}: no queue"):
            tenon.SampleQueue.attach(wrong)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda q: tenon.SampleQueue(0, 4096), ValueError, "capacity is 0"),
        (lambda q: tenon.SampleQueue(-1, 4096), ValueError, "capacity is -1"),
        (lambda q: tenon.SampleQueue(1, 0), ValueError, "buffer_bytes is 0"),
        (lambda q: tenon.SampleQueue(1, "1MB"), TypeError, "buffer_bytes is of type str"),
        (lambda q: tenon.SampleQueue(1, 2**56), MemoryError, "bytes of shared memory"),
        (lambda q: q.send([np.zeros(1)]), TypeError, "expected a dict"),
        (lambda q: q.send({"x": [1]}), TypeError, "tensor 'x' is of type list"),
        (lambda q: q.send({"x": np.array(["a"])}), NotImplementedError, "tensor 'x' has dtype"),
        (lambda q: q.send({"x": np.array([None])}), NotImplementedError, "dtype object"),
        (lambda q: q.send({1: np.zeros(1)}), TypeError, "name is of type int"),
        (lambda q: q.send({"a\0b": np.zeros(1)}), ValueError, "no NUL"),
        (lambda q: q.send({"\ud800": np.zeros(1)}), ValueError, "valid Unicode"),
        (lambda q: q.send({}, -1), ValueError, "timeout_ms is -1"),
        (lambda q: q.receive(float("nan")), ValueError, "timeout_ms is nan"),
        (lambda q: q.receive("1"), TypeError, "timeout_ms is of type str"),
    ],
)
def test_bad_input_is_named_and_the_queue_goes_on(call, error, text):
    queue = tenon.SampleQueue(1, 4096)
    with pytest.raises(error, match=text) as caught:
        call(queue)
    assert isinstance(caught.value, tenon.Error)
    queue.send({}, 0)
    assert queue.receive(10**400) == {}
