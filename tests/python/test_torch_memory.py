"""torch frees a tensor's memory when it moves it to shared memory. No borrower may stay on it."""

import numpy as np
import pytest

import tenon
from tenon.compat import graphlearn

torch = pytest.importorskip("torch")


def spoil(*tensors):
    """Overwrites the old memory first, so that a borrower fails even if those pages stay mapped."""
    for tensor in tensors:
        tensor.fill_(-1).share_memory_()


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, tenon.Tensor], ids=["torch", "Tensor"])
def test_a_graph_and_a_table_outlive_a_move(wrap):
    indptr, indices, ids, times, id_map = (torch.arange(size) for size in (4, 3, 3, 3, 3))
    weights, rows = torch.ones(3), torch.arange(3.0)
    csr = tenon.Csr(*map(wrap, (indptr, indices, ids, weights)), times=wrap(times))
    table = tenon.FeatureTable(wrap(rows), wrap(id_map))
    spoil(indptr, indices, ids, times, id_map, weights, rows)
    for array in (csr.indptr[:3], csr.indices, csr.edge_ids, csr.times, csr.weights.cumsum() - 1):
        assert array.tolist() == [0, 1, 2]
    assert table.gather(np.array([2, 1])).tolist() == [2, 1]


def test_a_running_loader_outlives_a_move():
    indptr, indices, seeds, rows = (torch.arange(size) for size in (101, 100, 100, 100))
    loader = tenon.Loader(tenon.NeighborSampler(tenon.Csr(indptr, indices), [1]), seeds, 1)
    loader.add_features("x", rows)
    epoch = iter(loader)
    spoil(indptr, indices, seeds, rows)
    assert [batch.features["x"].item() for batch in epoch] == list(range(100))


def test_glts_graph_outlives_a_move():
    graph, tensors = graphlearn.Graph(), [torch.arange(size) for size in (4, 3, 3)]
    graph.init_cpu_from_csr(*tensors, torch.empty(0))
    spoil(*tensors)
    drawn = graphlearn.CPURandomSampler(graph).sample_with_edge(torch.tensor([2]), 1)
    assert [tensor.tolist() for tensor in drawn] == [[2], [1], [2]]


def test_a_constant_outlives_a_move_and_an_arena_that_may_move_is_refused():
    graph, first, second = tenon.Graph(), torch.ones(2), torch.full((2,), 2.0)
    graph.add_constant("a", first)
    graph.add_constant("b", np.zeros(2, np.float32))
    graph.replace_constants({"b": second})
    graph.add_node("Add", ["a", "b"], ["y"])
    graph.add_output("y")
    spoil(first, second)
    scheduler = tenon.Scheduler(graph)
    assert scheduler.forward({})["y"].tolist() == [3, 3]
    with pytest.raises(tenon.InvalidArgumentError, match="memory may move"):
        scheduler.set_arena(torch.zeros(1024))


def test_shared_tensors_and_numpy_views_are_borrowed():
    indptr, indices = torch.arange(4).share_memory_(), torch.arange(3)
    csr = tenon.Csr(indptr, indices.numpy())
    assert csr.indptr.ctypes.data == indptr.data_ptr()
    assert csr.indices.ctypes.data == indices.data_ptr()
