"""GLT's CUDA names, against its CPU ones and its formulas."""

import numpy as np
import pytest
from gpu import IS_EMULATED, on_host
from gpu_graphs import random_graph
from processes import output_of

from tenon.compat import graphlearn as glt

torch = pytest.importorskip("torch")

DEVICE = "cuda:0" if not IS_EMULATED and torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def results_reach_torch(monkeypatch):
    """A torch that cannot use this driver gets copies of the results."""
    if DEVICE == "cpu":
        monkeypatch.setattr(torch, "from_dlpack", lambda tensor: torch.from_numpy(on_host(tensor)))


def ids(*values):
    return torch.tensor(values, dtype=torch.int64, device=DEVICE)


def lists(tensors):
    return [tensor.tolist() for tensor in tensors]


CSR = random_graph(np.random.default_rng(0), 60, 60)
INDPTR, INDICES = (torch.tensor(array).long() for array in (CSR.indptr, CSR.indices))
DEGREES = INDPTR.diff()


@pytest.fixture(params=list(glt.GraphMode))
def graph(request):
    made = glt.Graph()
    made.init_cuda_from_csr(INDPTR, INDICES, 0, request.param, torch.arange(len(INDICES)) + 100)
    assert (made.get_mode(), made.get_row_count()) == (request.param, 60)
    return made


def test_the_sampler_draws_without_replacement(graph):
    sampler = glt.CUDARandomSampler(graph)
    nbrs, counts, eids = (t.cpu() for t in sampler.sample_with_edge(ids(*range(60), 10**12), 8))
    assert counts.tolist() == [*DEGREES.clamp(max=8).tolist(), 0]
    assert len(eids.unique()) == len(eids) and torch.equal(INDICES[eids - 100], nbrs)
    assert lists(sampler.sample(ids(*range(60)), -1)) == lists([INDICES, DEGREES])
    with pytest.raises(RuntimeError, match=r"nodes\[0\] is -1"):
        sampler.sample(ids(-1), 2)
    with pytest.raises(RuntimeError, match="init_cuda_from_csr"):
        glt.CUDARandomSampler(glt.Graph())


def test_neighbour_probabilities(graph):
    last = torch.rand(63, generator=torch.manual_seed(0))
    current = torch.full([63], 0.5, device=DEVICE)
    glt.CUDARandomSampler(graph).cal_nbr_prob(3, last.to(DEVICE), last.to(DEVICE), graph, current)
    missed = 1 - last[:60] * DEGREES.clamp(max=3) / DEGREES.clamp(min=1)
    rows = INDICES.split(DEGREES.tolist())
    expected = [1 - (1 - p) * missed[row].prod() if len(row) else 0 for p, row in zip(last, rows)]
    np.testing.assert_allclose(current.cpu(), expected + [0.5] * 3, atol=1e-6)


def test_negatives_and_subgraphs_are_those_of_the_cpu(graph, monkeypatch):
    monkeypatch.setattr(glt.RandomSeedManager, "_seed_for_call", lambda self: 5)
    samplers = glt.CUDARandomNegativeSampler(graph), glt.CPURandomNegativeSampler(graph)
    found, expected = (lists(sampler.sample(50, 1, False)) for sampler in samplers)
    assert found == expected and 0 < len(found[0]) < 50
    ops = glt.CUDASubGraphOp(graph), glt.CPUSubGraphOp(graph)
    found, expected = (
        lists(vars(op.node_subgraph(ids(*range(30), 99), True)).values()) for op in ops
    )
    assert found == expected and found[1]


def test_inducers_and_stitch():
    inducer, hop = glt.CUDAInducer(-5), (ids(7, 3), ids(3, 9, 9), ids(2, 1))
    assert inducer.init_node(ids(7, 3, 7)).tolist() == [7, 3]
    assert lists(inducer.induce_next(*hop)) == [[9], [0, 0, 1], [1, 2, 2]]
    typed, key = glt.CUDAHeteroInducer({"a": 1}), ("a", "to", "b")
    assert typed.init_node({"a": ids(7, 3)})["a"].tolist() == [7, 3]
    nodes, rows, cols = typed.induce_next({key: list(hop)})
    assert lists([nodes["b"], rows[key], cols[key]]) == [[3, 9], [0, 0, 1], [0, 1, 1]]
    parts = [ids(2), ids(0)], [ids(5, 6), ids(4)], [ids(2), ids(1)], []
    nbrs, counts, eids = glt.cuda_stitch_sample_results(ids(1, 1, 1), *parts)
    assert (nbrs.tolist(), counts.tolist(), eids) == ([4, 5, 6], [1, 0, 2], None)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64", "bool"])
@pytest.mark.parametrize("shape", [[9], [9, 2, 3]])
def test_a_unified_tensor(dtype, shape):
    rows = torch.randint(5, shape, generator=torch.manual_seed(1)).to(getattr(torch, dtype))
    table = glt.UnifiedTensor(0, rows.dtype)
    assert table.size(0) == 0
    table.init_from([rows[:2], rows[2:5]], [0, 0])
    assert torch.equal(table[ids(4, 0)].cpu(), rows[[4, 0]])
    table.append_cpu_tensor(rows[5:])
    assert torch.equal(table[ids(8, 1, 5, 3).view(2, 2)].cpu(), rows[[8, 1, 5, 3]])
    assert (table[ids()].shape, table[ids()].dtype) == (rows[:0].shape, rows.dtype)
    described = table.shape(), table.device(), table.size(0), table.stride(0), table.numel()
    assert described == (shape, 0, 9, rows.stride(0), rows.numel())
    with pytest.raises(RuntimeError, match=r"ids\[0\] is 9"):
        table[ids(9)]
    with pytest.raises(RuntimeError, match="expected rows of"):
        table.append_cpu_tensor(rows.to(torch.complex128))
    twin = glt.UnifiedTensor(0, rows.dtype)
    twin.append_shared_tensor(table.share_cuda_ipc()[1])
    assert torch.equal(twin[ids(2)].cpu(), rows[[4]])


def test_a_shared_tensor_opens_in_another_process():
    table = glt.UnifiedTensor(0, torch.int16)
    table.init_from([torch.arange(6).view(3, 2).short(), torch.ones(1, 2).short()], [0, -1])
    (shared,) = table.share_cuda_ipc()
    code = f"""
        import torch
        from tenon.compat import graphlearn as glt
        torch.from_dlpack = lambda tensor: torch.from_numpy(tensor.to("cpu").numpy())
        shared, table = glt.SharedTensor(), glt.UnifiedTensor(0, torch.int16)
        shared.from_cuda_ipc({shared.share_cuda_ipc()!r})
        table.append_shared_tensor(shared)
        print(table[torch.tensor([2, 0])].tolist())
    """
    assert output_of(code) == "[[4, 5], [0, 1]]\n"


def test_a_pinned_queue():
    queue = glt.SampleQueue(2, 1 << 16)
    queue.pin_memory()
    queue.send({"x": ids(1, 2)})
    received = queue.receive(1000)["x"]
    assert received.tolist() == [1, 2]
    assert DEVICE == "cpu" or received.is_pinned()
