"""Builds a C or C++ program against the library under test."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import tenon

ROOT = Path(__file__).parents[2]


def build(source, folder):
    compiler = ["c++", "-std=c++17"] if str(source).endswith(".cpp") else ["cc"]
    if not (shutil.which(compiler[0]) and "TENON_LIBRARY" in os.environ):
        pytest.skip(f"it needs {compiler[0]} and a built library")
    library = folder / f"libtenon.so.{tenon.__version__.split('.')[0]}"
    library.symlink_to(Path(os.environ["TENON_LIBRARY"]).resolve())
    flags = ["-Wall", "-Wextra", "-Werror", f"-Wl,-rpath,{folder}"]
    flags += [f"-I{ROOT}/include", f"-I{ROOT}/tests/c"]
    command = [*compiler, *flags, ROOT / source, library, "-lm", "-o", folder / "run"]
    subprocess.run(command, check=True)
    return folder / "run"
