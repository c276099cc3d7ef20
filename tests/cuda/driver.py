"""Plays another CUDA library in the process, through the driver's own API."""

import contextlib
import ctypes
import functools
from ctypes import byref, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

PTX = Path(__file__).parent / "kernels" / "ptx"
NON_BLOCKING = 1
MAX_DYNAMIC_SHARED_BYTES = 8


class DriverError(Exception):
    pass


@functools.cache
def library():
    cuda = ctypes.CDLL("libcuda.so.1")
    cuda.cuInit(0)
    return cuda


def call(name, *arguments):
    status = getattr(library(), name)(*arguments)
    if status != 0:
        raise DriverError(f"{name} gave {status}")


def result(name, *arguments):
    """Calls a function whose first parameter receives a handle or an address."""
    out = c_void_p()
    call(name, byref(out), *arguments)
    return out


@contextlib.contextmanager
def on(device=0):
    call("cuCtxPushCurrent_v2", result("cuDevicePrimaryCtxRetain", device))
    try:
        yield
    finally:
        result("cuCtxPopCurrent_v2")


class Stream:
    """It takes no turns with the default stream, so only events can order it."""

    def __init__(self, device=0):
        self.device = device
        with on(device):
            self.handle = result("cuStreamCreate", NON_BLOCKING)
        self.cuda_stream = self.handle.value

    def call(self, name, *arguments):
        with on(self.device):
            call(name, *arguments, self.handle)

    def fill(self, address, byte, size):
        self.call("cuMemsetD8Async", c_void_p(address), byte, c_size_t(size))

    def copy(self, target, source, size):
        self.call("cuMemcpyAsync", c_void_p(target), c_void_p(source), c_size_t(size))

    def read(self, address, size):
        values = np.empty(size, np.uint8)
        self.copy(values.ctypes.data, address, size)
        self.call("cuStreamSynchronize")
        return values


class Memory:
    """It is freed as soon as it is dropped."""

    def __init__(self, size, device=0):
        self.device, self.address = device, None
        with on(device):
            self.address = result("cuMemAlloc_v2", c_size_t(size)).value

    def __del__(self):
        with on(self.device), contextlib.suppress(DriverError):
            call("cuMemFree_v2", c_void_p(self.address))


def pinned_array(size):
    with on():
        address = result("cuMemHostAlloc", c_size_t(size), 0)
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8)), [size])


@functools.cache
def kernel(source, name):
    with on():
        module = result("cuModuleLoadDataEx", (PTX / f"{source}.ptx").read_bytes(), 0, None, None)
        return result("cuModuleGetFunction", module, name.encode())


def launch(function, source=0, target=0, count=0, *, blocks=(1, 1, 1), threads=64, shared_bytes=0):
    """Runs a kernel that takes a `Probe` on the default stream, and waits for it."""
    probe = (c_int64 * 3)(source, target, count)
    arguments = (c_void_p * 1)(ctypes.addressof(probe))
    with on():
        call(
            "cuLaunchKernel", function, *blocks, threads, 1, 1, shared_bytes, None, arguments, None
        )
        call("cuCtxSynchronize")
