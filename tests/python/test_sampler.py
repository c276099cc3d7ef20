"""Neighbour samplers on random graphs, checked edge by edge against plain loops."""

import gc
import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from plain_sampling import check_picks, number, positions_of, random_csr, same_arrays

import tenon

LAWS = [
    dict.fromkeys(flags.split(), True)
    for flags in [
        "",
        "replace",
        "replace keep_short_rows",
        "disjoint",
        "weighted",
        "weighted replace",
        "weighted keep_short_rows",
        "weighted replace keep_short_rows",
        "temporal",
        "temporal replace",
        "temporal latest",
        "temporal weighted",
        "temporal weighted replace",
    ]
]
each_law = pytest.mark.parametrize("law", LAWS, ids=lambda law: "-".join(law) or "uniform")
FANOUTS = [-1, 0, 1, 2, 3, 5, 9, 17, 40]
ONLY = ("node", "to", "node")


def times_for(rng, law, seeds):
    return rng.integers(-12, 12, len(seeds)) if law.get("temporal") else None


def check_batch(graph, fanouts, law, seeds, times, batch):
    """Replays a batch with a dict for each type, taking only the choice of edges from it."""
    disjoint = law.get("disjoint") or law.get("temporal")
    known = {node_type: {} for edge_type in graph for node_type in edge_type[::2]}
    seed_times, first = [], 0
    for node_type, ids in seeds.items():
        keys = [(first + i if disjoint else 0, node) for i, node in enumerate(ids.tolist())]
        assert batch.local_seeds[node_type].tolist() == number(known[node_type], keys)
        seed_times += times[node_type].tolist() if times else [0] * len(ids)
        first += len(ids)
    ends = {node_type: [0, len(keys)] for node_type, keys in known.items()}
    for hop in range(len(next(iter(fanouts.values())))):
        for edge_type, csr in graph.items():
            source, _, target = edge_type
            bounds = np.cumsum([0, *batch.edges_per_hop[edge_type]])
            edges, keys = slice(*bounds[hop : hop + 2]), list(known[source])
            rows, picks = batch.rows[edge_type][edges], batch.edge_ids[edge_type][edges]
            expected_rows, expected_cols = [], []
            for row in range(*ends[source][-2:]):
                (owner, node), own = keys[row], positions_of(csr, picks[rows == row]).tolist()
                check_picks(csr, node, seed_times[owner], fanouts[edge_type][hop], law, own)
                expected_rows += [row] * len(own)
                expected_cols += number(known[target], [(owner, csr.indices[at]) for at in own])
            assert rows.tolist() == expected_rows
            assert batch.cols[edge_type][edges].tolist() == expected_cols
        for node_type, keys in known.items():
            ends[node_type].append(len(keys))
    for edge_type in graph:
        lengths = {len(arrays[edge_type]) for arrays in (batch.rows, batch.cols, batch.edge_ids)}
        assert lengths == {batch.edges_per_hop[edge_type].sum()}
    for node_type, keys in known.items():
        assert batch.nodes[node_type].tolist() == [node for _, node in keys]
        assert batch.nodes_per_hop[node_type].tolist() == np.diff(ends[node_type]).tolist()
        if disjoint:
            assert batch.node_seeds[node_type].tolist() == [owner for owner, _ in keys]


def with_types(batch):
    by_edge = {"rows", "cols", "edges_per_hop", "edge_ids"}
    arrays = {name: array for name, array in vars(batch).items() if isinstance(array, np.ndarray)}
    return tenon.HeteroBatch(
        **{name: {ONLY if name in by_edge else "node": array} for name, array in arrays.items()}
    )


@each_law
def test_batches_keep_their_law_and_numbering(law):
    for case in range(25):
        rng = np.random.default_rng(case)
        rows = int(rng.integers(1, 40))
        csr = random_csr(rng, rows, rows + int(rng.integers(3)), with_ids=case % 2)
        fanouts = rng.choice(FANOUTS, rng.integers(4)).tolist()
        sampler = tenon.NeighborSampler(csr, fanouts, case, 1 + case % 3, edge_ids=True, **law)
        for _ in range(3):
            seeds = rng.integers(0, csr.node_count, rng.integers(12))
            times = times_for(rng, law, seeds)
            batch = with_types(sampler.sample(seeds, times))
            typed_times = None if times is None else {"node": times}
            check_batch({ONLY: csr}, {ONLY: fanouts}, law, {"node": seeds}, typed_times, batch)


@each_law
def test_batches_with_types_keep_their_law_and_numbering(law):
    for case in range(12):
        rng = np.random.default_rng(case)
        sizes = {name: int(rng.integers(1, 25)) for name in ["a", "b.c", "d"]}
        pairs = [("a", "b.c"), ("b.c", "a"), ("a", "a"), ("d", "a"), ("a", "b.c")]
        graph = {
            (source, f"r{i}", target): random_csr(rng, sizes[source], sizes[target], with_ids=i % 2)
            for i, (source, target) in enumerate(pairs)
        }
        fanouts = {key: rng.choice(FANOUTS[:6], 1 + case % 3).tolist() for key in graph}
        sampler = tenon.HeteroNeighborSampler(graph, fanouts, case, edge_ids=True, **law)
        for _ in range(2):
            names = rng.permutation(list(sizes))[: rng.integers(4)].tolist()
            seeds = {name: rng.integers(0, sizes[name], rng.integers(5)) for name in names}
            times = {name: times_for(rng, law, ids) for name, ids in seeds.items()}
            times = times if law.get("temporal") else None
            check_batch(graph, fanouts, law, seeds, times, sampler.sample(seeds, times))


@each_law
def test_draws_keep_their_law(law):
    for case, fanout in enumerate(FANOUTS * 2):
        rng = np.random.default_rng(case)
        csr = random_csr(rng, 20, 25, 600, with_ids=case % 2)
        nodes = rng.integers(0, 25, 40)
        times = times_for(rng, law, nodes)
        draws = tenon.NeighborSampler(csr, [], edge_ids=True, **law).draw(nodes, fanout, times)
        picks = positions_of(csr, draws.edge_ids)
        assert draws.neighbors.tolist() == csr.indices[picks].tolist()
        for index, own in enumerate(np.split(picks, np.cumsum(draws.counts)[:-1])):
            time = None if times is None else times[index]
            check_picks(csr, nodes[index], time, fanout, law, own.tolist())


@pytest.fixture(scope="module")
def large():
    return random_csr(np.random.default_rng(0), 30_000, edges=500_000)


@each_law
def test_a_seed_gives_the_same_samples_at_any_threads_and_isa(large, law):
    rng = np.random.default_rng(1)
    seeds = rng.integers(0, large.node_count, 700)
    times = times_for(rng, law, seeds)

    def two_batches(context):
        sampler = tenon.NeighborSampler(large, [12, 5, 3], 7, context=context, **law)
        return [sampler.sample(seeds, times), sampler.sample(seeds, times)]

    expected = two_batches(tenon.Context(1))
    assert len(expected[0].rows) > 20_000
    assert same_arrays(*expected) == ("latest" in law)
    contexts = [tenon.Context(2), *(tenon.Context(5, isa=isa) for isa in tenon.isas())]
    assert all(same_arrays(two_batches(context), expected) for context in contexts)


def test_a_batch_of_many_chunks_is_right_on_several_threads(large):
    seeds = np.arange(0, 30_000, 20)
    batch = tenon.NeighborSampler(large, [9, 4], threads=3, edge_ids=True).sample(seeds)
    check_batch({ONLY: large}, {ONLY: [9, 4]}, {}, {"node": seeds}, None, with_types(batch))


def test_setting_the_seed_again_replays_the_samples(large):
    sampler, seeds = tenon.NeighborSampler(large, [4, 4], seed=3), np.arange(50)
    first = [sampler.sample(seeds), sampler.draw(seeds, 3), sampler.sample(seeds)]
    sampler.set_seed(3)
    assert same_arrays(
        [sampler.sample(seeds), sampler.draw(seeds, 3), sampler.sample(seeds)], first
    )
    sampler.set_seed(4)
    assert not same_arrays(sampler.sample(seeds), first[0])


def test_overlapping_calls_give_the_batches_of_calls_in_turn(large):
    sampler, seeds = tenon.NeighborSampler(large, [8, 8], threads=2), np.arange(400)
    in_turn = {sampler.sample(seeds).nodes.tobytes() for _ in range(24)}
    sampler.set_seed(0)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: sampler.sample(seeds).nodes.tobytes(), range(24))) == in_turn


def test_arrays_are_recycled_only_once_nothing_refers_to_them(large):
    sampler, seeds = tenon.NeighborSampler(large, [8, 8]), np.arange(400)
    view = sampler.sample(seeds).cols[5:]
    copy = view.copy()
    addresses = {sampler.sample(seeds).cols.ctypes.data for _ in range(40)}
    assert len(addresses) < 10
    del sampler
    gc.collect()
    assert np.array_equal(view, copy)


def test_edge_ids_come_when_stored_or_asked_for():
    arrays, seeds = (np.array([0, 2, 2]), np.array([1, 0])), np.array([0])
    plain, named = tenon.Csr(*arrays), tenon.Csr(*arrays, np.array([7, 9]))
    for csr, asked, expected in [
        (plain, None, None),
        (plain, True, [0, 1]),
        (named, None, [7, 9]),
        (named, False, None),
    ]:
        ids = tenon.NeighborSampler(csr, [2], edge_ids=asked).sample(seeds).edge_ids
        assert (ids if ids is None else ids.tolist()) == expected


def test_ids_beyond_32_bits_are_numbered():
    far = 2**40
    csr = tenon.Csr(np.array([0, 3, 4]), np.array([far, 1, far, far + 1]), column_count=2**41)
    for disjoint in (False, True):
        batch = tenon.NeighborSampler(csr, [-1, -1], disjoint=disjoint).sample(np.array([0]))
        assert batch.nodes.tolist() == [0, far, 1, far + 1]
        assert (batch.rows.tolist(), batch.cols.tolist()) == ([0, 0, 0, 2], [1, 2, 1, 3])


def test_edges_beyond_position_2_to_the_31_are_drawn():
    count = 2**31 + 2**30
    try:
        # Pages that are only read all share one page of zeros.
        indices = np.zeros(count, np.int32)
    except MemoryError:
        pytest.skip("the system will not reserve 12 GB of addresses")
    indices[-3:] = [1, 2, 2]
    csr = tenon.Csr(np.array([0, count - 3, count, count]), indices)
    draws = tenon.NeighborSampler(csr, [], edge_ids=True).draw(np.array([0, 1]), 100)
    assert draws.edge_ids[:100].max() > 2**31 and draws.neighbors[100:].tolist() == [1, 2, 2]
    assert csr.subgraph(np.array([1]), edge_ids=True).edge_ids.tolist() == [count - 3]


def test_strided_narrow_and_swapped_seeds_are_read_rightly(large):
    sampler, seeds = tenon.NeighborSampler(large, [3]), np.arange(200)[::-2]
    expected = sampler.sample(seeds.copy())
    for given in (seeds, seeds.astype(np.uint8), seeds.astype(">i4")):
        sampler.set_seed(0)
        assert same_arrays(sampler.sample(given), expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_samples_as_its_parent_does(large):
    sampler, seeds = tenon.NeighborSampler(large, [9, 9], threads=2), np.arange(2000)
    expected = sampler.sample(seeds)
    sampler.set_seed(0)
    child = os.fork()
    if child == 0:
        os._exit(0 if same_arrays(sampler.sample(seeds), expected) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_refused_call_names_its_cause_and_changes_nothing(large):
    sampler, seeds = tenon.NeighborSampler(large, [3, 3]), np.arange(9)
    expected = tenon.NeighborSampler(large, [3, 3]).sample(seeds)
    for call, message in [
        (lambda: sampler.sample(np.array([1, -1])), "seeds[1] is -1; expected 0 to 29999"),
        (lambda: sampler.sample(np.array([30_000])), "seeds[0] is 30000"),
        (lambda: sampler.sample(np.array([0.5])), "seeds has dtype float64"),
        (lambda: sampler.sample(np.zeros((2, 2), int)), "expected one axis"),
        (lambda: sampler.sample([1, 2]), "seeds is of type list"),
        (lambda: sampler.sample(seeds, seeds), "expected a temporal sampler"),
        (lambda: sampler.draw(seeds, -2), "a fanout is -2"),
        (lambda: sampler.set_seed(-1), "seed is -1"),
    ]:
        with pytest.raises(tenon.InvalidArgumentError, match=re.escape(message)):
            call()
    assert same_arrays(sampler.sample(seeds), expected)


@pytest.mark.parametrize("fanout", [2**45, 2**62, 2**63 - 1])
def test_a_batch_too_large_for_memory_is_an_error(large, fanout):
    sampler = tenon.NeighborSampler(large, [fanout], replace=True)
    for call in (sampler.sample, lambda nodes: sampler.draw(nodes, fanout)):
        with pytest.raises(tenon.OutOfMemoryError):
            call(np.arange(900))
    assert sampler.draw(np.arange(900), 1).counts.max() == 1


def test_samplers_that_make_no_sense_are_refused(large):
    bare, seeds = tenon.Csr(large.indptr, large.indices), np.arange(3)
    one, other = ("a", "r", "b"), ("b", "r", "a")
    plain, typed = tenon.NeighborSampler, tenon.HeteroNeighborSampler
    for call, message in [
        (lambda: plain(bare, [1], weighted=True), "the graph has no weights"),
        (lambda: plain(bare, [1], temporal=True), "the graph has no times"),
        (lambda: plain(large, [1], latest=True), "expected it with temporal"),
        (lambda: plain(large, [1, -3]), "a fanout is -3"),
        (lambda: plain(large, 3), "fanouts is of type int"),
        (lambda: plain(large, [1], threads=-1), "threads is -1"),
        (lambda: plain(large, [1], 0, 1, context=tenon.Context(1)), "not both"),
        (lambda: plain({one: large}, [1]), "expected a tenon.Csr"),
        (lambda: plain(large, [1], temporal=True).sample(seeds), "expected times"),
        (lambda: plain(large, [1], temporal=True).sample(seeds, seeds[1:]), "has length 2"),
        (lambda: typed({}, [1]), "no edge types"),
        (lambda: typed({"r": large}, [1]), "a tuple of three str"),
        (lambda: typed({one: bare}, [1], weighted=True), f'edge type "{one}": the graph has no'),
        (lambda: typed({one: bare, other: bare}, {one: [1]}), "fanouts has the keys"),
        (lambda: typed({one: bare, other: bare}, {one: [1], other: [1] * 3}), "lengths [1, 3]"),
        (lambda: typed({one: bare}, [1]).sample({"c": seeds}), 'expected one of ["a", "b"]'),
        (lambda: typed({one: bare}, [1]).sample({"b": -seeds}), 'type "b": seeds[1] is -1'),
    ]:
        with pytest.raises(tenon.InvalidArgumentError, match=re.escape(message)):
            call()
