"""Pools, their statistics, and memory that processes share."""

import numpy as np
import pytest
from processes import output_of

import tenon
from tenon import Context, Tensor

MB = 1 << 20


def live_bytes(context, kind="device"):
    return context.memory_statistics(kind).live_bytes


def test_a_pool_keeps_what_is_freed_until_a_release():
    context = Context(device="cuda")
    tensor = Tensor.zeros([MB], "uint8", context=context)
    held = live_bytes(context)
    assert MB <= held <= tenon.memory_statistics("device").live_bytes
    for _ in range(3):
        del tensor
        assert live_bytes(context) == held
        tensor = Tensor.zeros([MB], "uint8", context=context)
    assert context.memory_statistics("device").peak_bytes == held
    del tensor
    context.release_unused_memory()
    assert live_bytes(context) == 0


def test_the_reserve_is_taken_at_the_start_and_then_used():
    context = Context(device="cuda", device_reserve_bytes=4 * MB)
    held = live_bytes(context)
    tensors = [Tensor.zeros([MB], "uint8", context=context) for _ in range(3)]
    assert live_bytes(context) == held >= 4 * MB
    context.release_unused_memory()
    assert live_bytes(context) >= 3 * MB
    assert not tensors[2].to("cpu").numpy().any()


def test_a_tensor_outlives_its_context():
    tensor = Tensor(np.arange(5)).copy(context=Context(device="cuda"))
    assert tensor.to("cpu").numpy().tolist() == [0, 1, 2, 3, 4]


def test_uploads_reuse_a_pinned_block_that_has_room_to_grow():
    context = Context(device="cuda", buffer_policy=tenon.BufferPolicy(host_growth_factor=2))
    for size in (10_000, 20_000, 5_000):
        Tensor(np.ones(size, np.uint8)).copy(context=context)
        context.synchronize()
    statistics = context.memory_statistics("pinned")
    assert (statistics.live_bytes, statistics.total_allocations) == (20_000, 1)
    context.release_unused_memory()
    assert live_bytes(context, "pinned") == 0


def test_the_policy_can_restrict_pinned_memory():
    context = Context(device="cuda", buffer_policy=tenon.BufferPolicy(restrict_pinned_memory=True))
    values = np.arange(12).reshape(3, 4).T
    assert (Tensor(values).copy(context=context).to("cpu").numpy() == values).all()
    assert context.memory_statistics("pinned").total_allocations == 0


def test_a_lack_of_memory_leaves_the_context_usable():
    context = Context(device="cuda")
    for size in (1 << 42, 1 << 55):
        with pytest.raises(tenon.OutOfMemoryError, match=rf"{size} bytes on cuda:0, which has \d+"):
            Tensor.zeros([size], "uint8", context=context)
    with pytest.raises(tenon.OutOfMemoryError, match="the initial reserve"):
        Context(device="cuda", device_reserve_bytes=1 << 42)
    assert Tensor(np.arange(3)).copy(context=context).to("cpu").numpy().tolist() == [0, 1, 2]


@pytest.mark.parametrize("device", ["cuda:0", pytest.param("cuda:1", marks=pytest.mark.two_gpus)])
def test_another_process_reads_and_writes_a_shareable_tensor(device):
    if not tenon.cuda_can_access_peer(int(device[-1]), 0):
        pytest.skip("the GPUs have no peer access")
    tensor = Tensor.zeros([3], "int32", device="cuda:0", shareable=True)
    tensor.copy_from(np.array([1, 2, 3]))
    printed = output_of(f"""
        tensor = tenon.Tensor.open_ipc({tensor.ipc_handle()!r}, [3], "int32", device="{device}")
        print(tensor.to(dtype="int64").to("cpu").numpy())
        tensor.copy_from(np.array([4, 5, 6]))
        tensor.synchronize()
        try:
            tenon.Tensor.open_ipc(tensor.ipc_handle(), [1 << 40], "int32", device="{device}")
        except tenon.InvalidArgumentError as error:
            print(error)
    """)
    assert printed.startswith("[1 2 3]\nthe shared memory has")
    assert tensor.to("cpu").numpy().tolist() == [4, 5, 6]


def test_what_cannot_be_shared_is_refused():
    with pytest.raises(tenon.InvalidArgumentError, match="not allocated to be shared"):
        Tensor.zeros([3], device="cuda").ipc_handle()
    own = Tensor.zeros([3], device="cuda", shareable=True)
    for handle in (own.ipc_handle(), bytes(64)):
        with pytest.raises(tenon.DeviceError, match="memory that another process still has"):
            Tensor.open_ipc(handle, [3], "float32", device="cuda")
