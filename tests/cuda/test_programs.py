"""Builds and runs the C++ tests of this folder."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Werror"]


@pytest.mark.parametrize("source", sorted(HERE.glob("test_*.cpp")), ids=lambda path: path.name)
def test_a_program(source, tmp_path):
    compiler, library = shutil.which(os.environ.get("CXX", "c++")), os.environ.get("TENON_LIBRARY")
    if not compiler or not library:
        pytest.skip("it needs a C++ compiler, and TENON_LIBRARY")
    program = tmp_path / "program"
    flags = ["-std=c++17", *WARNINGS, f"-I{HERE.parents[1] / 'include'}", "-o", program]
    subprocess.run(
        [compiler, *flags, source, library, f"-Wl,-rpath,{Path(library).parent}"], check=True
    )
    result = subprocess.run([program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
