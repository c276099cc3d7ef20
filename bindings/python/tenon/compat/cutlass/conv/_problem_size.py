"""Conv2dProblemSize. As in CUTLASS, nothing about it is checked until it is run."""

from __future__ import annotations

import copy
from typing import Any, NoReturn

from ...._errors import InvalidTypeError
from .._checks import InvalidProblemError, instance, integer
from .._coords import MatrixCoord, Tensor4DCoord
from ._enums import Mode

# In the order of the first constructor.
_FIELDS = (
    *("N", "H", "W", "C", "K", "R", "S", "P", "Q"),
    *("pad_h", "pad_w", "stride_h", "stride_w", "dilation_h", "dilation_w"),
    *("mode", "split_k_slices", "groups"),
)


class Conv2dProblemSize:
    """The sizes of a convolution. Setting a field never changes another. It takes either of:

    (N, H, W, C, K, R, S, P, Q, pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w, mode,
    split_k_slices, groups)

    (input, filter, padding, stride, dilation, mode, split_k_slices, groups), which are three
    `Tensor4DCoord` and two `MatrixCoord`. P is then (H + 2 pad_h - R dilation_h) / stride_h + 1,
    which with dilation can be less than PyTorch's, and Q is alike. pad_h and pad_w are elements 0
    and 2 of `padding`.
    """

    __slots__ = _FIELDS

    N: int
    H: int
    W: int
    C: int
    P: int
    Q: int
    K: int
    R: int
    S: int
    pad_h: int
    pad_w: int
    stride_h: int
    stride_w: int
    dilation_h: int
    dilation_w: int
    mode: Mode
    split_k_slices: int
    groups: int

    def __init__(self, *arguments: Any, **keywords: NoReturn) -> None:
        if keywords or len(arguments) not in (8, len(_FIELDS)):
            raise InvalidTypeError(
                f"Conv2dProblemSize got {len(arguments)} arguments and the keywords "
                f"{list(keywords)}; expected 8 or {len(_FIELDS)} arguments, by position"
            )
        if len(arguments) == 8:
            arguments = (*_sizes_of_coordinates(*arguments[:5]), *arguments[5:])
        for name, value in zip(_FIELDS, arguments):
            setattr(self, name, value)

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIELDS:
            value = instance(value, Mode, name) if name == "mode" else integer(value, name)
        super().__setattr__(name, value)

    def reset_split_k_slices(self, split_k_slices: int) -> Conv2dProblemSize:
        """A copy with another number of slices."""
        changed = copy.copy(self)
        changed.split_k_slices = split_k_slices
        return changed

    def activation_extent(self) -> Tensor4DCoord:
        """N, H, W and C."""
        return Tensor4DCoord(self.N, self.H, self.W, self.C)

    def filter_extent(self) -> Tensor4DCoord:
        """K, R, S and the channels of one group."""
        return Tensor4DCoord(self.K, self.R, self.S, _divide(self.C, self.groups, "groups"))

    def output_extent(self) -> Tensor4DCoord:
        """N, P, Q and K."""
        return Tensor4DCoord(self.N, self.P, self.Q, self.K)

    def activation_size(self) -> int:
        """How many elements the activation has."""
        return self.activation_extent().size()

    def filter_size(self) -> int:
        """How many elements the filters have."""
        return self.filter_extent().size()

    def output_size(self) -> int:
        """How many elements the output has."""
        return self.output_extent().size()

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)}" for name in _FIELDS)
        return f"<Conv2dProblemSize {fields}>"


def _sizes_of_coordinates(
    image: object, weights: object, padding: object, stride: object, dilation: object
) -> tuple[int, ...]:
    n, h, w, c = instance(image, Tensor4DCoord, "input")
    k, r, s, _ = instance(weights, Tensor4DCoord, "filter")
    pad_h, _, pad_w, _ = instance(padding, Tensor4DCoord, "padding")
    stride_h, stride_w = instance(stride, MatrixCoord, "stride")
    dilation_h, dilation_w = instance(dilation, MatrixCoord, "dilation")
    p = _divide(h + 2 * pad_h - r * dilation_h, stride_h, "stride_h") + 1
    q = _divide(w + 2 * pad_w - s * dilation_w, stride_w, "stride_w") + 1
    return n, h, w, c, k, r, s, p, q, pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w


def _divide(dividend: int, divisor: int, what: str) -> int:
    """Rounds towards zero, as C does."""
    if divisor == 0:
        raise InvalidProblemError(f"{what} is 0; expected at least 1")
    quotient = abs(dividend) // abs(divisor)
    return quotient if (dividend < 0) == (divisor < 0) else -quotient
