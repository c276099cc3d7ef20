"""tenon.pyg, against PyG's own loaders: on a plain sampler, and on pyg-lib's if it is there."""

import collections
import copy
import inspect
import pickle
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import tenon

pyg = pytest.importorskip("tenon.pyg", exc_type=ImportError)

import torch  # noqa: E402
import torch_geometric  # noqa: E402
from pyg_reference import (  # noqa: E402
    CITES,
    UNUSED,
    WRITES,
    WRITTEN,
    PlainSampler,
    plain_graph,
    typed_graph,
)
from torch_geometric import loader as their  # noqa: E402
from torch_geometric.data import Data, HeteroData  # noqa: E402
from torch_geometric.nn import GraphSAGE  # noqa: E402
from torch_geometric.sampler.base import NumNeighbors  # noqa: E402

quick = pytest.mark.quick
ALL = [-1, -1]
HAS_NATIVE = torch_geometric.typing.WITH_PYG_LIB and torch_geometric.typing.WITH_TORCH_SPARSE
native = pytest.mark.skipif(not HAS_NATIVE, reason="pyg-lib and torch-sparse are not installed")
ORACLES = ["plain", pytest.param("native", marks=native)]


def contents(batch):
    """Every attribute of every type, as plain values."""

    def plain(value):
        return (value.dtype, value.shape, value.tolist()) if torch.is_tensor(value) else value

    return {store._key: {key: plain(store[key]) for key in store} for store in batch.stores}


def epoch(loader, seed=0):
    torch.manual_seed(seed)
    return [contents(batch) for batch in loader]


def reference(kind, oracle, data, num_neighbors, **options):
    sampler = PlainSampler(data, num_neighbors, **options) if oracle == "plain" else None
    # PyG's own sort leaves each node's edges in no set order.
    with mock.patch("torch_geometric.sampler.utils.index_sort", lambda ids: ids.sort(stable=True)):
        return getattr(their, kind)(data, num_neighbors, neighbor_sampler=sampler, **options)


def star(count, **attributes):
    """Nodes 1 to `count` each have an edge into node 0."""
    pairs = torch.stack([torch.arange(1, count + 1), torch.zeros(count, dtype=torch.int64)])
    return Data(edge_index=pairs, num_nodes=count + 1, **attributes)


SEEDS, TIMES = torch.tensor([11, 3, 0, 9, 7, 1, 4]), torch.tensor([0, 5, 2, 3, 9, 1, 4])
EXACT = {
    "all": {},
    "no hops": {"num_neighbors": []},
    "a hop of none": {"num_neighbors": [-1, 0, -1]},
    "three hops": {"num_neighbors": [-1, -1, -1]},
    "large fanouts": {"num_neighbors": [50, 50]},
    "replace": {"replace": True},
    "weights": {"weight_attr": "weight", "num_neighbors": [50, -1]},
    "bidirectional": {"subgraph_type": "bidirectional"},
    "induced": {"subgraph_type": "induced"},
    "disjoint": {"disjoint": True},
    "nodes' times": {"time_attr": "time"},
    "given times": {"time_attr": "time", "input_time": TIMES},
    "edges' times": {"time_attr": "edge_time", "input_time": TIMES},
    "no limit": {"time_attr": "edge_time", "input_time": torch.full((7,), 2**63 - 1)},
    "filtered later": {"filter_per_worker": False},
    "short batch dropped": {"drop_last": True},
}


@quick
@pytest.mark.parametrize("oracle", ORACLES)
@pytest.mark.parametrize("graph", [plain_graph, typed_graph])
@pytest.mark.parametrize("case", EXACT)
def test_with_full_fanouts_the_batches_are_pygs(case, graph, oracle):
    seeds = SEEDS if graph is plain_graph else ("paper", SEEDS)
    options = {"num_neighbors": ALL, "input_nodes": seeds, "batch_size": 3, **EXACT[case]}
    expected = epoch(reference("NeighborLoader", oracle, graph(), **options))
    assert len(expected) >= 2 and epoch(pyg.NeighborLoader(graph(), **options)) == expected


BY_TYPE = {CITES: [-1, 0], WRITES: [0, -1], WRITTEN: [-1, -1], UNUSED: [3, 3]}
LAST = {"temporal_strategy": "last", "num_neighbors": [2, 1], "input_nodes": SEEDS}


@quick
@pytest.mark.parametrize("oracle", ORACLES)
@pytest.mark.parametrize(
    ("graph", "options"),
    [
        (plain_graph, {}),
        (plain_graph, {"input_nodes": torch.arange(40) % 3 == 1}),
        (plain_graph, {"input_nodes": [39, 2], "input_id": torch.tensor([70, 80])}),
        (plain_graph, {**LAST, "time_attr": "time"}),
        (plain_graph, {**LAST, "time_attr": "edge_time", "input_time": TIMES}),
        (typed_graph, {"input_nodes": "author"}),
        (typed_graph, {"input_nodes": "venue"}),
        (typed_graph, {"input_nodes": "paper", "num_neighbors": BY_TYPE}),
    ],
)
def test_other_seeds_and_fanouts_give_pygs_batches(graph, options, oracle):
    options = {"num_neighbors": ALL, "batch_size": 6, **options}
    expected = epoch(reference("NeighborLoader", oracle, graph(), **options))
    assert expected and epoch(pyg.NeighborLoader(graph(), **options)) == expected


@quick
@pytest.mark.parametrize("graph", [plain_graph, typed_graph])
@pytest.mark.parametrize("case", ["all", "no hops", "induced", "disjoint"])
def test_a_repeated_seed_has_a_node_each_time(case, graph):
    seeds = torch.tensor([5, 2, 5, 5, 9, 2, 1, 1, 8, 3])
    given = seeds if graph is plain_graph else ("paper", seeds)
    options = {"num_neighbors": ALL, "input_nodes": given, "batch_size": 6, **EXACT[case]}
    batches = epoch(pyg.NeighborLoader(graph(), **options))
    assert batches == epoch(reference("NeighborLoader", "plain", graph(), **options))
    assert batches[0][None if graph is plain_graph else "paper"]["n_id"][2][:6] == [
        5,
        2,
        5,
        5,
        9,
        2,
    ]


PAIRS = torch.tensor([[3, 1, 3, 8, 0, 11], [4, 4, 9, 2, 0, 7]])


@quick
@pytest.mark.parametrize("oracle", ORACLES)
@pytest.mark.parametrize("edge_type", [None, CITES, WRITES])
@pytest.mark.parametrize(
    "options",
    [
        {"edge_label": torch.arange(6.0)},
        {"neg_sampling": {"mode": "binary", "amount": 1.5}},
        {"neg_sampling": {"mode": "triplet", "amount": 2}},
        {"neg_sampling": "triplet", "disjoint": True},
        {"neg_sampling_ratio": 1, "time_attr": "time", "edge_label_time": TIMES[:6]},
        {"time_attr": "edge_time", "edge_label_time": TIMES[:6]},
        {"subgraph_type": "bidirectional"},
        {"subgraph_type": "induced"},
    ],
)
def test_link_batches_are_pygs(options, edge_type, oracle):
    data = typed_graph() if edge_type else plain_graph()
    options = {"edge_label_index": (edge_type, PAIRS) if edge_type else PAIRS, **options}
    # One batch, since negative edges come from torch's generator, which sampling then advances.
    expected = epoch(reference("LinkNeighborLoader", oracle, data, ALL, batch_size=6, **options))
    assert epoch(pyg.LinkNeighborLoader(data, ALL, batch_size=6, **options)) == expected


@quick
def test_the_sampler_serves_pygs_own_loaders():
    data = plain_graph()
    sampler, expected = pyg.NeighborSampler(data, ALL), epoch(pyg.NeighborLoader(data, ALL))
    assert epoch(their.NodeLoader(data, sampler)) == expected
    assert epoch(their.NeighborLoader(data, ALL, neighbor_sampler=sampler)) == expected
    links = epoch(their.LinkLoader(data, sampler, PAIRS))
    assert links == epoch(pyg.LinkNeighborLoader(data, ALL, PAIRS))


@quick
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pyg.NeighborLoader, their.NeighborLoader),
        (pyg.LinkNeighborLoader, their.LinkNeighborLoader),
        (pyg.NeighborSampler, torch_geometric.sampler.NeighborSampler),
    ],
)
def test_the_arguments_are_pygs(ours, theirs):
    def arguments(kind):
        return [(p.name, p.default) for p in inspect.signature(kind.__init__).parameters.values()]

    # Older releases lack the sampler's last one.
    assert arguments(ours)[: len(arguments(theirs))] == arguments(theirs)


@quick
@pytest.mark.parametrize("kind", ["directional", "induced"])
def test_sampling_backward_is_sampling_the_reversed_graph(kind):
    data, reverse = typed_graph(), HeteroData()
    for name, store in data.node_items():
        reverse[name].num_nodes = store.num_nodes
    for key, store in data.edge_items():
        reverse[key[::-1]].edge_index = store.edge_index.flip(0)
    sampler = pyg.NeighborSampler(data, ALL, kind, sample_direction="backward")
    batch = their.NodeLoader(data, sampler, "author")([1, 4])
    expected = pyg.NeighborLoader(reverse, ALL, "author", subgraph_type=kind)([1, 4])
    assert batch[WRITES].num_edges and batch["paper"].n_id.equal(expected["paper"].n_id)
    for key in data.edge_types:
        assert batch[key].edge_index.equal(expected[key[::-1]].edge_index.flip(0))
        assert batch[key].e_id.equal(expected[key[::-1]].e_id)


@quick
@pytest.mark.parametrize("replace", [False, True])
def test_a_random_batch_has_real_edges_up_to_the_fanout(replace):
    data, fanouts = plain_graph(60, 300), [4, 2]
    degrees, seen = torch.bincount(data.edge_index[1], minlength=60), []
    for batch in pyg.NeighborLoader(data, fanouts, replace=replace, batch_size=7, shuffle=True):
        seen += batch.n_id[: batch.batch_size].tolist()
        assert batch.input_id.equal(batch.n_id[: batch.batch_size])
        assert batch.n_id[batch.edge_index].equal(data.edge_index[:, batch.e_id])
        assert batch.x.equal(data.x[batch.n_id])
        assert batch.edge_attr.equal(data.edge_attr[batch.e_id])
        limits = torch.tensor([*fanouts, 0]).repeat_interleave(
            torch.tensor(batch.num_sampled_nodes)
        )
        own = degrees[batch.n_id]
        drawn = torch.bincount(batch.edge_index[1], minlength=batch.num_nodes)
        assert drawn.equal(limits * (own > 0) if replace else limits.minimum(own))
        assert replace or len(batch.e_id.unique()) == batch.num_edges
    assert sorted(seen) == list(range(60)) != seen


@quick
@pytest.mark.parametrize("dtype", [None, torch.float32, torch.float16, torch.int64])
def test_neighbours_are_drawn_in_proportion_to_weight(dtype):
    weights, trials = torch.tensor([1, 0, 2, 5] if dtype else [1, 1, 1, 1]), 8000
    data, name = star(4, w=weights.to(dtype)), "w" if dtype else None
    loader = pyg.NeighborLoader(data, [1], [0] * trials, disjoint=True, weight_attr=name)
    torch.manual_seed(0)
    shares = torch.bincount(loader(range(trials)).e_id) / trials
    assert torch.allclose(shares, weights / weights.sum(), atol=0.02)
    assert (shares == 0).equal(weights == 0)


@quick
def test_trimmed_layers_give_the_whole_graphs_result():
    data, model = plain_graph(), GraphSAGE(5, 8, 3).eval()
    expected = model(data.x, data.edge_index)
    seeds = torch.tensor([7, 2, 7, 39, 11])
    batch = pyg.NeighborLoader(data, [-1] * 3, seeds)(range(5))
    trimmed = model(
        batch.x,
        batch.edge_index,
        num_sampled_nodes_per_hop=batch.num_sampled_nodes,
        num_sampled_edges_per_hop=batch.num_sampled_edges,
    )
    assert len(trimmed) < batch.num_nodes
    assert torch.allclose(trimmed[:5], expected[seeds], atol=1e-4)
    by_layers = model.inference(pyg.NeighborLoader(data, [-1], batch_size=16))
    assert torch.allclose(by_layers, expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*(worker processes|use of fork)")
@pytest.mark.parametrize(
    "workers",
    [
        pytest.param({}, marks=quick),
        pytest.param({"num_workers": 2, "multiprocessing_context": "fork"}, marks=quick),
        {"num_workers": 2, "multiprocessing_context": "fork", "filter_per_worker": False},
        {"num_workers": 2, "multiprocessing_context": "fork", "persistent_workers": True},
    ],
)
def test_every_worker_and_epoch_draws_anew_and_torchs_seed_replays_them(workers):
    def run(seed):
        loader = pyg.NeighborLoader(star(1000), [8], [0] * 4, **workers)
        torch.manual_seed(seed)
        drawn = [tuple(batch.e_id.tolist()) for _ in range(2) for batch in loader]
        loader._iterator = None  # The cycle collector would take seconds to stop its workers.
        return drawn

    first = run(1)
    assert len(set(first + run(2))) == 16 and run(1) == first


@pytest.mark.filterwarnings("ignore:.*(worker processes|use of fork)")
def test_spawned_workers_give_the_batches_of_forked_ones():
    options = {"time_attr": "time", "weight_attr": "weight", "batch_size": 5, "num_workers": 2}
    forked, spawned = (
        pyg.NeighborLoader(typed_graph(), [2, 2], "paper", multiprocessing_context=way, **options)
        for way in ("fork", "spawn")
    )
    assert epoch(spawned) == epoch(forked)
    assert not forked.node_sampler._topology._shared
    assert spawned.node_sampler._topology._shared[CITES]["indices"].is_shared()


@quick
@pytest.mark.parametrize("share_memory", [False, True])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_of_a_sampler_draws_the_same(duplicate, share_memory):
    data = typed_graph()
    sampler = pyg.NeighborSampler(data, [2, 2], weight_attr="weight", share_memory=share_memory)
    loaders = [their.NodeLoader(data, one, "paper") for one in (sampler, duplicate(sampler))]
    assert epoch(loaders[0]) == epoch(loaders[1])


@quick
def test_the_batches_do_not_depend_on_torchs_threads():
    loader, before = (
        pyg.NeighborLoader(plain_graph(), [2, 2], batch_size=8),
        torch.get_num_threads(),
    )
    try:
        results = [(torch.set_num_threads(count), epoch(loader))[1] for count in (1, 3)]
        assert loader.node_sampler._sampler().context.threads == 3
    finally:
        torch.set_num_threads(before)
    assert results[0] == results[1]


@quick
def test_a_samplers_attributes_may_change_between_batches():
    loader = pyg.NeighborLoader(star(5), [2], [0])
    assert loader([0]).num_edges == 2
    loader.node_sampler.num_neighbors = [9]
    assert loader([0]).num_edges == 5
    loader.node_sampler.replace = True
    assert loader([0]).num_edges == 9


@quick
def test_fanouts_may_have_a_default():
    fanouts = NumNeighbors({CITES: [-1, 0], WRITES: [0, -1]}, default=ALL)
    loaders = [pyg.NeighborLoader(typed_graph(), one, "paper") for one in (fanouts, BY_TYPE)]
    assert epoch(loaders[0]) == epoch(loaders[1])


@quick
@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda pairs: pairs, {"is_sorted": True}),
        (lambda pairs: pairs.int(), {}),
        (lambda pairs: pairs.t().contiguous().t(), {}),
        (lambda pairs: torch_geometric.EdgeIndex(pairs), {}),
    ],
)
def test_other_forms_of_edge_index(convert, options):
    data = plain_graph().sort(sort_by_row=False)
    expected = epoch(pyg.NeighborLoader(data, [3, 2], batch_size=9))
    data.edge_index = convert(data.edge_index)
    assert epoch(pyg.NeighborLoader(data, [3, 2], batch_size=9, **options)) == expected


@native
def test_a_sparse_adjacency_gives_pygs_batches():
    data = torch_geometric.transforms.ToSparseTensor("weight")(plain_graph())
    ours, theirs = (kind(data, ALL)([3, 8]) for kind in (pyg.NeighborLoader, their.NeighborLoader))
    assert ours.adj_t == theirs.adj_t and ours.adj_t.nnz()
    assert ours.e_id.equal(theirs.e_id) and ours.edge_attr.equal(theirs.edge_attr)


@quick
def test_a_graph_with_no_edges_and_a_batch_with_no_seeds():
    batch = pyg.NeighborLoader(Data(x=torch.arange(4.0)), [3])([2, 1])
    assert batch.x.tolist() == [2, 1] and batch.num_sampled_edges == [0]
    batch = pyg.NeighborLoader(plain_graph(), [3])([])
    assert batch.x.shape == (0, 5) and batch.edge_index.shape == (2, 0)


@quick
def test_tenon_gathers_plain_tables_and_torch_the_rest(monkeypatch):
    values = torch.arange(80.0).view(40, 2)
    ours = [values.bfloat16(), values.half(), values > 9, values.to(torch.uint8), values[:, 1]]
    torchs = [values.cfloat(), values.clone().requires_grad_(), values.numpy()]
    tables = {f"table{index}": table for index, table in enumerate(ours + torchs)}
    data = Data(edge_index=plain_graph().edge_index, num_nodes=40, face_index=values.t(), **tables)
    gathered = []

    def recording(table, *arguments, **options):
        gathered.append(table)
        return tenon.gather(table, *arguments, **options)

    monkeypatch.setattr("tenon.pyg._gather.gather", recording)
    batch = pyg.NeighborLoader(data, ALL)([4, 6])
    assert list(map(id, gathered)) == list(map(id, ours))
    for name, table in tables.items():
        expected = torch.as_tensor(table)[batch.n_id]
        assert batch[name].dtype == expected.dtype and batch[name].equal(expected)
    assert batch.face_index.equal(values[batch.n_id].t()) and batch.table6.requires_grad


@quick
def test_kept_batches_are_neither_overwritten_nor_read_only():
    loader = pyg.NeighborLoader(plain_graph(), ALL, batch_size=2)
    kept = list(loader)
    assert epoch(loader) == [contents(batch) for batch in kept]
    kept[0].x.zero_(), kept[0].n_id.zero_()
    assert epoch(loader)[1:] == [contents(batch) for batch in kept[1:]]


@quick
def test_transforms_run_and_later_edits_to_the_data_are_seen():
    calls = collections.Counter()

    def counting(value):
        calls[type(value).__name__] += 1
        return value

    data = plain_graph()
    loader = pyg.NeighborLoader(data, ALL, transform=counting, transform_sampler_output=counting)
    del loader.data.x
    loader.data.num_nodes, loader.data.z = 40, -torch.arange(40)
    batch = loader([5])
    assert "x" not in batch and batch.z.equal(-batch.n_id)
    assert calls == {"Data": 1, "SamplerOutput": 1}


@quick
def test_the_deprecated_keyword_means_induced():
    with pytest.warns(UserWarning, match="directed is deprecated"):
        loader = pyg.NeighborLoader(plain_graph(), ALL, directed=False)
    assert epoch(loader) == epoch(pyg.NeighborLoader(plain_graph(), ALL, subgraph_type="induced"))


def edited(**attributes):
    return plain_graph().update(attributes)


LATEST = {"time_attr": "time", "temporal_strategy": "last"}


@quick
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (plain_graph(), {"subgraph_type": "induced", "disjoint": True}, "'induced' cannot be"),
        (plain_graph(), {**LATEST, "replace": True}, "'last' cannot be used with replace"),
        (plain_graph(), {**LATEST, "weight_attr": "weight"}, "'last' .* with weight_attr"),
        ((object(), object()), {}, "FeatureStore, GraphStore"),
        (Data(adj_t=torch.eye(3).to_sparse(), num_nodes=3), {}, "adj_t is a Tensor"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(data, options, message):
    with pytest.raises(tenon.UnsupportedError, match=message):
        pyg.NeighborLoader(data, ALL, **options)


@quick
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("cora", {}, "data is of type str"),
        (plain_graph(), {"num_neighbors": 5}, "num_neighbors is of type int"),
        (plain_graph(), {"num_neighbors": [-2]}, "a fanout is -2"),
        (plain_graph(), {"num_neighbors": [1.5]}, "of type float"),
        (plain_graph(), {"num_neighbors": BY_TYPE}, "expected a list for a Data"),
        (typed_graph(), {"num_neighbors": {CITES: ALL}}, "num_neighbors: Missing .*writes"),
        (typed_graph(), {"num_neighbors": {**BY_TYPE, CITES: [1]}}, "num_neighbors: Number of"),
        (plain_graph(), {"subgraph_type": "whole"}, "subgraph_type is 'whole'"),
        (plain_graph(), {"temporal_strategy": "first"}, "temporal_strategy is 'first'"),
        (plain_graph(), {"is_sorted": True}, r"is_sorted is on, but edge_index\[1\] is not"),
        (plain_graph(), {"input_nodes": [40]}, "40"),
        (plain_graph(), {"input_nodes": [-1]}, "-1"),
        (plain_graph(), {"input_nodes": [40], "time_attr": "time"}, "40"),
        (plain_graph(), {"weight_attr": "w"}, "weight_attr is 'w'"),
        (plain_graph(), {"weight_attr": "y"}, r"y has shape \[40\]; expected \[130\]"),
        (edited(w=-torch.ones(130)), {"weight_attr": "w"}, r"weights\[0\] is -1"),
        (plain_graph(), {"time_attr": "t"}, "time_attr is 't'"),
        (plain_graph(), {"time_attr": "weight"}, "weight has dtype torch.float32"),
        (plain_graph(), {"time_attr": "edge_time"}, "expected input_time"),
        (typed_graph(), {"time_attr": "time", "input_nodes": "author"}, "expected input_time"),
        (edited(edge_index=torch.tensor([[40], [0]])), {}, r"edge_index\[0\] has 40"),
        (edited(edge_index=torch.tensor([[0], [-1]])), {}, r"edge_index\[1\] has -1"),
        (edited(edge_index=torch.zeros(2, 3)), {}, "edge_index is torch.float32"),
        (edited(edge_index=np.zeros((2, 3), int)), {}, "edge_index is of type ndarray"),
        (HeteroData({WRITES: {"edge_index": PAIRS}}), {}, "count of 'author' is unknown"),
    ],
)
def test_bad_input_is_refused_with_its_cause(data, options, message):
    with pytest.raises(tenon.InvalidArgumentError, match=message):
        pyg.NeighborLoader(data, **{"num_neighbors": ALL, **options})([0])


@quick
def test_importing_tenon_imports_no_framework():
    program = "import sys, tenon; assert not {'torch', 'torch_geometric'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


@quick
@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ("sys.modules['torch_geometric'] = None", "torch-geometric is not installed"),
        ("importlib.metadata.version = lambda _: '2.4.0'", "torch-geometric is version 2.4.0"),
    ],
)
def test_a_missing_or_old_pyg_says_what_to_install(change, fault):
    program = f"import importlib.metadata, sys, tenon; {change}; tenon.pyg"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"{fault}; run: pip install 'torch-geometric>=2.5'" in run.stderr


@quick
def test_the_manuals_examples_run():
    manual, variables = (Path(__file__).parents[2] / "docs/pyg.md").read_text(), {}
    for block in manual.split("```python")[1:]:
        exec(block.split("```")[0], variables)
    assert variables["batch"].batch_size > 0


def test_graphsage_learns_communities(accuracy_of):
    assert accuracy_of("pyg_graphsage.py") >= 0.9


def test_graphsage_reaches_78_percent_on_cora(accuracy_of, cora):
    assert accuracy_of("pyg_graphsage.py", cora) >= 0.78
