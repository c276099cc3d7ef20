"""Small graphs for GLT's loaders, and plain Python that says what a batch of them must hold.

A node's features and label give its id away, and so do an edge's features.
"""

import importlib.util
from collections import Counter

import pytest

import tenon.compat.graphlearn

torch = pytest.importorskip("torch")

NODES, USERS, ITEMS = 60, 20, 30
BUYS, LIKE = ("user", "buys", "item"), ("item", "like", "item")
BOUGHT = ("item", "rev_buys", "user")


def installed_glt():
    """GLT on Tenon. Without it, the module that asks is skipped."""
    if importlib.util.find_spec("graphlearn_torch") is None:
        pytest.skip("graphlearn-torch is not installed", allow_module_level=True)
    tenon.compat.graphlearn.install()
    return importlib.import_module("graphlearn_torch")


def random_edges(sources, targets, seed):
    """Distinct pairs in no order. Every source has 1 to 8 of them."""
    generator = torch.Generator().manual_seed(seed)
    rows = [torch.randperm(targets, generator=generator)[: 1 + i % 8] for i in range(sources)]
    pairs = torch.tensor([(i, j) for i, row in enumerate(rows) for j in row.tolist()])
    return pairs[torch.randperm(len(pairs), generator=generator)].T.contiguous()


EDGES = random_edges(NODES, NODES, 0)
TYPED_EDGES = {BUYS: random_edges(USERS, ITEMS, 1), LIKE: random_edges(ITEMS, ITEMS, 2)}
COUNTS = {"user": USERS, "item": ITEMS}


def features_of(ids):
    return torch.stack([ids, -ids], dim=1).float()


def labels_of(ids):
    return 100 + ids


def all_features(count):
    return features_of(torch.arange(count))


def pairs(edges):
    return [tuple(pair) for pair in edges.T.tolist()]


def reached_edges(typed_edges, node_type, seeds, hops):
    """By edge type, the ids of the edges that a breadth-first search follows."""
    seen = {(node_type, seed) for seed in seeds.tolist()}
    frontier, followed = set(seen), {edge_type: [] for edge_type in typed_edges}
    for _ in range(hops):
        found = set()
        for edge_type, edges in typed_edges.items():
            for edge, (source, target) in enumerate(pairs(edges)):
                if (edge_type[0], source) in frontier:
                    followed[edge_type].append(edge)
                    found.add((edge_type[2], target))
        frontier = found - seen
        seen |= found
    return {edge_type: sorted(edges) for edge_type, edges in followed.items()}


def assert_consistent(batch, edges=EDGES):
    """Its edges are the graph's, turned round as PyG wants them, and its rows are right."""
    assert len(set(batch.node.tolist())) == len(batch.node)
    assert torch.equal(batch.node[batch.edge_index].flip(0), edges[:, batch.edge])
    assert torch.equal(batch.x, features_of(batch.node))
    assert torch.equal(batch.edge_attr, features_of(batch.edge))
    assert batch.y is None or torch.equal(batch.y, labels_of(batch.node))


def assert_whole_neighborhood(batch, seeds, hops, edges=EDGES):
    assert_consistent(batch, edges)
    assert torch.equal(batch.node[: len(seeds)], seeds)
    assert sorted(batch.edge.tolist()) == reached_edges({LIKE: edges}, "item", seeds, hops)[LIKE]


def assert_fanout(batch, fanout):
    """The batch is of one hop."""
    assert_consistent(batch)
    degrees, drawn = Counter(EDGES[0].tolist()), Counter(EDGES[0, batch.edge].tolist())
    assert drawn == {seed: min(degrees[seed], fanout) for seed in batch.batch.tolist()}


def assert_typed_consistent(batch):
    for node_type in COUNTS:
        assert torch.equal(batch[node_type].x, features_of(batch[node_type].node.long()))
    for stored, turned in (BUYS, BOUGHT), (LIKE, LIKE):
        targets, sources = batch[turned].edge_index.long()
        ends = torch.stack([batch[stored[0]].node[sources], batch[stored[2]].node[targets]])
        assert torch.equal(ends.long(), TYPED_EDGES[stored][:, batch[turned].edge.long()])


def assert_whole_typed_neighborhood(batch, users, hops):
    assert_typed_consistent(batch)
    assert torch.equal(batch["user"].batch, users)
    assert torch.equal(batch["user"].y, labels_of(batch["user"].node))
    found = {BUYS: sorted(batch[BOUGHT].edge.tolist()), LIKE: sorted(batch[LIKE].edge.tolist())}
    assert found == reached_edges(TYPED_EDGES, "user", users, hops)


def assert_binary_links(ends, labels, positives, edges=EDGES):
    """The positive pairs come first. The negative ones follow, and are no edges."""
    count = positives.shape[1]
    assert torch.equal(ends[:, :count], positives)
    assert labels.tolist() == [1] * count + [0] * (ends.shape[1] - count)
    assert ends.shape[1] > count
    assert not set(pairs(ends[:, count:])) & set(pairs(edges))


def assert_induced(batch, seeds):
    """The batch is the subgraph of the seeds and all their neighbours."""
    assert_consistent(batch)
    nodes = {*seeds.tolist(), *EDGES[1, torch.isin(EDGES[0], seeds)].tolist()}
    assert set(batch.node.tolist()) == nodes
    assert torch.equal(batch.node[batch.mapping], seeds)
    inside = [edge for edge, pair in enumerate(pairs(EDGES)) if nodes.issuperset(pair)]
    assert sorted(batch.edge.tolist()) == inside
