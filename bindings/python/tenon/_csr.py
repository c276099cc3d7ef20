"""Data graphs in compressed sparse rows."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import c_int64
from typing import TYPE_CHECKING, Any

from . import _arguments, _dtypes, _library, _tensor_map, _types
from ._arguments import PathLike
from ._context import Context, context_handle
from ._errors import InvalidArgumentError
from ._files import _access
from ._samples import Subgraph
from ._tensor import TensorLike, array_or_tensor, array_result, tensor_handle

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


class Csr:
    """A graph in which node `v` has the neighbours `indices[indptr[v]:indptr[v + 1]]`.

    It checks the arrays and then shares their memory, which must not change afterwards. Only those
    that are strided, or hold integers other than int32 and int64, are copied. `edge_ids`, `weights`
    and `times` have a value for each edge. Every neighbour's id is less than `column_count`, which
    by default is the count of rows. Any number of threads and samplers may use one graph.
    """

    indptr: NDArray[Any]
    """Where each row starts, and last the count of edges. All the arrays are read-only."""
    indices: NDArray[Any]
    """The neighbours, row after row."""
    edge_ids: NDArray[Any] | None
    """What samples report in place of the edges' positions."""
    weights: NDArray[Any] | None
    """For weighted sampling."""
    times: NDArray[Any] | None
    """For temporal sampling."""
    row_count: int
    column_count: int
    node_count: int
    """The larger of `row_count` and `column_count`. Nodes past the last row have no neighbours."""
    edge_count: int
    has_sorted_rows: bool

    def __init__(
        self,
        indptr: TensorLike,
        indices: TensorLike,
        edge_ids: TensorLike | None = None,
        weights: TensorLike | None = None,
        *,
        times: TensorLike | None = None,
        column_count: int | None = None,
        context: Context | None = None,
    ) -> None:
        options, handle = _types.CsrOptions(), _types.CsrHandle()
        options.column_count = optional_count(column_count, "column_count")
        arrays = tensor_handle(indptr, "indptr"), tensor_handle(indices, "indices")
        handle.keeps = (
            arrays,
            _set_tensors(options, edge_ids=edge_ids, weights=weights, times=times),
        )
        _library.csr_create(context_handle(context), *arrays, options, handle)
        self._adopt(handle)

    @classmethod
    def from_edges(
        cls,
        sources: TensorLike,
        targets: TensorLike,
        edge_ids: TensorLike | None = None,
        weights: TensorLike | None = None,
        *,
        times: TensorLike | None = None,
        row_count: int | None = None,
        column_count: int | None = None,
        index_dtype: DTypeLike | None = None,
        undirected: bool = False,
        sort_rows: bool = True,
        deduplicate: bool = False,
        number_edges: bool = False,
        context: Context | None = None,
    ) -> Csr:
        """Builds a graph in which each `targets[i]` is in the row of `sources[i]`.

        `edge_ids`, `weights` and `times` have a value for each pair; `number_edges` makes each
        pair's position its id. By default there is a row for each id up to the largest. Give
        `column_count` if the targets are another kind of node. `indices` is int32 where that is
        enough, unless `index_dtype` says otherwise. `undirected` stores each pair both ways, and a
        self-loop once. `deduplicate` keeps only the first edge from one node to another.
        """
        options, handle = _types.CsrBuildOptions(), _types.CsrHandle()
        options.row_count = optional_count(row_count, "row_count")
        options.column_count = optional_count(column_count, "column_count")
        if index_dtype is not None:
            options.index_dtype = _dtypes.code_of(index_dtype, "indices")
        options.undirected, options.sort_rows = bool(undirected), bool(sort_rows)
        options.deduplicate, options.number_edges = bool(deduplicate), bool(number_edges)
        pairs = tensor_handle(sources, "sources"), tensor_handle(targets, "targets")
        data = _set_tensors(options, edge_ids=edge_ids, weights=weights, times=times)
        _library.csr_from_edges(context_handle(context), *pairs, options, handle)
        del data
        return cls._from_handle(handle)

    @classmethod
    def load(cls, path: PathLike, *, mmap: bool = True, context: Context | None = None) -> Csr:
        """Loads a folder of npy files, as `save` writes them. It needs only `indptr` and `indices`.

        With `mmap` the graph is a view of the files, which must not be changed in place meanwhile.
        """
        handle = _types.CsrHandle()
        _library.csr_load(context_handle(context), _arguments.path(path), _access(mmap), handle)
        return cls._from_handle(handle)

    def save(self, path: PathLike) -> None:
        """Saves each array as an npy file in a folder, in place of any graph that is there."""
        _library.csr_save(self._handle, _arguments.path(path))

    def subgraph(
        self, nodes: TensorLike, *, edge_ids: bool | None = None, context: Context | None = None
    ) -> Subgraph:
        """The distinct nodes by first appearance, and every edge between two of them.

        The edges are in the order of `rows`, and then as they are stored. `edge_ids` is as for a
        `NeighborSampler`.
        """
        inputs = context_handle(context), self._handle, tensor_handle(nodes, "nodes")
        code = edge_ids_code(edge_ids)
        return Subgraph(**_tensor_map.result(_library.csr_subgraph, *inputs, code))

    def neighbor_probabilities(
        self,
        seed_probabilities: TensorLike,
        fanouts: Sequence[int],
        *,
        context: Context | None = None,
    ) -> NDArray[Any]:
        """The probability that each node is in a uniform sample, from that of its being a seed.

        It takes all paths to a node as independent, which they are on a tree. The likeliest nodes
        are those whose features are worth caching.
        """
        seeds = tensor_handle(seed_probabilities, "seed_probabilities")
        counts = _arguments.int64s(fanouts, "fanouts")
        inputs = context_handle(context), self._handle, seeds, counts, len(counts)
        reached: NDArray[Any] = array_result(_library.csr_neighbor_probabilities, *inputs)
        return reached

    def spread_probabilities(
        self,
        probabilities: TensorLike,
        sources: Csr,
        source_probabilities: TensorLike,
        fanout: int,
        *,
        context: Context | None = None,
    ) -> NDArray[Any]:
        """One hop of `neighbor_probabilities`, between any two types of node.

        Row `v` of this graph lists the nodes that may draw `v`, and `sources` has their own rows.
        It gives the probability that `v` was reached before, by `probabilities`, or is drawn by a
        node that is expanded, by `source_probabilities`.
        """
        reached: NDArray[Any] = array_result(
            _library.csr_spread_probabilities,
            context_handle(context),
            self._handle,
            tensor_handle(probabilities, "probabilities"),
            csr_handle(sources, "sources"),
            tensor_handle(source_probabilities, "source_probabilities"),
            _arguments.integer(fanout, c_int64, "fanout"),
        )
        return reached

    def __repr__(self) -> str:
        return f"<tenon.Csr {self.row_count} x {self.column_count}, {self.edge_count} edges>"

    @classmethod
    def _from_handle(cls, handle: _types.CsrHandle) -> Csr:
        csr = cls.__new__(cls)
        csr._adopt(handle)
        return csr

    def _adopt(self, handle: _types.CsrHandle) -> None:
        self._handle = handle
        info = _types.CsrInfo()
        _library.csr_describe(handle, info)
        self.row_count, self.column_count = info.row_count, info.column_count
        self.node_count, self.edge_count = info.node_count, info.edge_count
        self.has_sorted_rows = bool(info.has_sorted_rows)
        self.edge_ids = self.weights = self.times = None
        arrays = _types.TensorMapHandle()
        _library.csr_arrays(handle, arrays)
        for index, name in enumerate(_tensor_map.names(arrays)):
            array = _types.TensorHandle()
            array.keeps = handle.keeps
            _library.tensor_map_get_at(arrays, index, array)
            setattr(self, name, array_or_tensor(array))


def csr_handle(csr: Csr, what: str = "the graph") -> _types.CsrHandle:
    if not isinstance(csr, Csr):
        raise _arguments.wrong_type(csr, what, "a tenon.Csr")
    return csr._handle


def edge_ids_code(wanted: bool | None) -> int:
    if wanted is None:
        return _types.TENON_EDGE_IDS_IF_STORED
    return _types.TENON_EDGE_IDS_ALWAYS if wanted else _types.TENON_EDGE_IDS_NEVER


def optional_count(count: int | None, what: str) -> int:
    if count is None:
        return _types.TENON_ANY_SIZE
    number = _arguments.integer(count, c_int64, what)
    if number < 0:
        raise InvalidArgumentError(f"{what} is {number}; expected 0 or more, or None")
    return number


def _set_tensors(options: _types.Struct, **tensors: TensorLike | None) -> list[_types.TensorHandle]:
    """Sets the fields for the tensors that are given. The result must outlive their use."""
    handles = []
    for name, tensor in tensors.items():
        if tensor is not None:
            handles.append(tensor_handle(tensor, name))
            # Never read the field back: that would make a second owner of the handle.
            setattr(options, name, handles[-1].value)
    return handles
