"""The enums, with CUTLASS's numbers. Their names, in lower case, are also those of `tenon.conv`."""

import enum


class _Enum(enum.Enum):
    """As pybind11's: a member converts to an int, but equals only itself and is always true."""

    def __index__(self) -> int:
        return int(self.value)


class Operator(_Enum):
    """What is computed: the output, the activation's gradient or the filters' gradient."""

    fprop = 0
    dgrad = 1
    wgrad = 2


class Mode(_Enum):
    """Whether the filters are applied as they lie, or flipped."""

    cross_correlation = 0
    convolution = 1


class IteratorAlgorithm(_Enum):
    """How a kernel walks the activation and the filters."""

    analytic = 0
    optimized = 1
    fixed_channels = 2
    few_channels = 3


class StrideSupport(_Enum):
    """Whether a kernel takes any stride, or only 1."""

    strided = 0
    unity = 1


class SplitKMode(_Enum):
    """The first is named by a keyword, and so is reached as `getattr(SplitKMode, "None")`."""

    vars()["None"] = 0
    Serial = 1
    Parallel = 2
