"""Gather on a GPU, tables over several devices and processes, and the pinned queue."""

import ctypes
import mmap
from functools import partial

import numpy as np
import pytest
from gpu import on_host, view_of
from gpu_graphs import SCALE, assert_same, assert_same_refusal, on_gpu
from processes import output_of

import tenon
from tenon import Tensor

TABLE = np.arange(90 * 12, dtype=np.float32).reshape(90, 12)
IDS = np.random.default_rng(0).integers(0, 90, 200 * SCALE)


@pytest.mark.parametrize(
    ("dtype", "row"),
    [
        ("uint8", [3]),
        ("float16", [5]),
        ("int32", []),
        ("int64", [3]),
        ("float32", [4, 25]),
        ("bool", [0]),
        ("float64", [3000]),
    ],
)
def test_rows_of_every_width(dtype, row):
    rng = np.random.default_rng(1)
    table = rng.integers(0, 200, [50, *row]).astype(dtype)
    placed = on_gpu(table)
    for ids in [rng.integers(0, 50, [3, 7 * SCALE], np.int32), np.int16(49), np.zeros(0, np.int64)]:
        assert_same(tenon.gather(placed, on_gpu(ids)), table[ids])


def test_more_words_than_the_threads_take_at_once():
    table = np.random.default_rng(2).integers(0, 256, (40, 333), np.uint8)
    ids = np.arange(230 * SCALE * 2) % 40
    assert_same(tenon.gather(on_gpu(table), ids), table[ids])


@pytest.mark.parametrize("view", [np.s_[::-2], np.s_[:, 1:7], np.s_[:, ::2]], ids=str)
def test_strided_parts_on_either_side(view):
    host, there = TABLE[view], view_of(on_gpu(TABLE), TABLE, TABLE[view])
    assert_same(tenon.FeatureTable([host, there]).gather(IDS), np.concatenate([host, host])[IDS])


def test_host_parts_are_read_in_place_or_else_copied():
    # On pages of its own, which nothing else can have pinned.
    rows = np.frombuffer(mmap.mmap(-1, TABLE.nbytes), np.float32).reshape(TABLE.shape)
    rows[:] = TABLE
    first, second = (tenon.FeatureTable(rows, device="cuda") for _ in range(2))
    overlapping = tenon.FeatureTable([rows[:50], rows[:0], rows[50:]], device="cuda")
    assert_same(overlapping.gather(IDS), TABLE[IDS])
    del first, overlapping
    rows += 1
    assert_same(second.gather(IDS), rows[IDS])


def test_an_array_of_which_a_table_has_pinned_a_part_is_still_copied():
    """It is too large to be staged, and the driver refuses to copy it as it is."""
    rows = np.arange(4200 * 1024, dtype=np.int32).reshape(4200, 1024)
    table, expected = tenon.FeatureTable(rows[:9], device="cuda"), rows.copy()
    there = on_gpu(rows)
    rows[:] = 0
    Tensor(rows).copy_from(there)
    assert np.array_equal(rows, expected)
    indptr = np.array([0, rows.size - 1, rows.size])
    graph = tenon.Csr(indptr, rows.ravel(), column_count=rows.size).to("cuda")
    last = tenon.NeighborSampler(graph, []).draw(np.array([1]), 1).neighbors
    assert_same(last, np.array([rows.size - 1]))
    assert_same(table.gather(np.array([8])), expected[8:9])


def test_bad_ids_are_named_and_nothing_is_written():
    id_map = np.array([89, -1, 3, 90], np.int32)
    gpu = tenon.FeatureTable([on_gpu(TABLE[:30]), TABLE[30:]], id_map)
    cpu, out = tenon.FeatureTable(TABLE, id_map), Tensor.zeros([3, 12], device="cuda")
    for bad in map(np.array, [[0, 4, 5], [0, 2, -1], [2, 1, 0], [0, 0, 3], [0, 0, 2**62]]):
        assert_same_refusal(partial(gpu.gather, on_gpu(bad), out), partial(cpu.gather, bad))
    assert not on_host(out).any()
    assert gpu.gather(np.array([2, 0, 2]), out) is out
    assert_same(out, TABLE[[3, 89, 3]])
    with pytest.raises(tenon.InvalidArgumentError, match="out is on cpu:0; expected cuda:0"):
        gpu.gather(np.array([0]), np.zeros((1, 12), np.float32))
    with pytest.raises(tenon.InvalidArgumentError, match="shares memory"):
        tenon.gather(out, np.arange(3), out)
    with pytest.raises(tenon.UnsupportedError, match="65 parts"):
        tenon.FeatureTable([out] * 65)


@pytest.mark.two_gpus
@pytest.mark.parametrize("device", ["cuda:0", "cuda:1"])
def test_one_table_over_two_gpus_and_the_host(device):
    if not tenon.cuda_can_access_peer(0, 1):
        pytest.skip("the GPUs have no peer access")
    # Pools and shareable memory are opened to a peer in different ways.
    shared = Tensor.zeros([15, 12], device="cuda:1", shareable=True)
    shared.copy_from(TABLE[40:55])
    parts = [on_gpu(TABLE[:20]), on_gpu(TABLE[20:40], "cuda:1"), shared, TABLE[55:]]
    assert_same(tenon.FeatureTable(parts, device=device).gather(IDS), TABLE[IDS], device)


@pytest.mark.emulator
def test_no_peer_access():
    code = """
        parts = [tenon.Tensor.zeros([2], device=gpu) for gpu in ("cuda:0", "cuda:1")]
        try:
            tenon.FeatureTable(parts)
        except tenon.UnsupportedError as error:
            print(error)
    """
    assert output_of(code, peer_access=0) == "part 1: cuda:0 has no peer access to cuda:1\n"


def test_another_process_gathers_from_a_shared_part_and_sends_from_its_gpu():
    shared, queue = (
        Tensor.zeros([60, 12], device="cuda", shareable=True),
        tenon.SampleQueue(2, 1 << 16),
    )
    shared.copy_from(TABLE[:60])
    queue.pin()
    code = f"""
        shared = tenon.Tensor.open_ipc({shared.ipc_handle()!r}, [60, 12], "float32", device="cuda")
        table = tenon.FeatureTable([shared, np.full((5, 12), -1, np.float32)])
        ids = np.array([59, 62, 0])
        tenon.SampleQueue.attach({queue.id}).send({{"x": table.gather(ids), "ids": ids}})
    """
    output_of(code)
    message = queue.receive(0)
    assert list(message) == ["x", "ids"]
    np.testing.assert_array_equal(message["x"], [TABLE[59], [-1] * 12, TABLE[0]])


def is_pinned(address):
    driver, mapped = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
    tenon.cuda_set_current_device(0)
    return not driver.cuMemHostGetDevicePointer_v2(
        ctypes.byref(mapped), ctypes.c_void_p(address), 0
    )


def test_a_queue_is_pinned_while_it_or_its_views_last():
    queue = tenon.SampleQueue(2, 1 << 16)
    queue.send({"x": TABLE})
    view = queue.receive(0)["x"]
    address = view.ctypes.data
    assert not is_pinned(address)
    queue.pin()
    queue.pin()
    del queue
    assert is_pinned(address)
    del view
    assert not is_pinned(address)
