"""The order of work across streams. The emulator runs work late, so a missing wait shows."""

import contextlib
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import driver
import numpy as np
import pytest
from gpu import IS_EMULATED
from numpy.testing import assert_array_equal

import tenon
from tenon import Context, Tensor

BYTES = np.arange(200, dtype=np.uint8)


def apart():
    """A context that not even the default stream orders with the others."""
    return Context(device="cuda", stream=driver.Stream())


def downloaded(tensor, context=None):
    values = np.zeros(tensor.shape, tensor.dtype)
    Tensor(values).copy_from(tensor, context=context)
    return values


def test_work_goes_to_the_callers_stream():
    stream = driver.Stream()
    context = Context(device="cuda", stream=stream)
    assert (context.cuda_stream, Context().cuda_stream) == (stream.cuda_stream, None)
    tensor = Tensor(BYTES).copy(context=context)
    assert_array_equal(stream.read(tensor.address, 200), BYTES)


def test_the_default_stream_can_be_the_contexts():
    context = Context(device="cuda", stream=0)
    assert context.cuda_stream == 1
    assert_array_equal(downloaded(Tensor(BYTES).copy(context=context)), BYTES)


def test_a_stream_that_cannot_serve_is_refused():
    with pytest.raises(tenon.InvalidArgumentError, match="per-thread"):
        Context(device="cuda", stream=2)
    with pytest.raises(tenon.InvalidArgumentError, match="the device is cpu:0"):
        Context(stream=driver.Stream())


@pytest.mark.two_gpus
def test_another_gpus_stream_is_refused():
    stream = driver.Stream(device=1)
    assert tenon.cuda_stream_device(stream) == 1
    with pytest.raises(tenon.InvalidArgumentError, match="not in the primary context of cuda:0"):
        Context(device="cuda:0", stream=stream)


@pytest.mark.two_gpus
def test_an_address_is_traced_to_its_device():
    tensors = [Tensor.zeros([4], "int32", device=device) for device in ["cuda:1", "cuda:0", "cpu"]]
    assert [tenon.device_of_address(t.address + 4) for t in tensors] == [t.device for t in tensors]
    assert tenon.device_of_address(0) == "cpu:0"


@pytest.mark.two_gpus
def test_the_threads_device_stays_as_it_was():
    def work():
        tenon.cuda_set_current_device(1)
        Tensor(BYTES).to("cuda:0", "float32").to("cpu")
        return tenon.cuda_current_device()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == 1


def test_a_read_waits_for_another_contexts_write():
    assert_array_equal(downloaded(Tensor(BYTES).copy(context=apart()), apart()), BYTES)


def test_a_write_waits_for_another_contexts_read():
    writer, reader = apart(), apart()
    tensor = Tensor(BYTES).copy(context=writer)
    before = tensor.copy(context=reader)
    tensor.copy_from(BYTES[::-1], context=writer)
    writer.synchronize()
    assert_array_equal(downloaded(before, reader), BYTES)
    assert_array_equal(downloaded(tensor, reader), BYTES[::-1])


def test_a_free_waits_for_another_contexts_read():
    owner, reader = apart(), apart()
    copy = Tensor(BYTES).copy(context=owner).copy(context=reader)
    Tensor.zeros([200], "uint8", context=owner)
    owner.synchronize()
    assert_array_equal(downloaded(copy, reader), BYTES)


def test_wrapped_memory_is_released_only_after_its_work():
    memory = driver.Memory(200)
    tensor = Tensor.from_address(memory.address, [200], "uint8", device="cuda", owner=memory)
    alive = weakref.ref(memory)
    tensor.copy_from(BYTES)
    copy = tensor.copy(context=apart())
    del memory, tensor
    assert alive() is None
    assert_array_equal(downloaded(copy), BYTES)


@pytest.mark.parametrize("restricted", [False, True])
def test_the_host_may_change_what_it_has_uploaded(restricted):
    context = Context(
        device="cuda", buffer_policy=tenon.BufferPolicy(restrict_pinned_memory=restricted)
    )
    source, copies = driver.pinned_array(200), []
    for value in range(20):
        source[:] = value
        copies.append(Tensor(source).copy(context=context))
    assert [downloaded(copy)[-1] for copy in copies] == list(range(20))


def test_a_tensor_crosses_to_a_foreign_stream_and_back():
    stream, tensor = driver.Stream(), Tensor(BYTES).copy(context=apart())
    tensor.hand_to_stream(stream)
    stream.fill(tensor.address, 7, 100)
    tensor.wait_for_stream(stream)
    assert_array_equal(downloaded(tensor), [7] * 100 + list(BYTES[100:]))


def test_the_host_can_wait_for_one_tensor():
    tensor = Tensor(BYTES).copy(context=apart())
    tensor.synchronize()
    assert_array_equal(driver.Stream().read(tensor.address, 200), BYTES)


def test_an_export_is_ready_on_the_consumers_stream_and_outlasts_its_work():
    context, stream, kept = apart(), driver.Stream(), driver.Memory(200)
    tensor = Tensor(BYTES).copy(context=context)
    assert tensor.__dlpack_device__() == (2, 0)
    capsule = tensor.__dlpack__(stream=stream.cuda_stream, max_version=(1, 0))
    stream.copy(kept.address, tensor.address, 200)
    del tensor, capsule
    context.synchronize()
    assert_array_equal(stream.read(kept.address, 200), BYTES)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_an_import_waits_for_the_producer(max_version):
    own = Tensor(BYTES).copy(context=apart())

    class Producer:
        __dlpack_device__ = own.__dlpack_device__

        def __dlpack__(self, stream=-1, **_):
            return own.__dlpack__(stream=stream, max_version=max_version)

    imported = Tensor(Producer())
    assert (imported.device, imported.address) == ("cuda:0", own.address)
    assert_array_equal(downloaded(imported, apart()), BYTES)


def test_an_export_to_the_cpu_is_a_copy():
    tensor = Tensor(BYTES).to("cuda")
    assert_array_equal(np.from_dlpack(tensor, device="cpu"), BYTES)
    for refused in ({"dl_device": (1, 0), "copy": False}, {"stream": 0}, {"dl_device": (2, 9)}):
        with pytest.raises(BufferError):
            tensor.__dlpack__(**refused)


def test_threads_share_a_context():
    def work(value):
        return Tensor(BYTES + value).to("cuda", "int32").to("cpu").numpy()

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(work, range(40))), BYTES + np.arange(40)[:, None])


@pytest.mark.two_gpus
def test_a_torch_tensor_is_asked_for_with_its_own_device_current(monkeypatch):
    own, current = Tensor(BYTES).to("cuda:1"), ["cuda:0"]

    class TorchTensor:
        device, __dlpack_device__ = own.device, own.__dlpack_device__

        def __dlpack__(self, **keywords):
            assert current[-1] == self.device
            return own.__dlpack__(**keywords)

    @contextlib.contextmanager
    def device(chosen):
        current.append(chosen)
        yield
        current.pop()

    torch = SimpleNamespace(Tensor=TorchTensor, cuda=SimpleNamespace(device=device))
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert (Tensor(TorchTensor()).address, current) == (own.address, ["cuda:0"])


@pytest.mark.parametrize("device", ["cuda:0", pytest.param("cuda:1", marks=pytest.mark.two_gpus)])
def test_memory_is_shared_with_torch(device):
    torch = None if IS_EMULATED else pytest.importorskip("torch")
    if torch is None or not torch.cuda.is_available():
        pytest.skip("PyTorch needs a real GPU")
    with torch.cuda.stream(torch.cuda.Stream()):
        values = torch.arange(1 << 20, device=device).reshape(1024, 1024).T
        assert Tensor(values).address == values.data_ptr()
        assert torch.equal(torch.from_dlpack(Tensor(values).to(dtype="float32")), values.float())
