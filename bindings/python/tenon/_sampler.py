"""Neighbour samplers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from ctypes import c_int64, c_uint64
from typing import Any, Generic, TypeVar, Union

from . import _arguments, _library, _tensor_map, _types
from ._context import Context, context_handle
from ._csr import Csr, csr_handle, edge_ids_code
from ._errors import InvalidArgumentError
from ._samples import Batch, Draws, EdgeType, HeteroBatch
from ._tensor import TensorLike, optional_tensor_handle, tensor_handle

_Graph = TypeVar("_Graph")
_Fanouts = TypeVar("_Fanouts")
_Batch = TypeVar("_Batch")

_EDGE_ARRAYS = ("rows", "cols", "edges_per_hop", "edge_ids")


class Sampler(Generic[_Graph, _Fanouts, _Batch]):
    """What the two kinds of sampler share."""

    context: Context
    """The threads that it runs on, or for a graph on a GPU, the stream."""

    def __init__(
        self,
        graph: _Graph,
        fanouts: _Fanouts,
        seed: int = 0,
        threads: int | None = None,
        *,
        weighted: bool = False,
        replace: bool = False,
        keep_short_rows: bool = False,
        temporal: bool = False,
        latest: bool = False,
        disjoint: bool = False,
        edge_ids: bool | None = None,
        context: Context | None = None,
    ) -> None:
        """Hop `h` draws up to `fanouts[h]` neighbours of each node, or all of them for -1.

        weighted: draws in proportion to the graph's weights, and never an edge of weight 0.
        replace: an edge may be drawn again, so every node with an edge gets the whole fanout.
        keep_short_rows: takes a row no longer than the fanout whole and once, despite those two.
        temporal: takes only edges from strictly before the seed's time. It implies `disjoint`.
        latest: takes the most recent of those edges, and draws nothing.
        disjoint: gives each seed a subgraph of its own.
        edge_ids: whether to report them; by default, if the graph has them. Where it does not,
            they are positions in `indices`.
        context: threads to share with other objects, in place of `threads`.
        """
        options = _types.NeighborSamplerOptions()
        options.seed = _arguments.integer(seed, c_uint64, "seed")
        options.weighted, options.replace = bool(weighted), bool(replace)
        options.keep_short_rows, options.disjoint = bool(keep_short_rows), bool(disjoint)
        options.temporal, options.latest = bool(temporal), bool(latest)
        options.edge_ids = edge_ids_code(edge_ids)
        self.context = choose_context(threads, context, graph)
        self._handle = _types.NeighborSamplerHandle()
        self._create(graph, fanouts, options)

    def set_seed(self, seed: int) -> None:
        """Starts the sequence of samples that a new sampler with this seed would give."""
        _library.neighbor_sampler_set_seed(self._handle, _arguments.integer(seed, c_uint64, "seed"))

    def _create(self, graph: _Graph, fanouts: _Fanouts, options: _types.Struct) -> None:
        raise NotImplementedError

    def _batch(self, arrays: dict[str, Any], features: dict[str, Any]) -> _Batch:
        raise NotImplementedError


class NeighborSampler(Sampler[Csr, Sequence[int], Batch]):
    """Samples neighbours hop by hop: by default uniformly, without replacement.

    Each call advances the generator, and gives the same result at any count of threads. Many
    threads may call one sampler at once.
    """

    def sample(self, seeds: TensorLike, times: TensorLike | None = None) -> Batch:
        """Samples every hop. Each expands only the nodes that the one before it saw first.

        A temporal sampler needs a time for each seed.
        """
        inputs = tensor_handle(seeds, "seeds"), optional_tensor_handle(times, "times")
        return Batch(**_tensor_map.result(_library.neighbor_sampler_sample, self._handle, *inputs))

    def draw(self, nodes: TensorLike, fanout: int, times: TensorLike | None = None) -> Draws:
        """Draws up to `fanout` neighbours of each node, repeated ones afresh, with no numbering."""
        inputs = tensor_handle(nodes, "nodes"), optional_tensor_handle(times, "times")
        count = _arguments.integer(fanout, c_int64, "fanout")
        draw = _library.neighbor_sampler_draw
        return Draws(**_tensor_map.result(draw, self._handle, *inputs, count))

    def _create(self, graph: Csr, fanouts: Sequence[int], options: _types.Struct) -> None:
        counts = _arguments.int64s(fanouts, "fanouts")
        self._handle.keeps = csr = csr_handle(graph)
        context = context_handle(self.context)
        _library.neighbor_sampler_create(context, csr, counts, len(counts), options, self._handle)

    def _batch(self, arrays: dict[str, Any], features: dict[str, Any]) -> Batch:
        return Batch(**arrays, features=features)


HeteroFanouts = Union[Sequence[int], Mapping[EdgeType, Sequence[int]]]


class HeteroNeighborSampler(Sampler[Mapping[EdgeType, Csr], HeteroFanouts, HeteroBatch]):
    """A `NeighborSampler` for a graph that is a dict of `Csr` by edge type.

    The key `(a, relation, b)` has a row for each node of type `a`, with neighbours of type `b`.
    `fanouts` is one list for all edge types, or a dict with a list for each.
    """

    def sample(
        self, seeds: Mapping[str, TensorLike], times: Mapping[str, TensorLike] | None = None
    ) -> HeteroBatch:
        """Samples every hop, from seeds and perhaps times by node type."""
        inputs = (
            _tensor_map.from_dict(seeds, "seeds"),
            None if times is None else _tensor_map.from_dict(times, "times"),
        )
        sample = _library.neighbor_sampler_sample_by_type
        return self._batch(_tensor_map.result(sample, self._handle, *inputs), {})

    def _create(
        self, graph: Mapping[EdgeType, Csr], fanouts: HeteroFanouts, options: _types.Struct
    ) -> None:
        typed, self._handle.keeps = _types.HeteroCsrHandle(), []
        _library.hetero_csr_create(typed)
        self._edge_types: dict[str, EdgeType] = {}
        for edge_type, csr in _arguments.pairs(graph, "the graph"):
            ends, name = node_types_of(edge_type), type_name(edge_type)
            self._handle.keeps.append(csr_handle(csr, f"edge type {name}"))
            _library.hetero_csr_add(typed, name.encode(), *ends, self._handle.keeps[-1])
            self._edge_types[name] = edge_type
        counts = _arguments.int64s(_joined(fanouts, list(graph)), "fanouts")
        _library.neighbor_sampler_from_hetero_csr(
            context_handle(self.context), typed, counts, len(counts), options, self._handle
        )

    def _batch(self, arrays: dict[str, Any], features: dict[str, Any]) -> HeteroBatch:
        batch = HeteroBatch(features=features)
        for name, array in arrays.items():
            owner, _, kind = name.rpartition(".")
            getattr(batch, kind)[self._edge_types[owner] if kind in _EDGE_ARRAYS else owner] = array
        return batch


def choose_context(threads: int | None, context: Context | None, graph: object) -> Context:
    graphs = graph.values() if isinstance(graph, Mapping) else [graph]
    device = next((csr.device for csr in graphs if isinstance(csr, Csr)), "cpu")
    if threads is None:
        return Context.shared(device) if context is None else context
    if context is not None:
        raise InvalidArgumentError("give either context or threads, not both")
    return Context(threads, device)


def node_types_of(edge_type: object) -> tuple[bytes, bytes]:
    """The types at the two ends of an edge type, which is checked."""
    if not (isinstance(edge_type, tuple) and len(edge_type) == 3):
        raise _arguments.wrong_type(edge_type, "an edge type", "a tuple of three str")
    source, _, target = (_arguments.text(part, "a part of an edge type") for part in edge_type)
    return source, target


def type_name(node_or_edge_type: str | EdgeType) -> str:
    """What the library calls a type."""
    is_edge_type = isinstance(node_or_edge_type, tuple)
    return repr(tuple(map(str, node_or_edge_type))) if is_edge_type else str(node_or_edge_type)


def _joined(fanouts: HeteroFanouts, edge_types: list[EdgeType]) -> list[int]:
    """The fanouts of one edge type after those of another."""
    if not isinstance(fanouts, Mapping):
        return _arguments.items(fanouts, "fanouts") * len(edge_types)
    if set(fanouts) != set(edge_types):
        raise InvalidArgumentError(f"fanouts has the keys {list(fanouts)}; expected {edge_types}")
    lists = [_arguments.items(fanouts[key], f"fanouts[{key}]") for key in edge_types]
    lengths = [len(hops) for hops in lists]
    if len(set(lengths)) > 1:
        raise InvalidArgumentError(f"the fanouts have lengths {lengths}; expected equal ones")
    return [fanout for hops in lists for fanout in hops]
