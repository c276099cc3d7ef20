"""The names that stand for the constants of tenon.h. A test holds them to the header."""

from __future__ import annotations

from .._arguments import wrong_type
from .._errors import InvalidArgumentError


class Names:
    """The constants that share a prefix, which are numbered from 0."""

    def __init__(self, prefix: str, names: str) -> None:
        self.prefix = prefix
        self.names = tuple(names.split())
        self._codes = {name: code for code, name in enumerate(self.names)}

    def code(self, name: object, what: str) -> int:
        """The number for a name, in either case and with hyphens or underscores."""
        if not isinstance(name, str):
            raise wrong_type(name, what, f"one of {list(self.names)}")
        code = self._codes.get(name.lower().replace("-", "_"))
        if code is None:
            raise InvalidArgumentError(f"{what} is {name!r}; expected one of {list(self.names)}")
        return code

    def canonical(self, name: object, what: str) -> str:
        return self.names[self.code(name, what)]


OPERATORS = Names("TENON_CONV_OPERATOR_", "fprop dgrad wgrad")
OPERANDS = Names("TENON_CONV_OPERAND_", "a b c")
MODES = Names("TENON_CONV_MODE_", "cross_correlation convolution")
ALGORITHMS = Names(
    "TENON_CONV_ALGORITHM_",
    "auto analytic optimized fixed_channels few_channels depthwise winograd",
)
STRIDE_SUPPORTS = Names("TENON_CONV_STRIDE_SUPPORT_", "strided unity")
SPLIT_K_MODES = Names("TENON_CONV_SPLIT_K_", "auto none serial parallel")
LAYOUTS = Names("TENON_CONV_LAYOUT_", "nhwc nchw")
INTERLEAVED_KINDS = Names("TENON_CONV_INTERLEAVED_", "activations filters")
ACTIVATIONS = Names(
    "TENON_ACTIVATION_",
    "identity relu clamp leaky_relu elu sigmoid silu hard_sigmoid hard_swish tanh gelu gelu_tanh",
)
