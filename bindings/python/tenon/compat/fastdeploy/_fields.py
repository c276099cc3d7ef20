"""The options that are plain fields. Their values are checked when a `Runtime` is made."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ... import _arguments
from ..._errors import InvalidArgumentError
from ._reports import UnknownFieldError, as_assertions, at_least

Shape = tuple[int, ...]


@dataclass
class Fields:
    """Refuses a misspelt name, which would otherwise do nothing."""

    def __setattr__(self, name: str, value: object) -> None:
        if name not in self.__dataclass_fields__:
            known = [name for name in self.__dataclass_fields__ if not name.startswith("_")]
            raise UnknownFieldError(f"{type(self).__name__} has no {name!r}; expected {known}")
        super().__setattr__(name, value)


def changed(options: Fields) -> list[str]:
    """The names of the fields that are not at their defaults."""
    default = type(options)()
    names = [found.name for found in dataclasses.fields(options) if found.compare]
    return [name for name in names if getattr(options, name) != getattr(default, name)]


@dataclass
class IpuOption(Fields):
    """How a batch and the network's steps are shared out. They apply after `use_ipu`."""

    ipu_device_num: int = 1
    ipu_micro_batch_size: int = 1
    ipu_enable_pipelining: bool = False
    ipu_batches_per_step: int = 1
    ipu_enable_fp16: bool = False
    ipu_replica_num: int = 1
    ipu_available_memory_proportion: float = 1.0
    ipu_enable_half_partial: bool = False


@dataclass
class PaddleBackendOption(Fields):
    """The options of Paddle Inference. Here they apply to every back end."""

    enable_log_info: bool = False
    enable_mkldnn: bool = True
    mkldnn_cache_size: int = -1
    enable_memory_optimize: bool = True
    gpu_mem_init_size: int = 100
    enable_trt: bool = False
    enable_fixed_size_opt: bool = False
    collect_trt_shape: bool = False
    ipu_option: IpuOption = field(default_factory=IpuOption)
    _disabled_ops: tuple[str, ...] = ()
    _deleted_passes: tuple[str, ...] = ()

    @as_assertions()
    def disable_trt_ops(self, ops: Sequence[str]) -> None:
        """Adds operator types, by Paddle's names or ONNX's, that stay out of the GPU's engine."""
        names = [_arguments.text(op, "an operator").decode() for op in _arguments.items(ops, "ops")]
        self._disabled_ops += tuple(names)

    @as_assertions()
    def delete_pass(self, name: str) -> None:
        """Adds a pass to skip, by Paddle's name or Tenon's."""
        self._deleted_passes += (_arguments.text(name, "the pass").decode(),)

    def set_ipu_config(
        self,
        enable_fp16: bool,
        replica_num: int,
        available_memory_proportion: float,
        enable_half_partial: bool,
    ) -> None:
        """Sets those fields of `ipu_option`."""
        self.ipu_option.ipu_enable_fp16 = enable_fp16
        self.ipu_option.ipu_replica_num = replica_num
        self.ipu_option.ipu_available_memory_proportion = available_memory_proportion
        self.ipu_option.ipu_enable_half_partial = enable_half_partial


@dataclass
class TrtBackendOption(Fields):
    """The inputs' ranges of shapes, which apply on any device, and settings for a GPU."""

    enable_fp16: bool = False
    max_batch_size: int = 32
    max_workspace_size: int = 1 << 30
    serialize_file: str = ""
    # Each input's least, usual and greatest shapes, and its values at them.
    _shapes: dict[str, list[Shape]] = field(default_factory=dict, compare=False)
    _data: dict[str, list[Any]] = field(default_factory=dict, compare=False)

    @as_assertions()
    def set_shape(
        self,
        name: str,
        min: Sequence[int],
        opt: Sequence[int] | None = None,
        max: Sequence[int] | None = None,
    ) -> None:
        """Gives an input's least, usual and greatest shapes. One that is empty means the least."""
        shapes = [
            tuple(at_least(0, size, f"a size of {name!r}") for size in shape)
            for shape in _triple(min, opt, max, "a shape")
        ]
        is_regular = len({len(shape) for shape in shapes}) == 1
        if not is_regular or any(list(sizes) != sorted(sizes) for sizes in zip(*shapes)):
            raise InvalidArgumentError(f"{name!r} has shapes {shapes}; expected min <= opt <= max")
        self._shapes[name] = shapes

    @as_assertions()
    def set_input_data(
        self,
        name: str,
        min: Sequence[float],
        opt: Sequence[float] | None = None,
        max: Sequence[float] | None = None,
    ) -> None:
        """Gives an input's values at those shapes, for the runs that try them, in place of ones."""
        self._data[name] = _triple(min, opt, max, "the data")


def _triple(least: object, usual: object, most: object, what: str) -> list[list[Any]]:
    first = _arguments.items(least, what)
    others = [[] if other is None else _arguments.items(other, what) for other in (usual, most)]
    return [first, *(other or first for other in others)]
