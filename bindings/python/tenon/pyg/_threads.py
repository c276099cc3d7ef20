"""The threads that sample and gather."""

import functools

import torch

from .._context import Context


def torch_sized_context() -> Context:
    """It has as many threads as torch, which gives each of a loader's workers just one."""
    return _context_of(torch.get_num_threads())


@functools.cache
def _context_of(threads: int) -> Context:
    return Context(threads)
