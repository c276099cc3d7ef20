"""The names of GraphLearn-for-PyTorch's native module."""

from ._queue import QueueTimeoutError, SampleQueue

__all__ = ["QueueTimeoutError", "SampleQueue"]
