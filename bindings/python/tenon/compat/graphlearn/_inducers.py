"""GLT's inducers, and its merging of partitions' samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

from ..._context import Context
from ..._inducer import HeteroInducer, Inducer, stitch
from ..._samples import EdgeType, Ids
from ._torch import RefusedError, TorchTensor, cpu_context, glt_errors, gpu_context, to_torch

_Key = TypeVar("_Key")


class _Inducer:
    _inducer: Inducer

    @glt_errors()
    def init_node(self, seed: TorchTensor) -> TorchTensor:
        """Forgets every node, and gives the distinct seeds."""
        return to_torch(self._inducer.start(seed))

    @glt_errors()
    def induce_next(
        self, srcs: TorchTensor, nbrs: TorchTensor, nbrs_num: TorchTensor
    ) -> tuple[TorchTensor, ...]:
        """Gives `(nodes, rows, cols)`: the new nodes, and the edges in local ids."""
        return tuple(map(to_torch, self._inducer.induce(srcs, nbrs, nbrs_num)))


class CPUInducer(_Inducer):
    """Numbers a batch's nodes. Its table grows as needed, so `num_nodes` may be anything."""

    def __init__(self, num_nodes: int, /) -> None:
        self._inducer = Inducer(context=cpu_context())


class CUDAInducer(_Inducer):
    """A `CPUInducer` on the current GPU."""

    def __init__(self, num_nodes: int, /) -> None:
        self._inducer = Inducer(context=gpu_context())


class _HeteroInducer:
    _inducer: HeteroInducer

    @glt_errors()
    def init_node(self, seed: Mapping[str, TorchTensor]) -> dict[str, TorchTensor]:
        """Forgets every node, and gives the distinct seeds of each type."""
        return _tensors(self._inducer.start(seed))

    @glt_errors()
    def induce_next(
        self, hetero_nbrs: Mapping[EdgeType, Sequence[TorchTensor]]
    ) -> tuple[dict[str, TorchTensor], dict[EdgeType, TorchTensor], dict[EdgeType, TorchTensor]]:
        """Takes `(srcs, nbrs, nbrs_num)` by edge type, and gives `(nodes, rows, cols)` by type."""
        nodes, rows, cols = self._inducer.induce(hetero_nbrs)
        return _tensors(nodes), _tensors(rows), _tensors(cols)


class CPUHeteroInducer(_HeteroInducer):
    """A `CPUInducer` for each type of node, whether or not `num_nodes` lists it."""

    def __init__(self, num_nodes: Mapping[str, int], /) -> None:
        self._inducer = HeteroInducer(context=cpu_context())


class CUDAHeteroInducer(_HeteroInducer):
    """A `CPUHeteroInducer` on the current GPU."""

    def __init__(self, num_nodes: Mapping[str, int], /) -> None:
        self._inducer = HeteroInducer(context=gpu_context())


def cpu_stitch_sample_results(
    ids: TorchTensor,
    idx_list: Sequence[TorchTensor],
    nbrs_list: Sequence[TorchTensor],
    nbrs_num_list: Sequence[TorchTensor],
    eids_list: Sequence[TorchTensor],
    /,
) -> tuple[TorchTensor, ...]:
    """Gives `(nbrs, nbrs_num, eids)` in the order of `ids`, with None if `eids_list` is empty."""
    return _stitch(cpu_context(), len(ids), [idx_list, nbrs_list, nbrs_num_list, eids_list])


def cuda_stitch_sample_results(
    ids: TorchTensor,
    idx_list: Sequence[TorchTensor],
    nbrs_list: Sequence[TorchTensor],
    nbrs_num_list: Sequence[TorchTensor],
    eids_list: Sequence[TorchTensor],
    /,
) -> tuple[TorchTensor, ...]:
    """The same on the GPU of `ids`, or else on the current one."""
    context = gpu_context(ids.device.index if getattr(ids, "is_cuda", False) else None)
    return _stitch(context, len(ids), [idx_list, nbrs_list, nbrs_num_list, eids_list])


@glt_errors()
def _stitch(
    context: Context, count: int, lists: list[Sequence[TorchTensor]]
) -> tuple[TorchTensor, ...]:
    lists = lists if len(lists[-1]) else lists[:-1]
    lengths = [len(tensors) for tensors in lists]
    if len(set(lengths)) > 1:
        raise RefusedError(
            f"the lists have lengths {lengths}; expected a tensor for each partition"
        )
    return tuple(map(to_torch, stitch(count, list(zip(*lists)), context=context)))


def _tensors(arrays: Mapping[_Key, Ids]) -> dict[_Key, TorchTensor]:
    return {key: to_torch(array) for key, array in arrays.items()}
