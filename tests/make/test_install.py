"""Programs build against an installed Tenon, shared and static, with pkg-config and CMake."""

import shlex
import shutil

import pytest
from as_a_user import needs

CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.13)
project(user C)
find_package(tenon 99 QUIET)
if(tenon_FOUND)
  message(FATAL_ERROR "another major version was accepted")
endif()
find_package(tenon 0.1 REQUIRED)
foreach(example run_onnx sample_graph)
  add_executable(${example}_shared ${example}.c)
  target_link_libraries(${example}_shared tenon::tenon)
  add_executable(${example}_static ${example}.c)
  target_link_libraries(${example}_static tenon::tenon_static)
endforeach()
"""
EXAMPLES = ["run_onnx", "sample_graph"]


def check_examples(user, folder, linkage):
    run_onnx, sample_graph = (folder / f"{example}_{linkage}" for example in EXAMPLES)
    user.check_run_onnx(run_onnx)
    user.check_sample_graph(sample_graph)
    assert ("libtenon.so.0" in user.run("readelf", "--dynamic", run_onnx)) == (linkage == "shared")


def test_the_command_runs(user, prefix):
    user.check_command(prefix / "bin/tenon")


def test_every_header_is_installed(root, prefix):
    installed, ours = (
        {path.relative_to(top) for path in top.glob("include/**/*")} for top in [prefix, root]
    )
    assert installed == ours


@needs("pkg-config")
@pytest.mark.parametrize("linkage", ["shared", "static"])
def test_pkg_config(root, prefix, user, linkage):
    user.variables["PKG_CONFIG_PATH"] = str(prefix / "lib/pkgconfig")
    flags = shlex.split(user.run("pkg-config", f"--{linkage}", "--cflags", "--libs", "tenon"))
    if linkage == "shared":
        flags.append(f"-Wl,-rpath,{prefix}/lib")
    else:
        flags[flags.index("-ltenon")] = "-l:libtenon.a"
    for example in EXAMPLES:
        user.run("cc", root / f"examples-c/{example}.c", "-o", f"{example}_{linkage}", *flags)
    check_examples(user, user.folder, linkage)


@needs("cmake")
def test_cmake_finds_a_tree_that_was_moved(root, make, user):
    result = make("install", f"PREFIX={user.folder}/first")
    assert result.returncode == 0, result.stderr
    prefix = (user.folder / "first").rename(user.folder / "my prefix")
    (user.folder / "CMakeLists.txt").write_text(CMAKE_PROJECT)
    for example in EXAMPLES:
        shutil.copy(root / f"examples-c/{example}.c", user.folder)
    user.run("cmake", "-S", ".", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    user.run("cmake", "--build", "out")
    for linkage in ["shared", "static"]:
        check_examples(user, user.folder / "out", linkage)


def test_a_staged_install_names_only_its_final_place(make, tmp_path):
    stage, prefix = tmp_path / "stage", tmp_path / "final"
    result = make("install", f"DESTDIR={stage}", f"PREFIX={prefix}", f"LIBDIR={prefix}/lib/arch")
    assert result.returncode == 0, result.stderr
    assert not prefix.exists()
    libdir = stage / prefix.relative_to("/") / "lib/arch"
    assert (libdir / "libtenon.so").resolve(strict=True).parent == libdir
    expected = f"prefix={prefix}\nlibdir=${{prefix}}/lib/arch\n"
    assert (libdir / "pkgconfig/tenon.pc").read_text().startswith(expected)
