"""GLT's names for the queue."""

import pickle
import threading

import pytest

import tenon

torch = pytest.importorskip("torch")
from tenon.compat.graphlearn import QueueTimeoutError, SampleQueue  # noqa: E402


def test_tensors_of_any_dtype_and_strides_cross_a_pickled_queue():
    queue, base = SampleQueue(capacity=2, buf_size=1 << 16), torch.arange(12).view(3, 4)
    dtypes = [torch.int64, torch.bool, torch.half, torch.bfloat16, torch.complex64]
    views = {"whole": base, "strided": base.T[::2], "scalar": base[1, 1], "empty": base[:0]}
    message = {f"{d} {name}": view.to(d) for d in dtypes for name, view in views.items()}
    message["gradient"] = torch.ones(2, requires_grad=True)
    message["conjugate"] = torch.tensor([1j]).conj()
    message["negated"] = torch.tensor([1j]).conj().imag
    queue.pin_memory()
    queue.send(msg=message)
    assert not queue.empty()
    received = pickle.loads(pickle.dumps(queue)).receive(timeout_ms=0)
    assert list(received) == list(message) and queue.empty()
    for name, tensor in received.items():
        assert tensor.dtype == message[name].dtype and torch.equal(tensor, message[name]), name


def test_a_timeout_raises_glts_error_and_zero_waits_for_ever():
    queue = SampleQueue(1, 4096)
    with pytest.raises(QueueTimeoutError, match="Timeout: Queue is empty") as caught:
        queue.receive(5)
    assert isinstance(caught.value, tenon.Error)
    threading.Timer(0.3, queue.send, ({},)).start()
    assert queue.receive(0) == {}


def test_a_refused_message_raises_what_glt_does_and_the_queue_goes_on():
    queue = SampleQueue(1, 4096)
    with pytest.raises(RuntimeError, match="message is too large"):
        queue.send({"x": torch.zeros(1024)})
    for message in ({"x": [1]}, {1: torch.zeros(1)}, {"x": torch.eye(2).to_sparse()}):
        with pytest.raises(TypeError):
            queue.send(message)
    queue.send({"x": torch.ones(1000)})
    assert queue.receive(1)["x"].sum() == 1000
