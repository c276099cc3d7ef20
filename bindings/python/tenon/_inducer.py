"""Samples whose hops are drawn apart, such as on the partitions of a graph."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Mapping, Sequence
from ctypes import c_size_t

from . import _arguments, _library, _tensor_map, _types
from ._context import Context, context_on
from ._errors import InvalidArgumentError
from ._sampler import node_types_of
from ._samples import Draws, EdgeType, Ids
from ._tensor import TensorLike, array_result, tensor_handle

_HOP_ARRAYS = ("sources", "neighbors", "counts")
_PART_ARRAYS = ("positions", "neighbors", "counts", "edge_ids")


def stitch(
    count: int,
    parts: Sequence[Sequence[TensorLike | None]],
    *,
    context: Context | None = None,
    device: str | None = None,
) -> Draws:
    """Merges the draws for a request of `count` nodes into one, in the order of the request.

    Each part is `(positions, neighbors, counts)` or `(positions, neighbors, counts, edge_ids)`: the
    places in the request of the nodes that it answered, and then its `Draws` for them. A node that
    no part answered gets a count of 0. It runs on `device`, wherever the parts are.
    """
    maps = []
    for index, part in enumerate(_arguments.items(parts, "parts")):
        arrays = _arguments.items(part, f"part {index}")
        if len(arrays) not in (3, 4):
            raise InvalidArgumentError(f"part {index} has {len(arrays)} arrays; expected 3 or 4")
        given = {name: array for name, array in zip(_PART_ARRAYS, arrays) if array is not None}
        maps.append(_tensor_map.from_dict(given, "a part"))
    length = _arguments.integer(count, c_size_t, "count")
    handles = _types.handle_array(_types.TensorMapHandle, maps)
    return Draws(
        **_tensor_map.result(
            _library.stitch, context_on(device, context), length, handles, len(maps)
        )
    )


class Inducer:
    """Keeps the local ids of one batch from hop to hop. Any id that is not negative will do.

    It runs on `device`, and its inputs may be on any.
    """

    def __init__(self, *, context: Context | None = None, device: str | None = None) -> None:
        self._handle, self._lock = _types.InducerHandle(), threading.Lock()
        _library.inducer_create(context_on(device, context), self._handle)

    def start(self, seeds: TensorLike) -> Ids:
        """Forgets every node, and then numbers the distinct seeds from 0 and gives them."""
        ids = tensor_handle(seeds, "seeds")
        with self._lock:
            nodes: Ids = array_result(_library.inducer_start, self._handle, ids)
        return nodes

    def induce(
        self, sources: TensorLike, neighbors: TensorLike, counts: TensorLike
    ) -> tuple[Ids, Ids, Ids]:
        """Takes `counts[i]` neighbours for each of `sources`, which must be nodes of the batch.

        It gives `(nodes, rows, cols)`: the nodes that are new, which get the next numbers, and each
        edge's source and neighbour by number.
        """
        inputs = list(map(tensor_handle, (sources, neighbors, counts), _HOP_ARRAYS))
        with self._lock:
            induced = _tensor_map.result(_library.inducer_induce, self._handle, *inputs)
        return induced["nodes"], induced["rows"], induced["cols"]


class HeteroInducer:
    """An `Inducer` with a numbering for each type of node. A type exists once it is mentioned."""

    def __init__(self, *, context: Context | None = None, device: str | None = None) -> None:
        self._handle, self._lock = _types.HeteroInducerHandle(), threading.Lock()
        _library.hetero_inducer_create(context_on(device, context), self._handle)

    def start(self, seeds: Mapping[str, TensorLike]) -> dict[str, Ids]:
        """Forgets every node, and then numbers and gives the distinct seeds of each type."""
        ids = _tensor_map.from_dict(seeds, "seeds")
        with self._lock:
            return _tensor_map.result(_library.hetero_inducer_start, self._handle, ids)

    def induce(
        self, hops: Mapping[EdgeType, Sequence[TensorLike]]
    ) -> tuple[dict[str, Ids], dict[EdgeType, Ids], dict[EdgeType, Ids]]:
        """Takes `(sources, neighbors, counts)` for each edge type, and numbers them in that order.

        It gives the new nodes of each type that neighbours have, and rows and cols by edge type.
        """
        structs = [_hop(*pair) for pair in _arguments.pairs(hops, "hops")]
        pointers = (ctypes.POINTER(_types.HeteroHop) * len(structs))(*map(ctypes.pointer, structs))
        with self._lock:
            induce = _library.hetero_inducer_induce
            induced = _tensor_map.result(induce, self._handle, pointers, len(structs))
        rows = {key: induced.pop(f"{index}.rows") for index, key in enumerate(hops)}
        cols = {key: induced.pop(f"{index}.cols") for index, key in enumerate(hops)}
        return {name.removesuffix(".nodes"): ids for name, ids in induced.items()}, rows, cols


def _hop(edge_type: EdgeType, given: Sequence[TensorLike]) -> _types.HeteroHop:
    hop = _types.HeteroHop()
    hop.source_type, hop.target_type = node_types_of(edge_type)
    arrays = _arguments.items(given, f"hop {edge_type}")
    if len(arrays) != len(_HOP_ARRAYS):
        raise InvalidArgumentError(f"hop {edge_type} has {len(arrays)} arrays; expected 3")
    hop.keeps = list(map(tensor_handle, arrays, _HOP_ARRAYS))
    hop.sources, hop.neighbors, hop.counts = (handle.value for handle in hop.keeps)
    return hop
