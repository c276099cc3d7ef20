"""Pairs of nodes that are not edges."""

from __future__ import annotations

from ctypes import c_size_t, c_uint64

from . import _arguments, _library, _tensor_map, _types
from ._context import Context, context_handle
from ._csr import Csr, csr_handle
from ._sampler import choose_context
from ._samples import Ids
from ._tensor import TensorLike, tensor_handle


class NegativeSampler:
    """Draws pairs of a row and a column that are not edges. Each call advances the generator.

    A result is `(rows, cols)` in the graph's own ids, and may hold a pair twice. Each pair gets
    `trials` uniform draws to find one that is not an edge. One that finds none is left out, or with
    `padding` is drawn once more and not checked.
    """

    def __init__(
        self,
        graph: Csr,
        seed: int = 0,
        threads: int | None = None,
        *,
        context: Context | None = None,
    ) -> None:
        self._handle = _types.NegativeSamplerHandle()
        self._handle.keeps = csr = csr_handle(graph)
        c_context = context_handle(choose_context(threads, context, graph))
        options = _types.NegativeSamplerOptions()
        options.seed = _arguments.integer(seed, c_uint64, "seed")
        _library.negative_sampler_create(c_context, csr, options, self._handle)

    def set_seed(self, seed: int) -> None:
        """Starts the sequence of samples that a new sampler with this seed would give."""
        _library.negative_sampler_set_seed(self._handle, _arguments.integer(seed, c_uint64, "seed"))

    def sample(
        self,
        count: int,
        *,
        trials: int = 5,
        padding: bool = False,
        exclude_self_loops: bool = False,
    ) -> tuple[Ids, Ids]:
        """Draws up to `count` pairs from all rows and columns."""
        pairs = _tensor_map.result(
            _library.negative_sampler_sample,
            self._handle,
            _arguments.integer(count, c_size_t, "count"),
            _options(trials, padding, exclude_self_loops),
        )
        return pairs["rows"], pairs["cols"]

    def sample_for(
        self,
        sources: TensorLike,
        per_source: int = 1,
        *,
        trials: int = 5,
        padding: bool = False,
        exclude_self_loops: bool = False,
    ) -> tuple[Ids, Ids]:
        """Draws up to `per_source` columns for each of `sources`, source after source."""
        pairs = _tensor_map.result(
            _library.negative_sampler_sample_for,
            self._handle,
            tensor_handle(sources, "sources"),
            _arguments.integer(per_source, c_size_t, "per_source"),
            _options(trials, padding, exclude_self_loops),
        )
        return pairs["rows"], pairs["cols"]


def _options(trials: int, padding: bool, exclude_self_loops: bool) -> _types.NegativePairOptions:
    options = _types.NegativePairOptions()
    options.trials = _arguments.integer(trials, c_size_t, "trials")
    options.padding, options.exclude_self_loops = bool(padding), bool(exclude_self_loops)
    return options
