"""GLT's graph, and its node-induced subgraphs."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass

import numpy as np

from ..._arguments import wrong_type
from ..._csr import Csr
from ..._current_device import cuda_set_current_device
from ..._tensor import Tensor
from ._torch import RefusedError, TorchTensor, context_for, glt_errors, gpu_context, to_torch

# GLT sizes `indptr` by the last row that has an edge, and takes any larger id for a node with none.
_ANY_ID = 2**63 - 1


class GraphMode(enum.IntEnum):
    """Where a CUDA graph's arrays lie."""

    DMA = 0
    ZERO_COPY = 1


class Graph:
    """A graph in CSR form, which is empty until it is initialised."""

    def __init__(self) -> None:
        self._csr = Csr(np.zeros(1, np.int64), np.zeros(0, np.int64), column_count=_ANY_ID)
        self._placed: Csr | None = None
        self._distinct_columns: int | None = 0

    @glt_errors()
    def init_cpu_from_csr(
        self,
        indptr: TorchTensor,
        indices: TorchTensor,
        edge_ids: TorchTensor,
        edge_weights: TorchTensor,
    ) -> None:
        """Checks the tensors, and copies those that are not in shared memory, which torch may move.

        The last two are absent if they are empty.
        """
        ids, weights = _unless_empty(edge_ids), _unless_empty(edge_weights)
        self._csr = Csr(indptr, indices, ids, weights, column_count=_ANY_ID)
        self._placed = self._distinct_columns = None

    @glt_errors()
    def init_cuda_from_csr(
        self,
        indptr: TorchTensor,
        indices: TorchTensor,
        device: int,
        mode: GraphMode,
        edge_ids: TorchTensor,
    ) -> None:
        """Takes tensors of the CPU, and makes `device` the current one."""
        if mode not in list(GraphMode):
            raise wrong_type(mode, "mode", "a GraphMode")
        context = gpu_context(device)
        csr = Csr(indptr, indices, _unless_empty(edge_ids), column_count=_ANY_ID)
        self._placed = csr.to(zero_copy=mode == GraphMode.ZERO_COPY, context=context)
        self._csr, self._distinct_columns = csr, None
        cuda_set_current_device(device)

    def get_row_count(self) -> int:
        """How many rows the graph has."""
        return self._csr.row_count

    def get_edge_count(self) -> int:
        """How many edges the graph has."""
        return self._csr.edge_count

    def get_col_count(self) -> int:
        """How many distinct values `indices` has."""
        if self._distinct_columns is None:
            self._distinct_columns = _count_distinct(self._csr)
        return self._distinct_columns

    def get_mode(self) -> GraphMode:
        """DMA if the graph was copied to a GPU, and otherwise ZERO_COPY."""
        is_copied = self._placed is not None and not self._placed.zero_copy
        return GraphMode.DMA if is_copied else GraphMode.ZERO_COPY


@dataclass(eq=False)
class SubGraph:
    """`rows` and `cols` are positions in `nodes`."""

    nodes: TorchTensor = None
    rows: TorchTensor = None
    cols: TorchTensor = None
    eids: TorchTensor = None


class _SubGraphOp:
    _csr: Csr

    @glt_errors()
    def node_subgraph(self, srcs: TorchTensor, with_edge: bool) -> SubGraph:
        """The distinct `srcs`, and every edge between two of them."""
        found = self._csr.subgraph(srcs, edge_ids=bool(with_edge), context=context_for(self._csr))
        return SubGraph(*map(to_torch, found))


class CPUSubGraphOp(_SubGraphOp):
    """Finds the subgraphs that sets of nodes induce."""

    def __init__(self, graph: Graph, /) -> None:
        self._csr = csr_of(graph)


class CUDASubGraphOp(_SubGraphOp):
    """A `CPUSubGraphOp` on the graph's GPU."""

    def __init__(self, graph: Graph, /) -> None:
        self._csr = placed_csr_of(graph)


def csr_of(graph: Graph) -> Csr:
    if not isinstance(graph, Graph):
        raise wrong_type(graph, "graph", "a Graph")
    return graph._csr


def placed_csr_of(graph: Graph) -> Csr:
    csr_of(graph)
    if graph._placed is None:
        raise RefusedError("the graph is not on a GPU; expected one from init_cuda_from_csr")
    return graph._placed


def column_end(csr: Csr) -> int:
    """The largest neighbour's id plus one."""
    return int(csr.indices.max(initial=-1)) + 1


def _count_distinct(csr: Csr) -> int:
    end = column_end(csr)
    if end > 8 * csr.edge_count:
        return len(np.unique(csr.indices))
    # Marking takes a fraction of the time and memory that sorting does.
    seen = np.zeros(end, bool)
    seen[csr.indices] = True
    return int(np.count_nonzero(seen))


def _unless_empty(source: TorchTensor) -> Tensor | None:
    tensor = Tensor(source.detach() if hasattr(source, "detach") else source)
    return tensor if math.prod(tensor.shape) else None
