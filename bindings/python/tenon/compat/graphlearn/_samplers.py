"""GLT's neighbour and negative samplers, and the seed that they share."""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Iterator
from ctypes import c_int64, c_uint32

import numpy as np

from ... import _arguments
from ..._csr import Csr
from ..._errors import InvalidArgumentError, InvalidTypeError
from ..._negative import NegativeSampler
from ..._sampler import NeighborSampler
from ..._tensor import Tensor
from ._graph import Graph, column_end, csr_of, placed_csr_of
from ._torch import TorchTensor, context_for, glt_errors, to_torch


class RandomSeedManager:
    """The process's seed. Setting it acts at once, and replays every sampler's calls."""

    def __init__(self) -> None:
        self._seed: int | None = None
        self._call_seeds: Iterator[int] | None = None

    @staticmethod
    def getInstance() -> RandomSeedManager:
        """The process's one manager."""
        return _MANAGER

    def setSeed(self, seed: int) -> None:
        """Sets the seed that the samplers draw from, an unsigned 32-bit integer."""
        try:
            self._seed = _arguments.integer(seed, c_uint32, "seed")
        except InvalidArgumentError as error:
            raise InvalidTypeError(*error.args) from None
        self._call_seeds = itertools.count(self._seed << 32)

    def getSeed(self) -> int:
        """The seed, or fresh entropy until one is set."""
        return secrets.randbits(32) if self._seed is None else self._seed

    def _seed_for_call(self) -> int:
        """No two calls get the same one, on whatever thread or sampler."""
        return secrets.randbits(64) if self._call_seeds is None else next(self._call_seeds) % 2**64


_MANAGER = RandomSeedManager()


class _Sampler:
    @glt_errors()
    def __init__(self, csr: Csr, *, replace: bool, weighted: bool = False) -> None:
        self._csr = csr
        law = {"weighted": weighted, "replace": replace, "keep_short_rows": True}
        self._plain, self._with_ids = (
            NeighborSampler(csr, [], 0, None, edge_ids=edge_ids, context=context_for(csr), **law)
            for edge_ids in (False, True)
        )

    def sample(self, ids: TorchTensor, req_num: int) -> tuple[TorchTensor, ...]:
        """Gives `(nbrs, nbrs_num)`. A negative `req_num` takes every neighbour."""
        return _draw(self._plain, ids, req_num)[:2]

    def sample_with_edge(self, ids: TorchTensor, req_num: int) -> tuple[TorchTensor, ...]:
        """Gives `(nbrs, nbrs_num, eids)`. Where the graph has no edge ids, they are positions."""
        return _draw(self._with_ids, ids, req_num)

    @glt_errors()
    def cal_nbr_prob(
        self,
        k: int,
        last_prob: TorchTensor,
        nbr_last_prob: TorchTensor,
        nbr_graph_: Graph,
        cur_prob: TorchTensor,
    ) -> None:
        """Fills `cur_prob` with each row's chance after one more hop, or 0 if it has no edges."""
        rows, fanout = self._csr.row_count, max(_arguments.integer(k, c_int64, "k"), -1)
        shortest = min(len(last_prob), len(cur_prob))
        if shortest < rows:
            raise InvalidArgumentError(f"there are {shortest} probabilities; expected {rows}")
        has_edges = to_torch(np.diff(self._csr.indptr) > 0).to(last_prob.device)
        own = last_prob[:rows] * has_edges
        sources = csr_of(nbr_graph_) if self._csr.device == "cpu:0" else placed_csr_of(nbr_graph_)
        spread = self._csr.spread_probabilities(own, sources, nbr_last_prob, fanout)
        Tensor(cur_prob[:rows]).copy_from(spread)


class CPURandomSampler(_Sampler):
    """Takes a row whole if it has at most `req_num` edges, and else draws with replacement."""

    def __init__(self, graph: Graph, /) -> None:
        super().__init__(csr_of(graph), replace=True)


class CPUWeightedSampler(_Sampler):
    """A `CPURandomSampler` whose draws are in proportion to the edges' weights."""

    def __init__(self, graph: Graph, /) -> None:
        csr = csr_of(graph)
        # A graph with no edges has no weights either, and needs none.
        super().__init__(csr, replace=True, weighted=csr.edge_count > 0)


class CUDARandomSampler(_Sampler):
    """Takes a row whole if it has at most `req_num` edges, and else draws without replacement."""

    def __init__(self, graph: Graph, /) -> None:
        super().__init__(placed_csr_of(graph), replace=False)


class _NegativeSampler:
    @glt_errors()
    def __init__(self, csr: Csr) -> None:
        bounded = Csr(csr.indptr, csr.indices, column_count=column_end(csr))
        placed = bounded.to(csr.device, zero_copy=csr.zero_copy)
        self._sampler = NegativeSampler(placed, context=context_for(csr))

    @glt_errors()
    def sample(
        self, req_num: int, trials_num: int, padding: bool
    ) -> tuple[TorchTensor, TorchTensor]:
        """Gives `(rows, cols)`, which have fewer than `req_num` pairs only without `padding`."""
        trials = max(_arguments.integer(trials_num, c_int64, "trials_num"), 0)
        # With no trial and no padding, every slot fails.
        count = req_num if trials or padding else 0
        self._sampler.set_seed(_MANAGER._seed_for_call())
        rows, cols = self._sampler.sample(count, trials=trials, padding=padding or not trials)
        return to_torch(rows), to_torch(cols)


class CPURandomNegativeSampler(_NegativeSampler):
    """Draws pairs that are not edges, from all rows and all columns up to the largest."""

    def __init__(self, graph: Graph, /) -> None:
        super().__init__(csr_of(graph))


class CUDARandomNegativeSampler(_NegativeSampler):
    """A `CPURandomNegativeSampler` on the graph's GPU."""

    def __init__(self, graph: Graph, /) -> None:
        super().__init__(placed_csr_of(graph))


@glt_errors()
def _draw(sampler: NeighborSampler, ids: TorchTensor, req_num: int) -> tuple[TorchTensor, ...]:
    fanout = max(_arguments.integer(req_num, c_int64, "req_num"), -1)
    sampler.set_seed(_MANAGER._seed_for_call())
    return tuple(map(to_torch, sampler.draw(ids, fanout)))
