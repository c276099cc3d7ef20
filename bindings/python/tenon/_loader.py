"""Samples and gathers the next batches in the background."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from ctypes import c_size_t
from typing import Any, Generic, TypeVar

from . import _arguments, _library, _tensor_map, _types
from ._errors import InvalidArgumentError
from ._features import FeatureTable
from ._sampler import Sampler, type_name
from ._samples import EdgeType
from ._tensor import TensorLike, optional_tensor_handle, tensor_handle

_Batch = TypeVar("_Batch")


class Loader(Generic[_Batch]):
    """Cuts seeds into batches. Each `for` loop over it is an epoch, made on background threads.

    `node_type` is that of the seeds if the graph has types, and `times` has one for each seed if
    the sampler is temporal. `workers` defaults to the sampler's threads, and each may be `prefetch`
    batches ahead. Neither changes the batches: without `shuffle`, they are those that as many calls
    of the sampler would give. For a GPU each worker has a stream, and the default is at most 4.
    """

    def __init__(
        self,
        sampler: Sampler[Any, Any, _Batch],
        seeds: TensorLike,
        batch_size: int = 1024,
        *,
        node_type: str | None = None,
        times: TensorLike | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
        workers: int | None = None,
        prefetch: int = 2,
    ) -> None:
        if not isinstance(sampler, Sampler):
            raise _arguments.wrong_type(sampler, "sampler", "a neighbour sampler")
        options, c_times = _types.LoaderOptions(), optional_tensor_handle(times, "times")
        options.node_type = None if node_type is None else _arguments.text(node_type, "node_type")
        options.times = None if c_times is None else c_times.value
        options.batch_size = _arguments.integer(batch_size, c_size_t, "batch_size")
        options.prefetch = _arguments.integer(prefetch, c_size_t, "prefetch")
        options.shuffle, options.drop_last = bool(shuffle), bool(drop_last)
        if workers is not None:
            options.workers = _arguments.integer(workers, c_size_t, "workers")
            if options.workers == 0:
                raise InvalidArgumentError("workers is 0; expected 1 or more, or None")
        self._sampler, self._lock = sampler, threading.Lock()
        self._tables: dict[str, FeatureTable] = {}
        self._handle = _types.LoaderHandle()
        self._handle.keeps = sampler, self._tables
        c_seeds = tensor_handle(seeds, "seeds")
        _library.loader_create(sampler._handle, c_seeds, options, self._handle)

    def add_features(
        self,
        name: str,
        table: FeatureTable | TensorLike,
        ids: str = "nodes",
        of: str | EdgeType | None = None,
    ) -> None:
        """Has later epochs put rows of `table` in each batch's `features[name]`.

        `ids` names the batch's array that picks them, such as "nodes", "edge_ids" or
        "seed_positions". If the graph has types, `of` is that array's node type or edge type.
        A plain array is gathered on the sampler's device.
        """
        device = self._sampler.context.device
        features = table if isinstance(table, FeatureTable) else FeatureTable(table, device=device)
        c_name, c_ids = _arguments.text(name, "name"), _arguments.text(ids, "ids")
        prefix = b"" if of is None else _arguments.text(f"{type_name(of)}.", "of")
        with self._lock:
            _library.loader_add_features(self._handle, c_name, features._handle, prefix + c_ids)
            self._tables[name] = features

    def __len__(self) -> int:
        with self._lock:
            return _library.get_count(_library.loader_batch_count, self._handle)

    def __iter__(self) -> Iterator[_Batch]:
        with self._lock:
            return _Epoch(self)


class _Epoch(Iterator[_Batch]):
    """A batch that cannot be made raises in its turn, and the rest still follow."""

    def __init__(self, loader: Loader[_Batch]) -> None:
        self._sampler, self._tables = loader._sampler, dict(loader._tables)
        self._handle, self._lock = _types.EpochHandle(), threading.Lock()
        self._handle.keeps = loader._handle
        _library.epoch_create(loader._handle, self._handle)

    def __next__(self) -> _Batch:
        batch = _types.TensorMapHandle()
        with self._lock:
            _library.epoch_next(self._handle, batch)
        if not batch:
            raise StopIteration
        arrays = _tensor_map.to_dict(batch, _tensor_map.names(batch))
        features = {name: table._rows(arrays.pop(name)) for name, table in self._tables.items()}
        return self._sampler._batch(arrays, features)
