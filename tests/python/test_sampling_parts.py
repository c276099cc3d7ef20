"""Inducers, stitching, subgraphs, negative pairs and probabilities, against plain loops."""

import re

import numpy as np
import pytest
from plain_sampling import number, random_csr, row_of, same_arrays

import tenon


def ids(*values):
    return np.array(values, np.int64)


def refused(message):
    return pytest.raises(tenon.InvalidArgumentError, match=re.escape(message))


def random_hop(rng, known, scale):
    sources = rng.choice(list(known), rng.integers(30)) if known else ids()
    counts = rng.integers(0, 40, len(sources))
    return sources, rng.integers(0, 900, counts.sum()) * scale, counts


@pytest.mark.parametrize("scale", [1, 1 << 16, 1 << 50])
def test_an_inducer_numbers_as_a_dict_does(scale):
    rng, inducer = np.random.default_rng(0), tenon.Inducer()
    for _ in range(20):
        seeds, known = rng.integers(0, 50, rng.integers(20)) * scale, {}
        number(known, seeds.tolist())
        assert inducer.start(seeds).tolist() == list(known)
        for _ in range(3):
            (sources, neighbors, counts), before = random_hop(rng, known, scale), len(known)
            nodes, rows, cols = inducer.induce(sources, neighbors, counts)
            assert cols.tolist() == number(known, neighbors.tolist())
            assert rows.tolist() == number(known, np.repeat(sources, counts).tolist())
            assert nodes.tolist() == list(known)[before:]


def test_an_inducer_with_types_numbers_as_dicts_do():
    rng, inducer = np.random.default_rng(1), tenon.HeteroInducer()
    edge_types = [("a", "r", "0"), ("0", "r", "a"), ("a", "s", "0"), ("0", "r", "x.nodes")]
    for _ in range(20):
        seeds, known = {"a": rng.integers(0, 9, 7)}, {"a": {}, "0": {}, "x.nodes": {}}
        number(known["a"], seeds["a"].tolist())
        assert same_arrays(inducer.start(seeds), {"a": list(known["a"])})
        for _ in range(3):
            hops = {key: random_hop(rng, known[key[0]], 1) for key in edge_types if rng.integers(3)}
            before = {target: len(known[target]) for *_, target in hops}
            nodes, rows, cols = inducer.induce(hops)
            for key, (sources, neighbors, counts) in hops.items():
                assert cols[key].tolist() == number(known[key[2]], neighbors.tolist())
                assert rows[key].tolist() == number(known[key[0]], np.repeat(sources, counts))
            assert same_arrays(nodes, {name: list(known[name])[at:] for name, at in before.items()})


def test_a_refused_hop_leaves_the_numbering_as_it_was():
    inducer = tenon.Inducer()
    inducer.start(ids(5, 6))
    for call, message in [
        (lambda: inducer.induce(ids(7), ids(8, 9), ids(2)), "sources[0] is 7; expected a node"),
        (lambda: inducer.induce(ids(5), ids(8, 9), ids(3)), "counts adds up to 3; expected 2"),
        (lambda: inducer.induce(ids(5, 6), ids(8, 9), ids(3, -1)), "counts[1] is -1"),
        (lambda: inducer.induce(ids(5), ids(8, 9), ids(1, 1)), "counts has length 2"),
        (lambda: inducer.induce(ids(5), ids(8, -9), ids(2)), "neighbors[1] is -9"),
        (lambda: inducer.start(ids(-1)), "seeds[0] is -1"),
    ]:
        with refused(message):
            call()
    assert same_arrays(inducer.induce(ids(6), ids(9, 5), ids(2)), (ids(9), ids(1, 1), ids(2, 0)))

    typed, good = tenon.HeteroInducer(), {("a", "r", "b"): (ids(1), ids(4), ids(1))}
    typed.start({"a": ids(1)})
    with refused('the hop from "c" to "b": sources[0] is 1'):
        typed.induce({**good, ("c", "r", "b"): (ids(1), ids(3), ids(1))})
    assert typed.induce(good)[0]["b"].tolist() == [4]


@pytest.mark.parametrize("edge_ids", [False, True])
def test_stitched_partitions_answer_as_the_whole_graph_does(edge_ids):
    for case in range(20):
        rng = np.random.default_rng(case)
        sampler = tenon.NeighborSampler(random_csr(rng, 30, 31), [], edge_ids=edge_ids)
        nodes = rng.integers(0, 30, rng.integers(50))
        owners = rng.integers(0, 4, len(nodes))
        asked = [rng.permutation(np.flatnonzero(owners == part)) for part in range(3)]
        parts = [(positions, *sampler.draw(nodes[positions], -1)) for positions in asked]
        # Nobody answers for the fourth owner, and node 30 has no neighbours.
        expected = sampler.draw(np.where(owners == 3, 30, nodes), -1)
        assert same_arrays(tenon.stitch(len(nodes), parts), expected)


def test_parts_that_do_not_fit_together_are_refused():
    good = (ids(0), ids(5, 6), ids(2))
    for parts, message in [
        ([good, good], "part 1: positions[0] is 0; expected one not yet answered"),
        ([(ids(2), ids(), ids(0))], "part 0: positions[0] is 2; expected 0 to 1"),
        ([(ids(0), ids(5), ids(2))], "counts adds up to 2; expected 1"),
        ([(*good, ids(1))], "edge_ids has length 1; expected 2"),
        ([(*good, ids(1, 2)), (ids(1), ids(), ids(0))], "part 1: it has no edge_ids"),
        ([good[:2]], "part 0 has 2 arrays"),
    ]:
        with refused(message):
            tenon.stitch(2, parts)
    with pytest.raises(tenon.OutOfMemoryError):
        tenon.stitch(2**60, [])


@pytest.mark.parametrize("size", [1, 30, 2000])
def test_a_subgraph_has_every_edge_between_its_nodes(size):
    for case in range(6):
        rng, known = np.random.default_rng(case), {}
        csr = random_csr(rng, size, size + 2, with_ids=case % 2)
        given = rng.integers(0, size + 2, rng.integers(size + 2))
        number(known, given.tolist())
        edges = [
            (row, known[csr.indices[at]], at if csr.edge_ids is None else csr.edge_ids[at])
            for node, row in known.items()
            for at in row_of(csr, node)
            if csr.indices[at] in known
        ]
        subgraph = csr.subgraph(given, edge_ids=True, context=tenon.Context(1 + case % 3))
        assert same_arrays(subgraph, (list(known), *ids(*edges).reshape(-1, 3).T))
    with refused(f"nodes[0] is {size + 2}"):
        csr.subgraph(ids(size + 2))


def test_negative_pairs_are_not_edges_and_do_not_depend_on_the_threads():
    csr = random_csr(np.random.default_rng(0), 20, 23, 400)
    edges = {(row, csr.indices[at]) for row in range(20) for at in row_of(csr, row)}
    sources = np.r_[22, np.flatnonzero(np.diff(csr.indptr) < 20)]

    def run(sampler):
        return [
            sampler.sample(9000, trials=2),
            sampler.sample(9000, exclude_self_loops=True),
            sampler.sample_for(sources, 50, trials=500),
            sampler.sample(9000, trials=1, padding=True),
        ]

    sampler = tenon.NegativeSampler(csr, 5, threads=1)
    strict, loopless, by_source, padded = results = run(sampler)
    assert all(edges.isdisjoint(zip(*pairs)) for pairs in (strict, loopless, by_source))
    assert 5000 < len(strict[0]) < 9000 == len(padded[0])
    assert np.equal(*strict).any() and not np.equal(*loopless).any()
    assert by_source[0].tolist() == np.repeat(sources, 50).tolist()
    sampler.set_seed(5)
    with refused("sources[0] is 23"):
        sampler.sample_for(ids(23))
    with refused("trials is 0"):
        sampler.sample(1, trials=0)
    with pytest.raises(tenon.OutOfMemoryError):
        sampler.sample_for(sources, 2**62)
    assert same_arrays(run(sampler), results)
    assert same_arrays(run(tenon.NegativeSampler(csr, 5, threads=3)), results)


def test_a_complete_or_empty_graph_has_no_negative_pairs():
    complete = tenon.NegativeSampler(tenon.Csr(ids(0, 2, 4), ids(1, 0, 0, 1)))
    assert len(complete.sample(50)[0]) == 0 and len(complete.sample(50, padding=True)[0]) == 50
    with refused("no rows"):
        tenon.NegativeSampler(tenon.Csr(ids(0), ids())).sample(1)


def test_probabilities_on_a_tree_are_how_often_sampling_reaches_each_node():
    rng = np.random.default_rng(3)
    children = np.arange(1, 60)
    tree = tenon.Csr.from_edges((rng.random(59) * children * 0.4).astype(int), children)
    batch = tenon.NeighborSampler(tree, [2, 3, 1], disjoint=True).sample(np.zeros(40_000, int))
    probabilities = tree.neighbor_probabilities(np.eye(60, dtype=np.float32)[0], [2, 3, 1])
    assert probabilities.dtype == np.float32 and len(set(probabilities)) > 5
    np.testing.assert_allclose(
        probabilities, np.bincount(batch.nodes, None, 60) / 40_000, atol=0.01
    )
    with refused("seed_probabilities[0] is NaN"):
        tree.neighbor_probabilities(np.full(60, np.nan), [2])
    with refused("seed_probabilities has length 3; expected 60"):
        tree.neighbor_probabilities(np.zeros(3), [2])


def test_probabilities_are_exact_when_a_node_may_be_expanded_at_several_hops():
    path = tenon.Csr(np.array([0, 1, 2, 2]), np.array([1, 2]))
    assert path.neighbor_probabilities(np.array([1, 0.5, 0]), [1, 1]).tolist() == [1, 1, 1]
    # Node 1 is a seed and draws one of two, or else is drawn half the time and takes both.
    tree = tenon.Csr.from_edges(np.array([0, 0, 1, 1]), np.array([1, 2, 3, 4]))
    found = tree.neighbor_probabilities(np.array([1, 0.5, 0, 0, 0.5]), [1, 2])
    assert found.tolist() == [1, 0.75, 0.5, 0.5, 0.75]


def test_one_hop_of_probabilities_between_two_types():
    rng = np.random.default_rng(4)
    csr, sources = random_csr(rng, 30, 22), random_csr(rng, 20, 30)
    own, theirs = rng.random(32), rng.random(22)
    missed = 1 - own
    for node in range(30):
        for source in csr.indices[row_of(csr, node)]:
            degree = len(row_of(sources, source))
            missed[node] *= 1 - theirs[source] * (min(1, 3 / degree) if degree else 0)
    np.testing.assert_allclose(csr.spread_probabilities(own, sources, theirs, 3), 1 - missed, 1e-6)
