"""A GPU's neighbour samplers and loader give exactly what the CPU's do."""

from functools import partial

import numpy as np
import pytest
from gpu_graphs import SCALE, assert_same, assert_same_refusal, on_gpu, random_graph, random_seeds
from processes import output_of

import tenon

LAWS = [
    "",
    "replace",
    "replace keep_short_rows",
    "disjoint",
    "weighted",
    "weighted replace",
    "weighted keep_short_rows disjoint",
    "temporal",
    "temporal replace",
    "temporal latest",
    "temporal weighted",
    "temporal weighted replace",
]


def samplers(graph, fanouts, law="", *, device="cuda:0", zero_copy=False, **options):
    """One for the GPU, and one for the CPU."""
    options.update(dict.fromkeys(law.split(), True))
    graphs = graph.to(device, zero_copy=zero_copy), graph
    return [tenon.NeighborSampler(each, fanouts, **options) for each in graphs]


@pytest.mark.parametrize("law", LAWS)
def test_every_law(law):
    index = LAWS.index(law)
    rng = np.random.default_rng(index)
    graph = random_graph(rng, edge_ids=index % 3 > 0)
    options = {"seed": index, "edge_ids": [True, None, False][index % 4 % 3]}
    gpu, cpu = samplers(graph, [5, 3, 2], law, zero_copy=index % 2 == 1, **options)
    seeds = random_seeds(rng, graph)
    times = rng.integers(0, 60, len(seeds)) if "temporal" in law else None
    expected = cpu.sample(seeds, times)
    assert min(expected.edges_per_hop) > 0
    assert_same(gpu.sample(seeds, times), expected)
    inputs = on_gpu(seeds.astype(np.int32)), None if times is None else on_gpu(times)
    assert_same(gpu.sample(*inputs), cpu.sample(seeds, times))
    for fanout in [0, 1, 9, 39, -1]:
        assert_same(gpu.draw(seeds, fanout, times), cpu.draw(seeds, fanout, times))


@pytest.mark.parametrize("fanout", [64, 69, 300, 599])
@pytest.mark.parametrize("law", ["", "weighted"])
def test_fanouts_near_the_degree_of_a_hub(law, fanout):
    graph = random_graph(np.random.default_rng(fanout))
    gpu, cpu = samplers(graph, [], law)
    hubs = np.argsort(np.diff(graph.indptr))[-3:]
    assert_same(gpu.draw(hubs, fanout), cpu.draw(hubs, fanout))


@pytest.mark.parametrize("fanouts", [[], [0, 3], [-1, 2], [2, -1, 2], [2**40, 1]], ids=str)
def test_hops_that_are_empty_or_have_no_bound(fanouts):
    rng = np.random.default_rng(0)
    graph = random_graph(rng)
    gpu, cpu = samplers(graph, fanouts)
    for seeds in [random_seeds(rng, graph), np.zeros(0), np.array([5, 5, 9], np.uint8)[::-1]]:
        assert_same(gpu.sample(on_gpu(seeds)), cpu.sample(seeds))


@pytest.mark.parametrize("law", ["", "weighted", "temporal"])
def test_several_types(law):
    rng = np.random.default_rng(1)
    counts = {"author": 90 * SCALE, "paper": 200 * SCALE, "venue": 5}
    fanouts = {
        ("author", "writes", "paper"): [3, 2],
        ("paper", "cites", "paper"): [2, -1],
        ("paper", "by", "author"): [0, 2],
        ("paper", "in", "venue"): [1, 1],
    }
    graphs = {key: random_graph(rng, counts[key[0]], counts[key[2]]) for key in fanouts}
    placed = {key: graph.to("cuda", zero_copy="author" in key) for key, graph in graphs.items()}
    options = dict.fromkeys(law.split(), True)
    gpu, cpu = (tenon.HeteroNeighborSampler(each, fanouts, **options) for each in (placed, graphs))
    seeds = {name: rng.integers(0, counts[name], 20 * SCALE) for name in ["paper", "author"]}
    times = {name: rng.integers(0, 60, 20 * SCALE) for name in seeds} if law == "temporal" else None
    assert_same(gpu.sample(seeds, times), cpu.sample(seeds, times))
    bad = np.array([0, -4])
    bad_times = times and {"paper": bad}
    assert_same_refusal(
        lambda: gpu.sample({"paper": on_gpu(bad)}, bad_times),
        lambda: cpu.sample({"paper": bad}, bad_times),
    )
    with pytest.raises(tenon.InvalidArgumentError, match="is on cpu:0; expected cuda:0"):
        tenon.HeteroNeighborSampler({**placed, ("a", "to", "b"): random_graph(rng)}, [1])


@pytest.mark.parametrize("workers", [1, 3])
def test_a_loader_has_batches_in_flight(workers):
    rng = np.random.default_rng(2)
    graph = random_graph(rng)
    features, seeds = rng.random((graph.node_count, 4), np.float32), random_seeds(rng, graph)
    epochs = []
    for sampler, put in zip(samplers(graph, [3, 2]), [on_gpu, np.asarray]):
        loader = tenon.Loader(sampler, put(seeds), 10 * SCALE, shuffle=True, workers=workers)
        loader.add_features("x", put(features))
        loader.add_features("labels", seeds % 3, "seed_positions")
        epochs.append(list(loader))
    assert len(epochs[0]) == len(epochs[1]) >= 5
    for found, expected in zip(*epochs):
        assert_same(found, expected)


def test_batches_reuse_memory():
    rng, context = np.random.default_rng(3), tenon.Context(device="cuda")
    graph = random_graph(rng)
    sampler = tenon.NeighborSampler(graph.to(context=context), [3, 2], context=context)
    levels = []
    for _ in range(5):
        sampler.sample(random_seeds(rng, graph))
        levels.append(context.memory_statistics("device").live_bytes)
    assert levels[1] == levels[-1] > 0


def test_zero_copy_takes_none_of_the_gpus_memory():
    graph, context = random_graph(np.random.default_rng(4)), tenon.Context(device="cuda")
    placed = graph.to(zero_copy=True, context=context)
    assert (placed.device, placed.zero_copy, placed.to().zero_copy) == ("cuda:0", True, False)
    assert context.memory_statistics("device").live_bytes == 0
    assert context.memory_statistics("pinned").live_bytes >= graph.indices.nbytes
    assert np.shares_memory(placed.indices, graph.indices)
    assert placed.to("cpu").device == "cpu:0"
    del placed
    assert context.memory_statistics("pinned").live_bytes == 0


def test_a_refusal_leaves_the_generator_as_it_was():
    graph = random_graph(np.random.default_rng(5))
    gpu, cpu = samplers(graph, [3, 2], "replace")
    for bad in [np.array([1, graph.node_count, -1]), np.array([-(2**63)]), np.zeros(2)]:
        assert_same_refusal(partial(gpu.sample, on_gpu(bad)), partial(cpu.sample, bad))
        assert_same_refusal(partial(gpu.draw, on_gpu(bad), 2), partial(cpu.draw, bad, 2))
    for fanout in [2**40, 2**63 - 1]:
        with pytest.raises(tenon.OutOfMemoryError):
            gpu.draw(np.arange(100), fanout)
    assert_same(gpu.sample(np.arange(9)), cpu.sample(np.arange(9)))
    with pytest.raises(tenon.InvalidArgumentError, match="place the graph there first"):
        tenon.NeighborSampler(graph, [1], context=tenon.Context(device="cuda"))


def test_a_graph_with_no_nodes():
    gpu, cpu = samplers(tenon.Csr(np.zeros(1, np.int64), np.zeros(0, np.int64)), [2, -1])
    none, one = np.zeros(0, np.int64), np.array([0])
    assert_same(gpu.sample(none), cpu.sample(none))
    assert_same_refusal(lambda: gpu.sample(on_gpu(one)), lambda: cpu.sample(one))


@pytest.mark.two_gpus
def test_two_gpus_share_one_pinned_graph():
    rng = np.random.default_rng(6)
    graph = random_graph(rng)
    seeds = random_seeds(rng, graph)
    pairs = {
        gpu: samplers(graph, [3, 2], device=gpu, zero_copy=True) for gpu in ["cuda:0", "cuda:1"]
    }
    while pairs:
        device, (gpu, cpu) = pairs.popitem()
        assert_same(gpu.sample(on_gpu(seeds)), cpu.sample(seeds), device)


@pytest.mark.emulator
@pytest.mark.parametrize(("seed", "multiprocessors"), [(2, 1), (3, 40)])
def test_the_order_and_the_count_of_blocks_do_not_matter(seed, multiprocessors):
    code = """
        from gpu_graphs import assert_same, random_graph
        graph = random_graph(np.random.default_rng(7), 3000)
        gpu, cpu = (tenon.NeighborSampler(each, [6, 2]) for each in (graph.to("cuda"), graph))
        assert_same(gpu.sample(np.arange(400)), cpu.sample(np.arange(400)))
        print("same")
    """
    assert output_of(code, seed=seed, multiprocessors=multiprocessors) == "same\n"
