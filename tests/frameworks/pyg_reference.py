"""Graphs for the tests of tenon.pyg, and PyG's rules for sampling them, written out plainly."""

import tenon.pyg  # noqa: F401  isort: skip

import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import BaseSampler, HeteroSamplerOutput, SamplerOutput
from torch_geometric.sampler.neighbor_sampler import edge_sample, node_sample

CITES, WRITES = ("paper", "cites", "paper"), ("author", "writes", "paper")
WRITTEN, UNUSED = ("paper", "rev_writes", "author"), ("author", "knows", "author")


def plain_graph(nodes=40, edges=130):
    """It is directed and unsorted, with loops, parallel edges, and last nodes that have none."""
    draw = _drawer()
    return Data(
        **_nodes(draw, nodes),
        **_edges(draw, nodes - 3, nodes - 3, edges),
        title="not an attribute of nodes",
    )


def typed_graph():
    """One type of edge is empty, one type of node has no edges, and authors have no times."""
    draw, data = _drawer(), HeteroData()
    for name, count in {"paper": 30, "author": 12, "venue": 4}.items():
        data[name].update(_nodes(draw, count))
    for key, count in {CITES: 70, WRITES: 45, WRITTEN: 41, UNUSED: 0}.items():
        data[key].update(_edges(draw, data[key[0]].num_nodes, data[key[2]].num_nodes, count))
    del data["author"].time, data[WRITTEN].edge_time, data[WRITTEN].weight
    return data


def _drawer():
    generator = torch.Generator().manual_seed(0)
    return lambda end, *shape: torch.randint(end, shape, generator=generator)


def _nodes(draw, count):
    return {"x": draw(99, count, 5).float(), "y": draw(4, count), "time": draw(6, count)}


def _edges(draw, sources, targets, count):
    return {
        "edge_index": torch.stack([draw(sources, count), draw(targets, count)]),
        "edge_attr": draw(99, count, 2).double(),
        "edge_time": draw(6, count),
        "weight": draw(4, count).float(),
    }


class PlainSampler(BaseSampler):
    """Covers the cases that leave nothing to chance: all neighbours, none, or the last few."""

    def __init__(
        self,
        data,
        num_neighbors,
        subgraph_type="directional",
        disjoint=False,
        time_attr=None,
        **unused,
    ):
        self.is_hetero = isinstance(data, HeteroData)
        self.nodes = dict(data.node_items()) if self.is_hetero else {"": data}
        self.edges = dict(data.edge_items()) if self.is_hetero else {("", "", ""): data}
        is_dict = isinstance(num_neighbors, dict)
        self.fanouts = num_neighbors if is_dict else dict.fromkeys(self.edges, num_neighbors)
        self.kind, self.time_attr = subgraph_type, time_attr
        self.disjoint = disjoint or time_attr is not None

    def sample_from_nodes(self, inputs):
        return self._finish(node_sample(inputs, self._sample))

    def sample_from_edges(self, inputs, neg_sampling=None):
        counts = self._untyped({name: store.num_nodes for name, store in self.nodes.items()})
        times = {name: store.time for name, store in self.nodes.items() if "time" in store}
        times = self._untyped(times) if self.time_attr == "time" else None
        output = edge_sample(inputs, self._sample, counts, self.disjoint, times, neg_sampling)
        return self._finish(output)

    def _finish(self, output):
        return output.to_bidirectional() if self.kind == "bidirectional" else output

    def _untyped(self, by_type):
        return by_type if self.is_hetero else next(iter(by_type.values()))

    def _sample(self, seeds, times):
        if not self.is_hetero:
            seeds, times = {"": seeds}, None if times is None else {"": times}
        # A node is the position of its seed, or 0 unless disjoint, and its id.
        found, limits = {name: [] for name in self.nodes}, []
        for name, ids in seeds.items():
            for place, seed in enumerate(ids.tolist()):
                found[name].append((len(limits) * self.disjoint, seed))
                own = self.nodes[name].time[seed] if "time" in self.nodes[name] else None
                limits.append(own if times is None else times[name][place])
        node_counts = {name: [len(nodes)] for name, nodes in found.items()}
        edges, edge_counts = {key: [] for key in self.edges}, {key: [] for key in self.edges}
        for hop in range(len(next(iter(self.fanouts.values())))):
            for key, triples in edges.items():
                *earlier, last = node_counts[key[2]]
                frontier = range(sum(earlier), sum(earlier) + last)
                added = self._expand(key, found, frontier, self.fanouts[key][hop], limits)
                triples += added
                edge_counts[key].append(len(added))
            for name, counts in node_counts.items():
                counts.append(len(found[name]) - sum(counts))
        if self.kind == "induced":
            edges = {key: self._induced(key, found) for key in edges}
            return self._output(found, edges)
        counts = {"num_sampled_nodes": node_counts, "num_sampled_edges": edge_counts}
        return self._output(found, edges, **counts)

    def _expand(self, key, found, frontier, fanout, limits):
        sources, triples = found[key[0]], []
        for place in frontier:
            owner, target = found[key[2]][place]
            allowed = self._into(key, target, limits[owner])
            for edge, source in allowed if fanout < 0 else allowed[::-1][:fanout][::-1]:
                if (owner, source) not in sources:
                    sources.append((owner, source))
                triples.append((sources.index((owner, source)), place, edge))
        return triples

    def _into(self, key, target, limit=None):
        """The positions and sources of the edges into a node, from the oldest."""
        store, nodes = self.edges[key], self.nodes[key[0]]
        pairs = enumerate(store.edge_index.t().tolist())
        edges = [(edge, source) for edge, (source, end) in pairs if end == target]
        if self.time_attr == "time" and "time" in nodes:
            times = nodes.time[store.edge_index[0]]
        elif self.time_attr == "edge_time" and "edge_time" in store:
            times = store.edge_time
        else:
            return edges
        return sorted((e for e in edges if times[e[0]] <= limit), key=lambda e: times[e[0]])

    def _induced(self, key, found):
        return [
            (found[key[0]].index((0, source)), place, edge)
            for place, (_, target) in enumerate(found[key[2]])
            for edge, source in self._into(key, target)
            if (0, source) in found[key[0]]
        ]

    def _output(self, found, edges, **fields):
        def column(tuples, index):
            return {
                key: torch.tensor([one[index] for one in items], dtype=torch.int64)
                for key, items in tuples.items()
            }

        fields |= {name: column(edges, at) for at, name in enumerate(["row", "col", "edge"])}
        fields |= {"node": column(found, 1)} | (
            {"batch": column(found, 0)} if self.disjoint else {}
        )
        kind = HeteroSamplerOutput if self.is_hetero else SamplerOutput
        return kind(**{name: self._untyped(by_type) for name, by_type in fields.items()})
