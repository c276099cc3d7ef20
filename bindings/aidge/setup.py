"""Compiles the backend against the headers and the library in aidge-core's wheel."""

from importlib.metadata import distribution
from pathlib import Path

import pybind11
from setuptools import Extension, setup

AIDGE = Path(str(distribution("aidge-core").locate_file("")))
TENON_INCLUDE = Path(__file__).resolve().parents[2] / "include"
SYSTEM_INCLUDES = [AIDGE / "include", AIDGE / "include" / "_aidge_core", pybind11.get_include()]

native = Extension(
    "aidge_backend_tenon._native",
    sources=["src/module.cpp"],
    include_dirs=[str(TENON_INCLUDE)],
    # These change the layout of Aidge's classes, so they must be as they were for its wheel.
    define_macros=[("PYBIND", None), ("AIDGE_ENABLE_EXCEPTIONS", None)],
    # The time goes to Tenon's kernels, so more optimisation would only slow the build.
    extra_compile_args=[
        *["-std=c++17", "-O1", "-g0", "-fvisibility=hidden", "-Wall", "-Wextra"],
        *(f"-isystem{folder}" for folder in SYSTEM_INCLUDES),
    ],
    extra_objects=[
        str(AIDGE / "aidge_core" / "lib_aidge_core.so"),
        *map(str, AIDGE.glob("lib*/libfmt.a")),
    ],
)

# Setuptools does not look at headers, so it would take an earlier build for a fresh one.
setup(ext_modules=[native], options={"build_ext": {"force": True}})
