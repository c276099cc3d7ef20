"""Builds a C program against the library under test."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import tenon

ROOT = Path(__file__).parents[2]


def build(source, folder):
    if not (shutil.which("cc") and "TENON_LIBRARY" in os.environ):
        pytest.skip("it needs a C compiler and a built library")
    library = folder / f"libtenon.so.{tenon.__version__.split('.')[0]}"
    library.symlink_to(Path(os.environ["TENON_LIBRARY"]).resolve())
    flags = ["-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", f"-Wl,-rpath,{folder}"]
    subprocess.run(["cc", *flags, ROOT / source, library, "-lm", "-o", folder / "run"], check=True)
    return folder / "run"
