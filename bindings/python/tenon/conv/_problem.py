"""The sizes of a convolution."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import c_int64
from typing import Any, NoReturn, TypedDict, Union

from .. import _arguments, _library, _types
from .._errors import InvalidArgumentError, InvalidTypeError
from ._names import LAYOUTS, MODES, OPERANDS, OPERATORS

Shape = tuple[int, ...]
Pair = Union[int, Sequence[int]]
Padding = Union[int, Sequence[Pair]]


class ProblemOptions(TypedDict, total=False):
    """The keywords of `Problem`."""

    stride: Pair
    padding: Padding
    dilation: Pair
    groups: int
    mode: str
    output_size: Pair | None
    layout: str


class Problem:
    """The sizes of a 2-D convolution, which fprop, dgrad and wgrad share. It cannot be changed.

    `x_shape` is (N, H, W, C) and `w_shape` is (K, R, S, C/groups). With `layout="nchw"`, they and
    every other shape have the channels second. `stride` and `dilation` are a number or a pair.
    So is `padding`, which may also be ((top, bottom), (left, right)) or those four in a row. `mode`
    is "cross_correlation", or "convolution" to flip the filter. `output_size` is (P, Q), by default
    as in PyTorch; if you set it, whatever lies past the image counts as zero.
    """

    x_shape: Shape
    w_shape: Shape
    y_shape: Shape
    stride: Shape
    padding: tuple[Shape, ...]
    dilation: Shape
    groups: int
    mode: str
    output_size: Shape
    layout: str
    _struct: _types.ConvProblem

    def __init__(
        self,
        x_shape: Sequence[int],
        w_shape: Sequence[int],
        *,
        stride: Pair = 1,
        padding: Padding = 0,
        dilation: Pair = 1,
        groups: int = 1,
        mode: str = "cross_correlation",
        output_size: Pair | None = None,
        layout: str = "nhwc",
        **unknown: NoReturn,
    ) -> None:
        refuse_unknown(unknown, list(ProblemOptions.__annotations__))
        fields = vars(self)
        fields.update(
            x_shape=_sizes(x_shape, 4, "the shape of x"),
            w_shape=_sizes(w_shape, 4, "the shape of w"),
            stride=_pair(stride, "stride"),
            padding=_padding(padding),
            dilation=_pair(dilation, "dilation"),
            groups=_arguments.integer(groups, c_int64, "groups"),
            mode=MODES.canonical(mode, "mode"),
            layout=LAYOUTS.canonical(layout, "layout"),
        )
        fields["_struct"] = self._to_struct(output_size)
        fields["output_size"] = self._query(_library.conv_problem_output_size, 2)
        fields["y_shape"] = self.extent("fprop", "c")
        if (expected := self.extent("fprop", "b")) != self.w_shape:
            raise InvalidArgumentError(
                f"w has shape {list(self.w_shape)}; expected {list(expected)}, "
                f"since x has {self._struct.channels} channels and groups is {self.groups}"
            )

    def gemm_size(self, operator: str = "fprop") -> Shape:
        """The M, N and K of the matrix product that is "fprop", "dgrad" or "wgrad"."""
        return self._query(_library.conv_problem_gemm_size, 3, OPERATORS.code(operator, "operator"))

    def extent(self, operator: str, operand: str) -> Shape:
        """The shape of an operator's "a", "b" or "c".

        Those are x, w and y for fprop; dy, w and dx for dgrad; and dy, x and dw for wgrad.
        """
        n, h, w, c = self._query(_library.conv_problem_extent, 4, *_codes(operator, operand))
        return (n, c, h, w) if self.layout == "nchw" else (n, h, w, c)

    def size(self, operator: str, operand: str) -> int:
        """The number of elements in that shape."""
        codes = _codes(operator, operand)
        return _library.get_count(_library.conv_problem_element_count, self._struct, *codes)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"cannot set {name}: a Problem cannot be changed")

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Problem) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        options = (f"{name}={getattr(self, name)!r}" for name in ProblemOptions.__annotations__)
        return f"Problem({self.x_shape}, {self.w_shape}, {', '.join(options)})"

    def _key(self) -> tuple[object, ...]:
        options = (getattr(self, name) for name in ProblemOptions.__annotations__)
        return (self.x_shape, self.w_shape, *options)

    def _to_struct(self, output_size: Pair | None) -> _types.ConvProblem:
        struct = _types.ConvProblem()
        axes = (0, 2, 3, 1) if self.layout == "nchw" else (0, 1, 2, 3)
        x, w = ([shape[axis] for axis in axes] for shape in (self.x_shape, self.w_shape))
        struct.batch, struct.height, struct.width, struct.channels = x
        struct.filters, struct.filter_height, struct.filter_width, _ = w
        (struct.pad_top, struct.pad_bottom), (struct.pad_left, struct.pad_right) = self.padding
        struct.stride_height, struct.stride_width = self.stride
        struct.dilation_height, struct.dilation_width = self.dilation
        struct.groups = self.groups
        struct.mode = MODES.code(self.mode, "mode")
        if output_size is not None:
            sizes = _pair(output_size, "output_size")
            if min(sizes) < 0:  # C would take -1 for no size at all.
                raise InvalidArgumentError(f"output_size is {sizes}; expected no negative size")
            struct.output_height, struct.output_width = sizes
        return struct

    def _query(self, function: _library.Function, count: int, *codes: int) -> Shape:
        sizes = (c_int64 * count)()
        function(self._struct, *codes, sizes)
        return tuple(sizes)


def checked(problem: Problem) -> Problem:
    if not isinstance(problem, Problem):
        raise _arguments.wrong_type(problem, "problem", "a tenon.conv.Problem")
    return problem


def refuse_unknown(given: Any, known: Sequence[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise InvalidTypeError(f"unknown options {unknown}; expected some of {list(known)}")


def _codes(operator: str, operand: str) -> tuple[int, int]:
    return OPERATORS.code(operator, "operator"), OPERANDS.code(operand, "operand")


def _sizes(values: object, count: int, what: str) -> Shape:
    sizes = tuple(_arguments.int64s(values, what))
    if len(sizes) != count:
        raise InvalidArgumentError(f"{what} is {list(sizes)}; expected {count} numbers")
    return sizes


def _is_scalar(value: object) -> bool:
    return not hasattr(value, "__iter__") or getattr(value, "ndim", None) == 0


def _pair(value: object, what: str) -> Shape:
    if _is_scalar(value):
        return (_arguments.integer(value, c_int64, what),) * 2
    return _sizes(value, 2, what)


def _padding(padding: object) -> tuple[Shape, ...]:
    axes = [padding] * 2 if _is_scalar(padding) else _arguments.items(padding, "padding")
    if len(axes) == 4:
        axes = [axes[:2], axes[2:]]
    if len(axes) != 2:
        raise InvalidArgumentError(
            f"padding is {padding!r}; expected a number, a pair, or top, bottom, left and right"
        )
    return tuple(_pair(axis, "padding") for axis in axes)
