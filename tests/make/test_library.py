"""The installed library is small, keeps its names to itself, and needs only the C runtime."""

import re
import subprocess

import pytest

MOST_BYTES = 8_000_000
# glibc before 2.34 keeps threads, dlopen and clocks in libraries of their own.
C_RUNTIME = re.compile(r"(lib(c|m|dl|rt|util|pthread)|ld-linux[\w-]*)\.so\.\d")


@pytest.fixture(scope="module")
def stripped(prefix, tmp_path_factory):
    path = tmp_path_factory.mktemp("stripped") / "libtenon.so"
    subprocess.check_call(["strip", "-o", path, prefix / "lib/libtenon.so"])
    return path


def test_its_size(stripped):
    assert stripped.stat().st_size <= MOST_BYTES


def test_it_exports_only_its_own_names(stripped):
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", stripped], text=True)
    names = [line.split()[-1] for line in symbols.splitlines()]
    assert "tenon_version" in names
    assert [name for name in names if not name.startswith("tenon_")] == []


def test_it_needs_only_the_c_runtime(stripped):
    table = subprocess.check_output(["readelf", "--dynamic", stripped], text=True)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", table)
    assert "libc.so.6" in needed
    assert [name for name in needed if not C_RUNTIME.fullmatch(name)] == []
