"""The one name of `cutlass.gemm` that convolutions need."""

from ._coords import GemmCoord

__all__ = ["GemmCoord"]
