"""Data graphs in compressed sparse rows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from ctypes import c_int64, c_size_t
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arguments, _dtypes, _library, _progress, _system, _tensor_map, _types
from ._arguments import PathLike
from ._context import Context, context_handle, context_on
from ._errors import InvalidArgumentError
from ._files import access_code
from ._samples import Subgraph
from ._tensor import TensorLike, array_or_tensor, array_result, lasting_handle, tensor_handle

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


class Csr:
    """A graph in which node `v` has the neighbours `indices[indptr[v]:indptr[v + 1]]`.

    It checks the arrays and then shares their memory, which must not change afterwards. Only those
    that are strided, or hold integers other than int32 and int64, are copied, and so are torch
    tensors that are not in shared memory, since torch may move them. `edge_ids`, `weights` and
    `times` have a value for each edge. Every neighbour's id is less than `column_count`, which by
    default is the count of rows. Any number of threads and samplers may use one graph.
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
    node_ids: NDArray[Any] | None
    """Each node's old id, if `read_edges` renumbered them and all were numbers."""
    row_count: int
    column_count: int
    node_count: int
    """The larger of `row_count` and `column_count`. Nodes past the last row have no neighbours."""
    edge_count: int
    has_sorted_rows: bool
    device: str
    """Where its samplers, subgraphs and probabilities run, such as "cpu:0"."""
    zero_copy: bool
    """Whether that device reads the host's arrays, and not a copy of its own."""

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
        arrays = (
            lasting_handle(indptr, "indptr", context),
            lasting_handle(indices, "indices", context),
        )
        borrow = functools.partial(lasting_handle, context=context)
        data = _set_tensors(options, borrow, edge_ids=edge_ids, weights=weights, times=times)
        handle.keeps = arrays, data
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
        data = _set_tensors(options, tensor_handle, edge_ids=edge_ids, weights=weights, times=times)
        _library.csr_from_edges(context_handle(context), *pairs, options, handle)
        del data
        return cls._from_handle(handle)

    @classmethod
    def read_edges(
        cls,
        path: PathLike,
        *,
        separator: str | None = None,
        comment_marks: str | None = None,
        skip_lines: int = 0,
        header: bool | None = None,
        source_column: str | int | None = None,
        target_column: str | int | None = None,
        weight_column: str | int | None = None,
        time_column: str | int | None = None,
        undirected: bool | None = None,
        bipartite: bool = False,
        renumber: bool = False,
        node_count: int | None = None,
        index_dtype: DTypeLike | None = None,
        sort_rows: bool = True,
        deduplicate: bool = False,
        number_edges: bool = False,
        progress: _progress.Progress | None = None,
        context: Context | None = None,
    ) -> Csr:
        """Reads a SNAP, KONECT, Matrix Market, OGB, CSV or npy edge list, gzipped or not.

        What is None is worked out from the file, but weights and times are read only if their
        column is given. A column is a name in the header, or a position from 0. Ids stay as
        written, except that Matrix Market's are shifted to start at 0. `renumber` numbers sparse or
        text ids from 0, and keeps the old ones in `node_ids` or `node_names`.
        `progress(bytes_read, total_bytes)` is called on another thread, and may raise to stop.
        The other options are as for `from_edges`.
        """
        options, handle = _types.CsrReadOptions(), _types.CsrHandle()
        options.separator = _optional_text(separator, "separator")
        options.comment_marks = _optional_text(comment_marks, "comment_marks")
        options.skip_lines = _arguments.integer(skip_lines, c_size_t, "skip_lines")
        options.header = _choice(header, "header")
        options.source_column = _column(source_column, "source_column")
        options.target_column = _column(target_column, "target_column")
        options.weight_column = _column(weight_column, "weight_column")
        options.time_column = _column(time_column, "time_column")
        options.undirected = _choice(undirected, "undirected")
        options.bipartite, options.renumber = bool(bipartite), bool(renumber)
        options.node_count = optional_count(node_count, "node_count")
        if index_dtype is not None:
            options.index_dtype = _dtypes.code_of(index_dtype, "indices")
        options.sort_rows = bool(sort_rows)
        options.deduplicate, options.number_edges = bool(deduplicate), bool(number_edges)

        def read(callback: Any) -> None:
            options.progress = callback
            _library.csr_read_edges(context_handle(context), _arguments.path(path), options, handle)

        _progress.run(read, progress)
        return cls._from_handle(handle)

    @classmethod
    def load(cls, path: PathLike, *, mmap: bool = True, context: Context | None = None) -> Csr:
        """Loads a folder of npy files, as `save` writes them. It needs only `indptr` and `indices`.

        With `mmap` the graph is a view of the files, which must not be changed in place meanwhile.
        """
        handle = _types.CsrHandle()
        _library.csr_load(context_handle(context), _arguments.path(path), access_code(mmap), handle)
        return cls._from_handle(handle)

    def save(self, path: PathLike) -> None:
        """Saves each array as an npy file in a folder, in place of any graph that is there.

        A folder that holds no graph, but a file such as `weights.npy`, is refused.
        """
        _library.csr_save(self._handle, _arguments.path(path))

    def to(
        self, device: str | None = None, *, zero_copy: bool = False, context: Context | None = None
    ) -> Csr:
        """The same graph for a device, whose results are `Tensor`s there.

        A GPU gets a copy of the arrays, or with `zero_copy` reads them in the host's memory, which
        is pinned. Either way the attributes are still the host's arrays.
        """
        mode = _types.TENON_CSR_MODE_ZERO_COPY if zero_copy else _types.TENON_CSR_MODE_DMA
        if device is None and context is None:
            device = self.device
        handle = _types.CsrHandle()
        handle.keeps = self._handle.keeps
        _library.csr_place(context_on(device, context), self._handle, mode, handle)
        return self._from_handle(handle)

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

        It takes all paths to a node as independent, as on a directed tree. The likeliest nodes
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

    @functools.cached_property
    def node_names(self) -> list[str] | None:
        """Each node's old id, if `read_edges` renumbered them and some were text."""
        if self._node_names is None:
            return None
        return self._node_names.tobytes().decode().split("\0")[:-1]

    def __repr__(self) -> str:
        place = "" if self.device == "cpu:0" else f" on {self.device}"
        return f"<tenon.Csr {self.row_count} x {self.column_count}, {self.edge_count} edges{place}>"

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
        self.device = _system.device_label(info.device_type, info.device_index)
        self.zero_copy = info.mode == _types.TENON_CSR_MODE_ZERO_COPY
        self.edge_ids = self.weights = self.times = self.node_ids = None
        self._node_names: NDArray[Any] | None = None
        arrays = _types.TensorMapHandle()
        _library.csr_arrays(handle, arrays)
        for index, name in enumerate(_tensor_map.names(arrays)):
            array = _types.TensorHandle()
            array.keeps = handle.keeps
            _library.tensor_map_get_at(arrays, index, array)
            setattr(self, "_node_names" if name == "node_names" else name, array_or_tensor(array))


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
        return _types.TENON_AUTO
    number = _arguments.integer(count, c_int64, what)
    if number < 0:
        raise InvalidArgumentError(f"{what} is {number}; expected 0 or more, or None")
    return number


def _optional_text(text: str | None, what: str) -> bytes | None:
    return None if text is None else _arguments.text(text, what)


def _column(column: str | int | None, what: str) -> bytes | None:
    if column is None or isinstance(column, str):
        return _optional_text(column, what)
    return b"%d" % _arguments.integer(column, c_int64, what)


def _choice(value: bool | None, what: str) -> int:
    """To pandas, `header=0` means that there is one, so a number is refused and not misread."""
    if value is None:
        return _types.TENON_AUTO
    if not isinstance(value, (bool, np.bool_)):
        raise _arguments.wrong_type(value, what, "True, False or None")
    return int(value)


def _set_tensors(
    options: _types.Struct,
    borrow: Callable[[object, str], _types.TensorHandle],
    **tensors: TensorLike | None,
) -> list[_types.TensorHandle]:
    """Sets the fields for the tensors that are given. The result must outlive their use."""
    handles = []
    for name, tensor in tensors.items():
        if tensor is not None:
            handles.append(borrow(tensor, name))
            # Never read the field back: that would make a second owner of the handle.
            setattr(options, name, handles[-1].value)
    return handles
