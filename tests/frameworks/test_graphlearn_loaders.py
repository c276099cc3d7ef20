"""GLT's own loaders, on Tenon in one process."""

import inspect
import sys

import glt_cases as cases
import pytest
from glt_cases import BOUGHT, BUYS, COUNTS, EDGES, NODES, TYPED_EDGES, torch

glt = cases.installed_glt()
pytestmark = pytest.mark.quick

SEEDS = torch.tensor([41, 7, 15, 0, 23, 58, 31])
CPU = {"device": "cpu", "with_edge": True}


def dataset(edge_dir="out", edges=EDGES, weights=None):
    data = glt.data.Dataset(node_labels=cases.labels_of(torch.arange(NODES)), edge_dir=edge_dir)
    data.init_graph(edges, edge_weights=weights, graph_mode="CPU")
    data.init_node_features(cases.all_features(NODES), with_gpu=False)
    data.init_edge_features(cases.all_features(edges.shape[1]), with_gpu=False)
    return data


def typed_dataset():
    data = glt.data.Dataset(node_labels={"user": cases.labels_of(torch.arange(COUNTS["user"]))})
    data.init_graph(TYPED_EDGES, graph_mode="CPU")
    data.init_node_features({k: cases.all_features(n) for k, n in COUNTS.items()}, with_gpu=False)
    return data


@pytest.mark.parametrize("edge_dir", ["out", "in"])
def test_whole_neighborhoods(edge_dir):
    loader = glt.loader.NeighborLoader(dataset(edge_dir), [-1, -1], SEEDS, batch_size=4, **CPU)
    followed = EDGES if edge_dir == "out" else EDGES.flip(0)
    # Batches stay right while later ones are made, and a second epoch works.
    for batch, seeds in zip([*loader, *loader], 2 * SEEDS.split(4), strict=True):
        cases.assert_whole_neighborhood(batch, seeds, 2, followed)


def test_a_fanout_limits_each_node_and_a_seed_replays_the_draws():
    def epoch(seed):
        loader = glt.loader.NeighborLoader(dataset(), [3], SEEDS, batch_size=7, seed=seed, **CPU)
        (batch,) = loader
        cases.assert_fanout(batch, 3)
        return batch.edge.tolist()

    assert epoch(1) == epoch(1) != epoch(2)


def test_weighted_draws_follow_the_weights():
    star = torch.tensor([[0, 0, 0, 0], [4, 2, 1, 3]])
    data, seeds = dataset("out", star, torch.tensor([6.0, 0, 1, 3])), torch.zeros(400, dtype=int)
    loader = glt.loader.NeighborLoader(data, [3], seeds, with_weight=True, seed=0, **CPU)
    drawn = torch.cat([batch.node[batch.edge_index[0]] for batch in loader])
    shares = drawn.bincount(minlength=5) / len(drawn)
    assert shares[2] == 0
    # The standard deviations are at most 0.015.
    assert shares.tolist() == pytest.approx([0, 0.1, 0, 0.3, 0.6], abs=0.06)


def test_the_layers_of_old_pyg():
    loader = glt.loader.NeighborLoader(
        dataset(), [2, 2], SEEDS, batch_size=7, as_pyg_v1=True, **CPU
    )
    ((size, nodes, layers),) = loader
    assert torch.equal(nodes[:size], SEEDS) and len(layers) == 2
    for edge_index, edge_ids, _ in layers:
        assert torch.equal(nodes[edge_index].flip(0), EDGES[:, edge_ids])


def test_several_types_of_node():
    users = torch.tensor([3, 19, 8, 0, 12])
    loader = glt.loader.NeighborLoader(
        typed_dataset(), [-1] * 3, ("user", users), batch_size=3, **CPU
    )
    for batch, seeds in zip(loader, users.split(3), strict=True):
        cases.assert_whole_typed_neighborhood(batch, seeds, 3)


def link_batches(data, links, mode, amount):
    negatives = glt.sampler.NegativeSampling(mode, amount)
    return glt.loader.LinkNeighborLoader(
        data, [3, 2], edge_label_index=links, neg_sampling=negatives, batch_size=10, seed=0, **CPU
    )


def test_links_with_negative_pairs():
    batches = link_batches(dataset(), EDGES[:, :30], "binary", 2)
    for batch, positives in zip(batches, EDGES[:, :30].split(10, 1), strict=True):
        cases.assert_consistent(batch)
        ends = batch.node[batch.edge_label_index].flip(0)
        cases.assert_binary_links(ends, batch.edge_label, positives)


def test_links_with_negative_targets():
    (batch,) = link_batches(dataset(), EDGES[:, :10], "triplet", 3)
    cases.assert_consistent(batch)
    assert torch.equal(
        batch.node[torch.stack([batch.src_index, batch.dst_pos_index])], EDGES[:, :10]
    )
    assert batch.node[batch.dst_neg_index].shape == (10, 3)


def test_links_between_two_types():
    positives = TYPED_EDGES[BUYS][:, :10]
    (batch,) = link_batches(typed_dataset(), (BUYS, positives), "binary", 1)
    cases.assert_typed_consistent(batch)
    items, users = batch[BOUGHT].edge_label_index
    ends = torch.stack([batch["user"].node[users], batch["item"].node[items]]).long()
    cases.assert_binary_links(ends, batch[BOUGHT].edge_label, positives, TYPED_EDGES[BUYS])


def test_subgraphs():
    loader = glt.loader.subgraph_loader.SubGraphLoader(dataset(), SEEDS, [-1], batch_size=4, **CPU)
    for batch, seeds in zip(loader, SEEDS.split(4), strict=True):
        cases.assert_induced(batch, seeds)


def test_the_chance_of_being_sampled():
    degrees, chances = EDGES[0].bincount().tolist(), [0.01] * NODES
    for seed in SEEDS:
        chances[seed] = 1
    for fanout in 3, 2:
        missed = [1 - chance for chance in chances]
        for node, neighbor in cases.pairs(EDGES):
            missed[node] *= 1 - chances[neighbor] * min(1, fanout / degrees[neighbor])
        chances = [1 - chance for chance in missed]
    found = glt.sampler.NeighborSampler(dataset().graph, [3, 2]).sample_prob(SEEDS, NODES)
    assert found.tolist() == pytest.approx(chances, abs=1e-5)


def test_features_that_are_sorted_by_degree():
    data, ids = dataset(), torch.arange(NODES)
    data.init_node_features(
        cases.features_of(ids), None, glt.data.sort_by_in_degree, with_gpu=False
    )
    assert not torch.equal(data.node_features.id2index, ids)
    assert torch.equal(data.node_features[SEEDS], cases.features_of(SEEDS))


def test_the_graph_is_not_copied():
    graph = dataset(weights=torch.ones(EDGES.shape[1])).graph
    csr, topo = graph.graph_handler._csr, graph.topo
    ours = csr.indptr, csr.indices, csr.edge_ids, csr.weights
    theirs = topo.indptr, topo.indices, topo.edge_ids, topo.edge_weights
    assert [array.ctypes.data for array in ours] == [tensor.data_ptr() for tensor in theirs]


def test_a_sampler_has_no_more_threads_than_pytorch():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    sampler = glt.py_graphlearn_torch.CPURandomSampler(dataset().graph.graph_handler)
    torch.set_num_threads(before)
    assert sampler._plain.context.threads == 1


def test_edges_are_sorted_with_their_ids_and_weights():
    edges = torch.randint(7, (2, 500), generator=torch.Generator().manual_seed(0))
    topo = glt.data.Topology(edges, edge_weights=torch.arange(500) / 2)
    rows, columns, ids, weights = topo.to_coo()
    assert ids.tolist() == sorted(range(500), key=cases.pairs(edges).__getitem__)
    assert torch.equal(torch.stack([rows, columns]), edges[:, ids])
    assert torch.equal(weights, ids / 2)


def test_a_negative_id_among_the_edges_is_named():
    with pytest.raises(RuntimeError, match="-3"):
        glt.data.Topology(torch.tensor([[0, 1], [1, -3]]))


def test_no_other_package_gets_what_stands_in_for_glt():
    import torch_geometric

    assert "tenon" not in getattr(sys.modules.get("torch_sparse"), "__name__", "")
    assert "torch_sparse" in sys.modules or not torch_geometric.typing.WITH_TORCH_SPARSE
    assert "tenon" not in getattr(getattr(torch.jit, "script", None), "__module__", "")
    assert torch.device("cuda", 0).type == "cuda"


@pytest.mark.skipif(torch.cuda.device_count() > 0, reason="with a GPU, the defaults are GLT's own")
def test_without_a_gpu_every_default_is_the_cpu():
    data = glt.data.Dataset(node_labels=cases.labels_of(torch.arange(NODES)))
    data.init_graph(EDGES)
    data.init_node_features(cases.all_features(NODES))
    data.init_edge_features(cases.all_features(EDGES.shape[1]))
    (batch,) = glt.loader.NeighborLoader(data, [-1], SEEDS, batch_size=7, with_edge=True)
    cases.assert_whole_neighborhood(batch, SEEDS, 1)
    assert [name for name, default in all_defaults() if asks_for_gpu(name, default)] == []


def all_defaults():
    modules = [module for name, module in sys.modules.items() if name.startswith(glt.__name__)]
    kinds = {kind for module in modules for _, kind in inspect.getmembers(module, inspect.isclass)}
    for kind in (kind for kind in kinds if kind.__module__.startswith(glt.__name__)):
        for method in filter(inspect.isfunction, vars(kind).values()):
            for name, parameter in inspect.signature(method).parameters.items():
                yield f"{method.__qualname__}.{name}", parameter.default


def asks_for_gpu(name, default):
    is_flag = name.endswith("with_gpu") and default is True
    return is_flag or str(default).upper().startswith(("CUDA", "ZERO_COPY"))


def test_saved_partition_books_load(tmp_path):
    ranges = glt.partition.RangePartitionBook([(0, 5), (5, 9)], 1)
    table = glt.partition.GLTPartitionBook(torch.tensor([0, 0, 0, 0, 0, 1, 1, 1, 1]))
    for book in ranges, table:
        glt.partition.save_node_pb(str(tmp_path), book)
        assert torch.load(tmp_path / "node_pb.pt")[torch.tensor([4, 5])].tolist() == [0, 1]
