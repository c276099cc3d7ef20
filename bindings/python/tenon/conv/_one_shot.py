"""Calls that plan, pack and run at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _library, _types
from .._context import Context, context_on
from .._tensor import Tensor, TensorLike
from . import _run
from ._options import KernelOptions
from ._plan import Plan
from ._problem import Problem, ProblemOptions, refuse_unknown
from ._views import borrow, borrow_in_place

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Options(ProblemOptions, KernelOptions, _run.Epilogue, total=False):
    """The keywords of `fprop`, `dgrad` and `wgrad`."""

    out: TensorLike | None


def fprop(x: TensorLike, w: TensorLike, **options: Unpack[Options]) -> Any:
    """Convolves images x (N, H, W, C) with filters w (K, R, S, C/groups), giving (N, P, Q, K).

    The keywords are those of `Problem` (stride, padding, dilation, groups, mode, output_size,
    layout), of `Plan` (algorithm, split_k, threads, output_dtype and others) and of `Plan.run`
    (bias, activation, alpha, beta, c, scales, out). The dtype is that of the first argument, and
    by default so is the device.
    """
    x_view, w_view = borrow(x, "x"), borrow(w, "w")
    return _call(("fprop", x_view._shape, w_view._shape), x, x_view, w_view, options)


def dgrad(dy: TensorLike, w: TensorLike, x_shape: Sequence[int], **options: Unpack[Options]) -> Any:
    """The gradient of x, from that of the output. The keywords are those of `fprop`."""
    dy_view, w_view = borrow(dy, "dy"), borrow(w, "w")
    return _call(("dgrad", x_shape, w_view._shape), dy, dy_view, w_view, options)


def wgrad(dy: TensorLike, x: TensorLike, w_shape: Sequence[int], **options: Unpack[Options]) -> Any:
    """The gradient of w, from that of the output. The keywords are those of `fprop`."""
    dy_view, x_view = borrow(dy, "dy"), borrow(x, "x")
    return _call(("wgrad", x_view._shape, w_shape), dy, dy_view, x_view, options)


_Task = tuple[str, Sequence[int], Sequence[int]]
"""The operator, and the shapes of x and w."""


class _Translation(NamedTuple):
    """A call's keywords as C takes them. Checking them takes longer than a small layer does."""

    context: _types.ContextHandle | None
    """None if the call brings its own, whose threads must not be kept for good."""
    problem: _types.ConvProblem
    options: _types.ConvOptions
    result: _run.Result


_EPILOGUE = frozenset(_run.Epilogue.__annotations__)
_MOST_TRANSLATIONS = 1024
_translations: dict[object, _Translation] = {}


def _call(task: _Task, source: object, a: Tensor, b: Tensor, options: Any) -> Any:
    arguments = _run.arguments_for(a)
    arguments.b = b._handle
    out, context = options.pop("out", None), options.pop("context", None)
    d = like_d = None if out is None else borrow_in_place(out, "out")
    if not _EPILOGUE.isdisjoint(options):
        epilogue = {name: options.pop(name) for name in _EPILOGUE.intersection(options)}
        _run.set_epilogue(arguments, epilogue)
        if d is None and epilogue.get("c") is not None:
            like_d = borrow(epilogue["c"], "c")
    if like_d is not None and options.get("output_dtype") is None:
        options["output_dtype"] = like_d.dtype
    is_on_gpu = a._info.device_type != _types.TENON_DEVICE_CPU
    if is_on_gpu and context is None and options.get("device") is None:
        options["device"] = a.device

    common_context, problem, c_options, result = _translation(task, a, context, options)
    c_context = common_context if context is None else context_on(options.get("device"), context)
    plan = _types.ConvPlanHandle()
    _library.conv_plan_create(c_context, problem, c_options, plan)
    if d is None:
        if is_on_gpu:
            return _run.run(plan, arguments)
        out, d = _run.new_result(result, source)
    _library.conv_plan_run_into(plan, arguments, None, 0, d._handle)
    return out


def _translation(task: _Task, a: Tensor, context: Context | None, options: Any) -> _Translation:
    key = (*task, a._info.dtype, context is None, *options, *options.values())
    try:
        return _translations[key]
    except KeyError:
        pass
    except TypeError:  # A list has no hash. Plain ones are common, and far quicker than `_frozen`.
        try:
            return _translations[tuple([tuple(v) if type(v) is list else v for v in key])]
        except (KeyError, TypeError):
            pass
    try:
        frozen = _frozen(key)
    except TypeError:
        return _translate(task, a, context, options)
    translation = _translations.get(frozen)
    if translation is None:
        if len(_translations) >= _MOST_TRANSLATIONS:
            _translations.clear()
        translation = _translations[frozen] = _translate(task, a, context, options)
    return translation


def _frozen(value: object) -> object:
    """The value with tuples for its lists. It raises if any other part of it could change."""
    if value is None or isinstance(value, (int, str, np.integer, np.dtype, type)):
        return value
    if isinstance(value, (tuple, list)):
        return tuple(map(_frozen, value))
    raise TypeError


def _translate(task: _Task, a: Tensor, context: Context | None, options: Any) -> _Translation:
    refuse_unknown(options, list(Options.__annotations__))
    operator, x_shape, w_shape = task
    of_problem = {k: v for k, v in options.items() if k in ProblemOptions.__annotations__}
    of_plan = {k: v for k, v in options.items() if k not in of_problem}
    problem = Problem(x_shape, w_shape, **of_problem)
    plan = Plan(problem, operator, dtype=a.dtype, changing_weights=True, context=context, **of_plan)
    common_context = plan.context._handle if context is None else None
    return _Translation(common_context, problem._struct, plan._options, plan._result)
