"""A GPU's other samples, its inducers and its stitch give what the CPU's do."""

from functools import partial

import numpy as np
import pytest
from gpu import on_host
from gpu_graphs import SCALE, assert_same, assert_same_refusal, on_gpu, random_graph, random_seeds

import tenon


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"trials": 1},
        {"trials": 0, "padding": True},
        {"trials": 2, "padding": True, "exclude_self_loops": True},
    ],
    ids=str,
)
def test_negative_pairs(rng, options):
    unsorted = random_graph(rng, 30, 12)
    ordered = tenon.Csr.from_edges(*rng.integers(0, 20, (2, 300)))
    for graph in [unsorted, ordered]:
        gpu, cpu = tenon.NegativeSampler(graph.to("cuda"), 3), tenon.NegativeSampler(graph, 3)
        for count in [0, 700 * SCALE]:
            assert_same(gpu.sample(count, **options), cpu.sample(count, **options))
        bad = np.array([3, 30])
        assert_same_refusal(partial(gpu.sample_for, on_gpu(bad)), partial(cpu.sample_for, bad))
        sources = random_seeds(rng, graph)
        assert_same(gpu.sample_for(sources, 3, **options), cpu.sample_for(sources, 3, **options))


@pytest.mark.parametrize("edge_ids", [None, True, False])
def test_subgraphs(rng, edge_ids):
    graph = random_graph(rng, edge_ids=not edge_ids)
    placed = graph.to("cuda", zero_copy=bool(edge_ids))
    for nodes in [random_seeds(rng, graph, 150 * SCALE), np.zeros(0, np.int64)]:
        expected = graph.subgraph(nodes, edge_ids=edge_ids)
        assert len(expected.rows) >= len(nodes)
        assert_same(placed.subgraph(on_gpu(nodes), edge_ids=edge_ids), expected)
    bad = np.array([1, -1])
    assert_same_refusal(partial(placed.subgraph, bad), partial(graph.subgraph, bad))


def test_probabilities(rng):
    graph, other = random_graph(rng), random_graph(rng, 200 * SCALE)
    placed = graph.to("cuda")
    chances = rng.choice([0, 1e-12, 0.01, 1], graph.node_count, p=[0.5, 0.2, 0.28, 0.02])
    found = placed.neighbor_probabilities(on_gpu(chances), [2, -1, 3])
    expected = graph.neighbor_probabilities(chances, [2, -1, 3])
    np.testing.assert_allclose(on_host(found), expected, rtol=1e-6)
    own = rng.random(graph.node_count, np.float32)
    assert_same(
        placed.spread_probabilities(own, other.to("cuda"), chances, 4),
        graph.spread_probabilities(own, other, chances, 4),
    )
    with pytest.raises(tenon.InvalidArgumentError, match="sources is on cpu:0; expected cuda:0"):
        placed.spread_probabilities(own, other, chances, 4)
    chances[[7, 9]] = np.nan, 2
    assert_same_refusal(*(partial(g.neighbor_probabilities, chances, [2]) for g in (placed, graph)))


def random_hop(rng, sources):
    counts = rng.integers(0, 6, len(sources))
    return sources, rng.integers(0, 500 * SCALE, counts.sum()) << 40, counts.astype(np.int32)


def test_an_inducer_grows_and_outlives_refusals(rng):
    gpu, cpu = tenon.Inducer(device="cuda"), tenon.Inducer()
    for count in [30 * SCALE, 0, 5]:
        seeds = rng.integers(0, 40 * SCALE, count) << 40
        frontier = cpu.start(seeds)
        assert_same(gpu.start(on_gpu(seeds)), frontier)
        for _ in range(3):
            hop = random_hop(rng, frontier)
            expected = cpu.induce(*hop)
            assert_same(gpu.induce(*map(on_gpu, hop)), expected)
            frontier = expected[0]
    known = seeds[0]
    for hop in [
        ([known, 77], [1, 2], [1, 1]),
        ([known], [3, -4], [2]),
        ([known], [5, 6], [3]),
        ([known, known], [7, 8], [3, -1]),
        ([known] * 4, [9], [2**62] * 3 + [2**62 + 1]),
        ([known], [9], [1, 0]),
        ([], [9], []),
    ]:
        assert_same_refusal(*(partial(each.induce, *map(np.array, hop)) for each in (gpu, cpu)))
    assert_same_refusal(*(partial(each.start, np.array([4, -1])) for each in (gpu, cpu)))
    hop = np.array([known]), np.array([9, 1, known, 5]), np.array([4])
    assert_same(gpu.induce(*hop), cpu.induce(*hop))


def test_an_inducer_for_several_types(rng):
    gpu, cpu = tenon.HeteroInducer(device="cuda"), tenon.HeteroInducer()
    seeds = {"a": rng.integers(0, 50, 30), "b": rng.integers(0, 50, 20)}
    frontier = cpu.start(seeds)
    assert_same(gpu.start(seeds), frontier)
    for _ in range(2):
        types = [("a", "to", "b"), ("b", "to", "b"), ("b", "to", "a"), ("a", "to", "c")]
        hops = {key: random_hop(rng, frontier[key[0]]) for key in types}
        bad = {**hops, ("d", "to", "a"): (np.array([1]), np.array([2]), np.array([1]))}
        assert_same_refusal(partial(gpu.induce, bad), partial(cpu.induce, bad))
        expected = cpu.induce(hops)
        assert_same(gpu.induce(hops), expected)
        frontier = expected[0]
    assert gpu.induce({}) == ({}, {}, {})


@pytest.mark.parametrize("edge_ids", [True, False])
def test_stitch(rng, edge_ids):
    count, parts = 400 * SCALE, []
    for positions in np.split(rng.permutation(count), [0, count // 4, count - 9])[:3]:
        _, neighbors, counts = random_hop(rng, positions)
        parts.append([positions, neighbors, counts, *([neighbors + 1] if edge_ids else [])])
    placed = [list(map(on_gpu, part)) for part in parts]
    assert_same(tenon.stitch(count, placed, device="cuda"), tenon.stitch(count, parts))
    assert_same(tenon.stitch(0, [], device="cuda"), tenon.stitch(0, []))
    miscounted = [parts[1][0], parts[1][1], parts[1][2] + 1]
    for request in [(count, parts + parts), (0, parts), (count, [miscounted])]:
        stitch = partial(tenon.stitch, *request)
        assert_same_refusal(partial(stitch, device="cuda"), stitch)
