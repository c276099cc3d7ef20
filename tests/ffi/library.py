"""The library under test, declared from its header rather than through the Python package."""

import os

import cffi

import header

DECLARED = header.read()

ffi = cffi.FFI()
ffi.cdef(DECLARED.plain_c)
lib = ffi.dlopen(os.environ["TENON_LIBRARY"])


def constant(name):
    return DECLARED.constants[f"TENON_{name}"]


def name_of(status):
    """A status as "OK" or "INVALID_ARGUMENT"."""
    return ffi.string(lib.tenon_status_name(status)).decode().removeprefix("TENON_")


def last_error():
    return ffi.string(lib.tenon_last_error()).decode()


def call(name, *arguments):
    assert name_of(getattr(lib, f"tenon_{name}")(*arguments)) == "OK", last_error()


def struct(name, **fields):
    value = ffi.new(f"{name} *")
    getattr(lib, f"{name}_init")(value, ffi.sizeof(name))
    for field, content in fields.items():
        setattr(value, field, content)
    return value
