"""The enums, with CUTLASS's numbers. Their names, in lower case, are also those of `tenon.conv`."""

import enum


class _Enum(enum.Enum):
    """As pybind11's: a member converts to an int, but equals only itself and is always true."""

    def __index__(self) -> int:
        return int(self.value)


class Operator(_Enum):
    fprop = 0
    dgrad = 1
    wgrad = 2


class Mode(_Enum):
    cross_correlation = 0
    convolution = 1


class IteratorAlgorithm(_Enum):
    analytic = 0
    optimized = 1
    fixed_channels = 2
    few_channels = 3


class StrideSupport(_Enum):
    strided = 0
    unity = 1


class SplitKMode(_Enum):
    """The first is named by a keyword, and so is reached as `getattr(SplitKMode, "None")`."""

    vars()["None"] = 0
    Serial = 1
    Parallel = 2
