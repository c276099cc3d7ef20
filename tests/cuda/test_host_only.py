"""A GPU's tensor or context, given to any entry point, works or is refused. It is never read as
the host's memory, which on the emulator would end this process."""

import numpy as np
import pytest

import tenon
from tenon import Tensor

X = np.arange(8, dtype=np.float32).reshape(4, 2)
IDS, INDPTR, INDICES = np.array([0, 2]), np.array([0, 1, 2, 3, 4]), np.array([1, 2, 3, 0])
IMAGE = np.ones((1, 2, 2, 4), np.float32)


def graph(weights=X):
    built = tenon.Graph()
    built.add_input("x", "float32", [4, 2])
    built.add_constant("w", weights)
    built.add_node("Mul", ["x", "w"], ["y"])
    built.add_output("y")
    return built


def csr():
    return tenon.Csr(INDPTR, INDICES)


def trained(put):
    scheduler = tenon.Scheduler(graph(), training=True)
    tenon.Sgd(0.5).step(scheduler, {"w": put(X)})
    return scheduler.weights()["w"]


def backward(put):
    scheduler = tenon.Scheduler(graph(), training=True)
    scheduler.forward({"x": X})
    return scheduler.backward({"y": put(X)})["w"]


def queued(put):
    queue = tenon.SampleQueue(2, 1 << 16)
    queue.send({"x": put(X)})
    return queue.receive(1000)["x"]


def gathered_into(put):
    out = put(np.zeros((2, 2), np.float32))
    tenon.gather(X, IDS, out=out)
    return out


def saved(put):
    tenon.save_npy("x.npy", put(X))
    return np.load("x.npy")


def saved_by_name(put):
    tenon.save_safetensors("x.safetensors", {"x": put(X)})
    return tenon.load_safetensors("x.safetensors")["x"]


def loaded(context):
    np.save("x.npy", X)
    return tenon.load_npy("x.npy", context=context)


WITH_A_TENSOR = {
    "numpy": lambda put: np.asarray(put(X)),
    "session": lambda put: tenon.Session(graph()).run({"x": put(X)})["y"],
    "constant": lambda put: tenon.Session(graph(put(X))).run({"x": X})["y"],
    "forward": lambda put: tenon.Scheduler(graph()).forward({"x": put(X)})["y"],
    "backward": backward,
    "optimizer": trained,
    "convolution": lambda put: tenon.conv.fprop(put(IMAGE), IMAGE),
    "filter": lambda put: tenon.conv.fprop(IMAGE, put(IMAGE)),
    "csr": lambda put: tenon.Csr(INDPTR, put(INDICES)).indices,
    "sampler": lambda put: tenon.NeighborSampler(csr(), [1]).sample(put(IDS)).nodes,
    "inducer": lambda put: tenon.Inducer().start(put(IDS)),
    "table": lambda put: tenon.gather(put(X), IDS),
    "ids": lambda put: tenon.gather(X, put(IDS)),
    "rows": gathered_into,
    "queue": queued,
    "npy": saved,
    "safetensors": saved_by_name,
}

WITH_A_CONTEXT = {
    "session": lambda c: tenon.Session(graph(), context=c).run({"x": X})["y"],
    "forward": lambda c: tenon.Scheduler(graph(), context=c).forward({"x": X})["y"],
    "csr": lambda c: tenon.Csr(INDPTR, INDICES, context=c).indices,
    "sampler": lambda c: tenon.NeighborSampler(csr(), [1], context=c).sample(IDS).nodes,
    "inducer": lambda c: tenon.Inducer(context=c).start(IDS),
    "gather": lambda c: tenon.gather(X, IDS, context=c),
    "npy": loaded,
}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same_or_refused(case, on_cpu, on_gpu):
    expected = Tensor(case(on_cpu)).numpy()
    try:
        found = case(on_gpu)
    except (tenon.UnsupportedError, tenon.InvalidArgumentError) as error:
        assert "cuda:0" in str(error)
    else:
        np.testing.assert_array_equal(Tensor(found).to("cpu").numpy(), expected)


@pytest.mark.parametrize("name", WITH_A_TENSOR)
def test_a_tensor_on_a_gpu(name):
    assert_same_or_refused(WITH_A_TENSOR[name], Tensor, lambda array: Tensor(array).to("cuda"))


@pytest.mark.parametrize("name", WITH_A_CONTEXT)
def test_the_context_of_a_gpu(name):
    assert_same_or_refused(WITH_A_CONTEXT[name], tenon.Context(), tenon.Context(device="cuda"))
