"""Optimisers, which turn a scheduler's gradients into changes to its weights."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from ctypes import c_double
from typing import Any

from . import _arguments, _library, _tensor_map, _types
from ._scheduler import Scheduler
from ._tensor import TensorLike


class Optimizer:
    """What `Sgd` and `Adam` share. Their arithmetic is PyTorch's.

    A call that fails changes neither the state nor any weight. Threads take turns at it.
    """

    def __init__(self, create: _library.Function, options: _types.Struct) -> None:
        self._handle, self._lock = _types.OptimizerHandle(), threading.Lock()
        create(options, self._handle)

    @property
    def learning_rate(self) -> float:
        """That of the next step. It may be set at any time."""
        rate = c_double()
        with self._lock:
            _library.optimizer_learning_rate(self._handle, rate)
        return rate.value

    @learning_rate.setter
    def learning_rate(self, value: float) -> None:
        rate = _arguments.double(value, "learning_rate")
        with self._lock:
            _library.optimizer_set_learning_rate(self._handle, rate)

    def step(self, scheduler: Scheduler, gradients: Mapping[str, TensorLike]) -> None:
        """Updates each weight that `gradients` names, and leaves the others alone."""
        given = _tensor_map.from_dict(gradients, "gradients")
        with _checked(scheduler)._lock, self._lock:
            _library.optimizer_step(self._handle, scheduler._handle, given)

    def state(self) -> dict[str, Any]:
        """A read-only snapshot of what it remembers of each weight, but not of its options."""
        with self._lock:
            return _tensor_map.result(_library.optimizer_state, self._handle)

    def load_state(self, scheduler: Scheduler, state: Mapping[str, TensorLike]) -> None:
        """Replaces all of its state by a copy of one that suits the scheduler's weights."""
        given = _tensor_map.from_dict(state, "state")
        with _checked(scheduler)._lock, self._lock:
            _library.optimizer_load_state(self._handle, scheduler._handle, given)


class Sgd(Optimizer):
    """Stochastic gradient descent. `weight_decay` of each weight is added to its gradient."""

    def __init__(
        self,
        learning_rate: float = 1e-3,
        *,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        options = _types.SgdOptions()
        _set(options, learning_rate=learning_rate, momentum=momentum, weight_decay=weight_decay)
        options.nesterov = bool(nesterov)
        super().__init__(_library.optimizer_create_sgd, options)


class Adam(Optimizer):
    """Adam. With `decoupled_decay`, `weight_decay` shrinks the weights themselves, as in AdamW."""

    def __init__(
        self,
        learning_rate: float = 1e-3,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        decoupled_decay: bool = False,
    ) -> None:
        options = _types.AdamOptions()
        _set(options, learning_rate=learning_rate, weight_decay=weight_decay)
        _set(options, beta1=beta1, beta2=beta2, epsilon=epsilon)
        options.decoupled_decay = bool(decoupled_decay)
        super().__init__(_library.optimizer_create_adam, options)


def _set(options: _types.Struct, **numbers: float) -> None:
    for name, value in numbers.items():
        setattr(options, name, _arguments.double(value, name))


def _checked(scheduler: object) -> Scheduler:
    if not isinstance(scheduler, Scheduler):
        raise _arguments.wrong_type(scheduler, "scheduler", "a Scheduler")
    return scheduler
