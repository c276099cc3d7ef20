"""The part of `torch_sparse` that GLT calls, which turns a list of edges into a CSR."""

from __future__ import annotations

from ..._csr import Csr
from .._frameworks import import_torch
from ._torch import TorchTensor, glt_errors


class SparseStorage:
    """The entries, in order of row and then of column."""

    def __init__(self, rowptr: TorchTensor, col: TorchTensor, value: TorchTensor) -> None:
        self._rowptr, self._col, self._value = rowptr, col, value

    def rowptr(self) -> TorchTensor:
        return self._rowptr

    def col(self) -> TorchTensor:
        return self._col

    def value(self) -> TorchTensor:
        return self._value


class SparseTensor:
    """Equal entries keep their order, so the ids and the weights that GLT sorts apart agree."""

    @glt_errors()
    def __init__(
        self,
        *,
        row: TorchTensor,
        col: TorchTensor,
        value: TorchTensor,
        sparse_sizes: tuple[int, int],
    ) -> None:
        torch, (rows, columns) = import_torch(), sparse_sizes
        csr = Csr.from_edges(
            row.cpu(),
            col.cpu(),
            row_count=rows,
            column_count=columns,
            number_edges=value is not None,
        )

        def own(array: object) -> TorchTensor:
            # A copy, since the graph's arrays are read-only.
            return torch.tensor(array, dtype=torch.int64, device=row.device)

        in_order = None if value is None else value[own(csr.edge_ids)]
        self.storage = SparseStorage(own(csr.indptr), own(csr.indices), in_order)
