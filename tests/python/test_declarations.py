"""Holds the package's ctypes declarations to tenon.h."""

import ctypes
import re
from pathlib import Path

import pytest

from tenon import _library, _types

HEADER = re.sub(r"//.*", "", (Path(__file__).parents[2] / "include/tenon.h").read_text())
FUNCTIONS = {
    name: (result, parameters)
    for result, name, parameters in re.findall(
        r"^(?!typedef)([\w ]+[ *])(tenon_\w+)\(([^)]*)\);", HEADER, re.M
    )
}
STRUCTS = {name: body for body, name in re.findall(r"typedef struct {([^}]*)} (\w+);", HEADER)}
HANDLES, STRUCT_CLASSES = _types.Handle.__subclasses__(), _types.Struct.__subclasses__()


def c_name(cls):
    return "tenon" + re.sub("([A-Z])", r"_\1", cls.__name__.removesuffix("Handle")).lower()


C_TYPES = {
    "void": None,
    "bool": ctypes.c_bool,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "size_t": ctypes.c_size_t,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "char*": ctypes.c_char_p,
    "void*": ctypes.c_void_p,
    "tenon_log_fn": _types.LogFn,
    "tenon_progress_fn": _types.ProgressFn,
    "tenon_operator_fn": _types.OperatorFn,
    # The package passes these on unread, or leaves them NULL.
    "DLManagedTensor*": ctypes.c_void_p,
    "DLManagedTensorVersioned*": ctypes.c_void_p,
    "tenon_ipc_handle*": ctypes.c_char_p,
    "tenon_call*": ctypes.c_void_p,
    "tenon_release_fn": ctypes.c_void_p,
    "tenon_thread_pool*": ctypes.c_void_p,
    "tenon_allocator*": ctypes.c_void_p,
    **dict.fromkeys(re.findall(r"typedef int32_t (\w+);", HEADER), ctypes.c_int32),
    **{c_name(handle) + "*": handle for handle in HANDLES},
    **{c_name(struct): struct for struct in STRUCT_CLASSES},
}


def ctype(text):
    text = re.sub(r"\b(const|struct)\b|\s", "", text)
    return (
        C_TYPES[text] if text in C_TYPES else ctypes.POINTER(ctype(re.match(r"(.*)\*$", text)[1]))
    )


def variables(text, separator):
    """The name and type of each parameter or field."""
    parts = [part.strip() for part in text.split(separator) if part.strip() not in ("", "void")]
    return [(m[2], ctype(m[1])) for m in (re.fullmatch(r"(.*[ *])(\w+)", part) for part in parts)]


DECLARED = [
    *(value for value in vars(_library).values() if isinstance(value, ctypes._CFuncPtr)),
    *(handle.destroy for handle in HANDLES),
    *(struct.init for struct in STRUCT_CLASSES),
]


@pytest.mark.parametrize("function", DECLARED, ids=lambda function: function.__name__)
def test_a_function_matches(function):
    result, parameters = FUNCTIONS[function.__name__]
    assert function.restype is ctype(result)
    assert list(function.argtypes) == [kind for _, kind in variables(parameters, ",")]
    assert (function.errcheck is not None) == (result.strip() == "tenon_status")


def test_each_function_goes_by_its_own_name():
    for name, value in vars(_library).items():
        if isinstance(value, ctypes._CFuncPtr):
            assert value.__name__ == f"tenon_{name}"


@pytest.mark.parametrize("struct", STRUCT_CLASSES, ids=c_name)
def test_a_struct_matches(struct):
    # Text with NULs inside it is declared as a plain pointer.
    same = {ctypes.POINTER(ctypes.c_char): ctypes.c_char_p}
    fields = [(name, same.get(kind, kind)) for name, kind in struct._fields_]
    assert fields == variables(STRUCTS[c_name(struct)], ";")


def test_the_log_callback_matches():
    parameters = re.search(r"typedef void \(\*tenon_log_fn\)\(([^)]*)\)", HEADER)[1]
    assert list(_types.LogFn._argtypes_) == [kind for _, kind in variables(parameters, ",")]


def test_the_constants_match():
    defined = {name: int(value) for name, value in re.findall(r"#define (\w+) \(?(-?\d+)", HEADER)}
    declared = {name: value for name, value in vars(_types).items() if name.startswith("TENON_")}
    assert declared and declared == {name: defined[name] for name in declared}
