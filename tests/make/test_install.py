"""Programs build against an installed Tenon, shared and static, with pkg-config and CMake."""

import os
import shlex
import shutil
import subprocess

import pytest

CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.13)
project(user C)
find_package(tenon 0.1 REQUIRED)
find_package(tenon 99 QUIET)
if(tenon_FOUND)
  message(FATAL_ERROR "another major version was accepted")
endif()
add_executable(shared stripes.c)
target_link_libraries(shared tenon::tenon)
add_executable(static stripes.c)
target_link_libraries(static tenon::tenon_static)
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def run(*command, **variables):
    environment = {**os.environ, **variables}
    return subprocess.check_output(command, env=environment, text=True)


def assert_runs(program, is_shared):
    assert run(program).count("right") == 4
    assert ("libtenon.so.0" in run("readelf", "--dynamic", program)) == is_shared


@pytest.fixture(scope="module")
def prefix(make, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("install") / "my prefix"
    result = make("install", f"PREFIX={prefix}")
    assert result.returncode == 0, result.stderr
    return prefix


def test_the_command_and_every_header_are_installed(root, prefix):
    assert "operators" in run(prefix / "bin/tenon", "info")
    assert sorted(os.listdir(prefix / "include")) == sorted(os.listdir(root / "include"))


@needs("pkg-config")
@pytest.mark.parametrize("is_shared", [True, False])
def test_pkg_config(root, prefix, tmp_path, is_shared):
    query = ["pkg-config", "--cflags", "--libs", "tenon", *([] if is_shared else ["--static"])]
    flags = shlex.split(run(*query, PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig")))
    if is_shared:
        flags.append(f"-Wl,-rpath,{prefix}/lib")
    else:
        flags[flags.index("-ltenon")] = "-l:libtenon.a"
    run("cc", root / "examples-c/stripes.c", "-o", tmp_path / "program", *flags)
    assert_runs(tmp_path / "program", is_shared)


@needs("cmake")
def test_cmake(root, prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_PROJECT)
    shutil.copy(root / "examples-c/stripes.c", tmp_path)
    run("cmake", "-S", tmp_path, "-B", tmp_path / "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "out")
    assert_runs(tmp_path / "out/shared", is_shared=True)
    assert_runs(tmp_path / "out/static", is_shared=False)


def test_a_staged_install_names_only_its_final_place(make, tmp_path):
    stage, prefix = tmp_path / "stage", tmp_path / "final"
    result = make("install", f"DESTDIR={stage}", f"PREFIX={prefix}", f"LIBDIR={prefix}/lib/arch")
    assert result.returncode == 0, result.stderr
    assert not prefix.exists()
    libdir = stage / prefix.relative_to("/") / "lib/arch"
    assert (libdir / "libtenon.so").resolve(strict=True).parent == libdir
    expected = f"prefix={prefix}\nlibdir=${{prefix}}/lib/arch\n"
    assert (libdir / "pkgconfig/tenon.pc").read_text().startswith(expected)
