"""`tenon.compat.graphlearn` behaves as GLT's native module does, and has none of its faults."""

import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from plain_sampling import assert_fits

import tenon
from tenon.compat import graphlearn as glt

torch = pytest.importorskip("torch")

NONE = torch.empty(0)


def ids(*values):
    return torch.tensor(values, dtype=torch.int64)


def graph_of(indptr, indices, edge_ids=NONE, weights=NONE):
    graph = glt.Graph()
    assert graph.init_cpu_from_csr(indptr, indices, edge_ids, weights) is None
    return graph


def small():
    """0: 7 1 2 2 (ids 10 to 13), 1: nothing, 2: 0 2 (ids 14 and 15)."""
    weights = torch.tensor([1.0, 0, 2, 5, 0, 1])
    return graph_of(ids(0, 4, 4, 6), ids(7, 1, 2, 2, 0, 2), torch.arange(10, 16), weights)


def star(degree):
    return graph_of(ids(0, degree), torch.arange(degree), NONE, torch.ones(degree))


def lists(tensors):
    if isinstance(tensors, dict):
        return dict(zip(tensors, lists(tensors.values())))
    assert all(tensor is None or tensor.dtype == torch.int64 for tensor in tensors)
    return [None if tensor is None else tensor.tolist() for tensor in tensors]


def run_python(program):
    environment = {**os.environ, "PYTHONPATH": str(Path(tenon.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


@pytest.fixture(autouse=True)
def seeded():
    glt.RandomSeedManager.getInstance().setSeed(seed=1)


def test_counts_of_a_graph():
    for graph, expected in [(glt.Graph(), (0, 0, 0)), (small(), (3, 4, 6))]:
        assert (graph.get_row_count(), graph.get_col_count(), graph.get_edge_count()) == expected
        assert graph.get_mode() == glt.GraphMode.ZERO_COPY == 1 and glt.GraphMode.DMA == 0
    assert graph_of(ids(0, 3), ids(2**50, 4, 2**50)).get_col_count() == 2


@pytest.mark.parametrize("kind", [glt.CPURandomSampler, glt.CPUWeightedSampler])
def test_short_rows_come_whole_and_unknown_rows_empty(kind):
    sampler = kind(small())
    whole = [[0, 2, 7, 1, 2, 2], [2, 0, 0, 4], [14, 15, 10, 11, 12, 13]]
    for req_num in (-5, -1, 4, 9):
        assert lists(sampler.sample_with_edge(ids=ids(2, 1, 2**40, 0), req_num=req_num)) == whole
    assert lists(sampler.sample(ids(0, 2), 0)) == [[], [0, 0]]
    assert lists(sampler.sample(ids(), 3)) == [[], []]
    assert lists(kind(glt.Graph()).sample(ids(0), 3)) == [[], [0]]


@pytest.mark.parametrize(
    ("kind", "chances"), [(glt.CPURandomSampler, [1] * 4), (glt.CPUWeightedSampler, [1, 0, 2, 5])]
)
def test_long_rows_are_drawn_with_replacement(kind, chances):
    nbrs, counts, eids = kind(small()).sample_with_edge(torch.zeros(30_000, dtype=torch.int64), 2)
    assert (counts == 2).all() and torch.equal(nbrs, ids(7, 1, 2, 2)[eids - 10])
    first, second = (eids - 10).view(-1, 2).T
    assert_fits(np.bincount(first * 4 + second, minlength=16), np.outer(chances, chances))


def test_inducers():
    for hint in (-7, 0, 2):
        inducer = glt.CPUInducer(hint)
        assert inducer.init_node(seed=ids(5, 3, 5)).tolist() == [5, 3]
        induced = inducer.induce_next(srcs=ids(3, 5), nbrs=ids(9, 5, 9, 4), nbrs_num=ids(3, 1))
        assert lists(induced) == [[9, 4], [1, 1, 1, 0], [2, 0, 2, 3]]

    inducer, out, back = glt.CPUHeteroInducer({"a": 1}), ("a", "r", "b"), ("b", "r", "a")
    assert lists(inducer.init_node(seed={"a": ids(4, 4, 2)})) == {"a": [4, 2]}
    hop = {back: [ids(8), ids(2), ids(1)], out: [ids(2), ids(9, 8), ids(2)]}
    nodes, rows, cols = map(lists, inducer.induce_next(hetero_nbrs=hop))
    assert nodes == {"a": [], "b": [9, 8]}
    assert (rows, cols) == ({back: [1], out: [1, 1]}, {back: [1], out: [0, 1]})


def test_subgraphs():
    operator = glt.CPUSubGraphOp(small())
    found = operator.node_subgraph(srcs=ids(2, 99, 0, 2), with_edge=True)
    expected = [[2, 99, 0], [0, 0, 2, 2], [2, 0, 0, 0], [14, 15, 12, 13]]
    assert lists([found.nodes, found.rows, found.cols, found.eids]) == expected
    assert operator.node_subgraph(ids(0), False).eids is None and glt.SubGraph().nodes is None


def test_stitch():
    parts = [ids(3, 0), ids(1)], [ids(30, 1, 2), ids(10)], [ids(1, 2), ids(1)]
    stitched = glt.cpu_stitch_sample_results(torch.zeros(4), *parts, [ids(7, 8, 9), ids(6)])
    assert lists(stitched) == [[1, 2, 10, 30], [2, 1, 0, 1], [8, 9, 6, 7]]
    assert glt.cpu_stitch_sample_results(torch.zeros(4), *parts, [])[2] is None
    with pytest.raises(RuntimeError, match="lengths"):
        glt.cpu_stitch_sample_results(torch.zeros(4), *parts, [ids(6)])


def test_negative_pairs_are_dropped_or_padded():
    sampler = glt.CPURandomNegativeSampler(star(3))
    for trials in (0, 5):
        assert lists(sampler.sample(req_num=9, trials_num=trials, padding=False)) == [[], []]
        assert sampler.sample(9, trials, True)[0].tolist() == [0] * 9


def test_bad_tensors_raise_what_glt_raises_and_what_tenon_does():
    for call in [
        lambda: graph_of(ids(0, 1).float(), ids(0)),
        lambda: graph_of(ids(0, 1), ids(0), ids(1, 2)),
        lambda: graph_of(ids(0, 2), ids(0)),
        lambda: graph_of(ids(0, 1), ids(0), NONE, torch.tensor([float("nan")])),
        lambda: glt.CPURandomSampler(small()).sample(torch.ones(2), 1),
    ]:
        with pytest.raises(RuntimeError) as caught:
            call()
        assert isinstance(caught.value, tenon.Error)
    with pytest.raises(TypeError):
        glt.RandomSeedManager.getInstance().setSeed(2**32)


# Each of the rest is a fault of GLT 0.2.4.


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_weight_tables_are_built_once_for_a_graph():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    graph = star(4_000_000)
    first, before = glt.CPUWeightedSampler(graph), resident_bytes()
    others = [glt.CPUWeightedSampler(graph) for _ in range(8)]
    # With a table for each visit, these would take hours.
    for sampler in (first, *others):
        assert len(sampler.sample(torch.zeros(20_000, dtype=torch.int64), 1)[0]) == 20_000
    assert resident_bytes() - before < 8 * 4_000_000


def test_a_later_seed_takes_effect():
    manager, sampler = glt.RandomSeedManager.getInstance(), glt.CPURandomSampler(star(1000))
    negatives = glt.CPURandomNegativeSampler(small())

    def run(seed):
        manager.setSeed(seed)
        assert manager.getSeed() == seed
        return lists([*sampler.sample(ids(0), 9), *negatives.sample(20, 5, True)])

    assert run(5) == run(5) != run(6)


def test_threads_and_samplers_have_streams_of_their_own():
    graph = star(1000)
    shared = glt.CPURandomSampler(graph)
    samplers = [shared] * 40 + [glt.CPURandomSampler(graph) for _ in range(10)]
    with ThreadPoolExecutor(4) as pool:
        picks = pool.map(lambda sampler: tuple(sampler.sample(ids(0), 9)[0].tolist()), samplers)
        assert len(set(picks)) == 50


def test_without_a_seed_entropy_is_fetched_once_a_call():
    run_python("""
import random, sys
from tenon.compat import graphlearn as glt
assert "torch" not in sys.modules
import torch
manager, graph, fetched = glt.RandomSeedManager.getInstance(), glt.Graph(), []
assert len({manager.getSeed() for _ in range(5)}) > 1
graph.init_cpu_from_csr(torch.tensor([0, 99]), torch.arange(99), torch.empty(0), torch.empty(0))
sampler, fetch = glt.CPURandomSampler(graph), random._urandom
random._urandom = lambda size: fetched.append(size) or fetch(size)
first, second = (sampler.sample(torch.zeros(500, dtype=torch.int64), 2)[0] for _ in range(2))
assert len(fetched) == 2 and not torch.equal(first, second)
""")


def test_large_requests_need_no_large_stack():
    sizes = []

    def work():
        many = torch.zeros(3_000_000, dtype=torch.int64)
        sizes.append(len(glt.CPURandomSampler(small()).sample(many, 1)[0]))
        sizes.append(len(glt.CPURandomNegativeSampler(small()).sample(1_000_000, 5, True)[0]))

    usual = threading.stack_size(512 << 10)
    thread = threading.Thread(target=work)
    thread.start()
    threading.stack_size(usual)
    thread.join()
    assert sizes == [3_000_000, 1_000_000]


def test_missing_edge_ids_are_positions_and_missing_weights_an_error():
    graph = graph_of(ids(0, 1, 3), ids(1, 0, 1))
    assert glt.CPURandomSampler(graph).sample_with_edge(ids(1), 2)[2].tolist() == [1, 2]
    assert glt.CPUSubGraphOp(graph).node_subgraph(ids(1), True).eids.tolist() == [2]
    with pytest.raises(RuntimeError, match="no weights"):
        glt.CPUWeightedSampler(graph)


def test_an_empty_dict_and_an_empty_stitch():
    inducer = glt.CPUHeteroInducer({})
    assert inducer.init_node({}) == {} and inducer.induce_next({}) == ({}, {}, {})
    assert lists(glt.cpu_stitch_sample_results(ids(4, 5), [], [], [], [])) == [[], [0, 0], None]
    assert lists(glt.cpu_stitch_sample_results(ids(), [], [], [], [])) == [[], [], None]


def test_strided_tensors_are_read_rightly():
    def strided(*values):
        return torch.stack([ids(*values), ids(*values) + 77], dim=1)[:, 0]

    graph, inducer = (
        graph_of(strided(0, 1, 3), strided(1, 0, 1), strided(5, 6, 7)),
        glt.CPUInducer(9),
    )
    sampled = glt.CPURandomSampler(graph).sample_with_edge(strided(1, 0), -1)
    assert lists(sampled) == [[0, 1, 1], [2, 1], [6, 7, 5]]
    assert glt.CPUSubGraphOp(graph).node_subgraph(strided(1, 0), True).eids.tolist() == [6, 7, 5]
    assert inducer.init_node(strided(4, 2)).tolist() == [4, 2]
    hop = strided(2, 4), strided(8, 4, 9), strided(1, 2)
    assert lists(inducer.induce_next(*hop)) == [[8, 9], [1, 0, 0], [2, 0, 3]]
    stitched = glt.cpu_stitch_sample_results(ids(0, 0), [strided(1, 0)], [hop[1]], [hop[2]], [])
    assert lists(stitched) == [[4, 9, 8], [2, 1], None]


def test_negative_ids_are_refused():
    for call in [
        lambda: glt.CPURandomSampler(small()).sample(ids(-1), 2),
        lambda: glt.CPUWeightedSampler(small()).sample_with_edge(ids(-1), 2),
        lambda: glt.CPUSubGraphOp(small()).node_subgraph(ids(-1), False),
        lambda: glt.CPUInducer(1).init_node(ids(-1)),
        lambda: graph_of(ids(0, 1), ids(-1)),
    ]:
        with pytest.raises(RuntimeError, match="is -1; expected 0 or more"):
            call()


def test_an_unknown_source_is_refused():
    inducer, typed = glt.CPUInducer(4), glt.CPUHeteroInducer({"a": 4})
    inducer.init_node(ids(1))
    typed.init_node({"a": ids(1)})
    with pytest.raises(RuntimeError, match="expected a node of this batch"):
        inducer.induce_next(ids(2), ids(3), ids(1))
    with pytest.raises(IndexError, match="expected a node of this batch"):
        typed.induce_next({("a", "r", "a"): [ids(2), ids(3), ids(1)]})


def test_a_sampler_keeps_its_graph_and_the_graph_its_tensors():
    count = 1_000_000
    sampler = glt.CPURandomSampler(star(count))
    gc.collect()
    litter = [torch.full((count,), -1) for _ in range(4)]
    assert torch.equal(sampler.sample(ids(0), -1)[0], torch.arange(count)) and litter


def test_negatives_reach_high_columns_and_avoid_edges_in_unsorted_rows():
    graph = graph_of(ids(0, 4, 5), ids(9, 0, 5, 2, 9))
    pairs = set(zip(*lists(glt.CPURandomNegativeSampler(graph).sample(5000, 5, False))))
    edges = {(0, 9), (0, 0), (0, 5), (0, 2), (1, 9)}
    assert pairs == {(row, column) for row in range(2) for column in range(10)} - edges


def test_a_subgraph_of_many_nodes_needs_memory_only_for_its_edges():
    count = 300_000
    ring = graph_of(torch.arange(count + 1), torch.arange(count).roll(-1))
    found = glt.CPUSubGraphOp(ring).node_subgraph(torch.arange(count), False)
    assert torch.equal(found.cols, found.rows.roll(-1)) and len(found.rows) == count


def test_samplers_and_inducers_let_other_threads_run():
    many = torch.zeros(2_000_000, dtype=torch.int64)
    sampler, inducer = glt.CPURandomSampler(small()), glt.CPUInducer(1)
    arrays = many.numpy()  # Unlike torch's own calls, nothing on their way releases the GIL.

    def runs_meanwhile(call):
        go, ran = threading.Lock(), []
        go.acquire()
        thread = threading.Thread(target=lambda: go.acquire() and ran.append(True))
        thread.start()
        go.release()
        overlapped = any(call() is not None and ran for _ in range(50))
        thread.join()
        return overlapped

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        assert not runs_meanwhile(lambda: sum(range(1000)))
        assert runs_meanwhile(lambda: sampler.sample(arrays, 2))
        assert runs_meanwhile(lambda: inducer.init_node(arrays))
    finally:
        sys.setswitchinterval(usual)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_large_request_is_shared_among_threads():
    csr, tasks = tenon.Csr(np.array([0, 9]), np.zeros(9, int)), Path("/proc/self/task")
    sampler, before = tenon.NeighborSampler(csr, [], threads=3), set(tasks.iterdir())
    sampler.draw(np.zeros(500_000, int), 4)
    assert len(set(tasks.iterdir()) - before) == 2


def test_ids_may_have_32_bits():
    graph = graph_of(ids(0, 2).int(), ids(5, 6).int(), ids(7, 8).int())
    sampled = glt.CPURandomSampler(graph).sample_with_edge(ids(0).int(), 2)
    assert lists(sampled) == [[5, 6], [2], [7, 8]]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_library_links_neither_torch_nor_python():
    run_python("""
import ctypes, os, tenon
symbols = ctypes.CDLL(tenon._library._holding._name)
assert not hasattr(symbols, "Py_IsInitialized") and "torch" not in open("/proc/self/maps").read()
""")


@pytest.mark.skipif("cuda:0" in tenon.devices(), reason="there is a GPU")
def test_the_cuda_names_raise_on_use_without_a_gpu():
    ids, graph = torch.zeros(1, dtype=torch.int64), glt.Graph()
    for use in [
        lambda: graph.init_cuda_from_csr(ids, ids[:0], 0, glt.GraphMode.DMA, ids[:0]),
        lambda: glt.CUDARandomSampler(graph),
        lambda: glt.CUDARandomNegativeSampler(graph),
        lambda: glt.CUDASubGraphOp(graph),
        lambda: glt.CUDAInducer(1),
        lambda: glt.CUDAHeteroInducer({}),
        lambda: glt.cuda_stitch_sample_results(ids, [], [], [], []),
        lambda: glt.UnifiedTensor(0, torch.float32),
        lambda: glt.SharedTensor().share_cuda_ipc(),
    ]:
        with pytest.raises(RuntimeError, match=r"(?i)cuda") as caught:
            use()
        assert isinstance(caught.value, tenon.Error)
