"""The wheel and the sdist hold what they should, and the wheel works outside the checkout.

TENON_PYTHONS lists the interpreters to install it for, as PATH lists folders.
"""

import json
import os
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from as_a_user import User

PYTHONS = (os.environ.get("TENON_PYTHONS") or sys.executable).split(os.pathsep)

# Only a framework's absence excuses a module; syntax or a name that this Python lacks does not.
IMPORT_EVERYTHING = """
import importlib, pkgutil, tenon
from tenon.compat._frameworks import FrameworkError
for module in pkgutil.walk_packages(tenon.__path__, "tenon."):
    try:
        importlib.import_module(module.name)
    except (FrameworkError, ModuleNotFoundError) as error:
        assert not (error.name or "").startswith("tenon"), error
"""


@pytest.fixture(scope="module")
def dist(make, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    result = make("wheel", "sdist", f"DIST={dist}")
    assert result.returncode == 0, result.stderr
    return dist


@pytest.fixture(scope="module")
def wheel(dist):
    (wheel,) = dist.glob("*.whl")
    return wheel


@pytest.fixture(scope="module", params=PYTHONS)
def installed(request, wheel, tmp_path_factory):
    """A user who has installed the wheel, and that user's Python."""
    user = User(tmp_path_factory.mktemp("user"))
    return user, user.pip_install(request.param, wheel)


def test_a_model_runs_and_a_graph_is_sampled(installed):
    user, python = installed
    user.check_python(python)


def test_every_module_imports(installed):
    user, python = installed
    user.run(python, "-c", IMPORT_EVERYTHING)


def test_c_builds_against_the_package(root, installed):
    user, python = installed
    include, library = (
        Path(user.run(python, "-c", f"import tenon; print(tenon.{function}())").strip())
        for function in ["get_include", "get_library"]
    )
    assert include.is_relative_to(user.folder.resolve())
    flags = [f"-I{include}", library, f"-Wl,-rpath,{library.parent}"]
    user.run("cc", root / "examples-c/run_onnx.c", "-o", "run_onnx", *flags)
    user.check_run_onnx("./run_onnx")


def test_a_type_checker_sees_the_types(installed):
    user, python = installed
    mypy = [sys.executable, "-m", "mypy", "--strict", f"--python-executable={python}"]
    report = user.attempt(*mypy, "-c", "import tenon; folder: int = tenon.get_include()").stdout
    assert 'expression has type "str"' in report
    assert "Found 1 error" in report


def test_the_wheel_holds_every_header_and_one_library(root, wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    headers = {f"tenon/{path.relative_to(root)}" for path in root.glob("include/**/*.*")}
    assert headers <= set(names)
    assert [name for name in names if "libtenon" in name] == ["tenon/lib/libtenon.so.0"]
    assert {"LICENSE-APACHE", "LICENSE-MIT"} <= {Path(name).name for name in names}


def test_the_tag_is_for_any_python_and_the_glibc_that_auditwheel_finds(root, wheel, user):
    report = user.run(root / "build/package-venv/bin/auditwheel", "show", "--json", wheel)
    assert wheel.stem.split("-")[2:] == ["py3", "none", json.loads(report)["overall_tag"]]


def test_the_sdist_holds_every_committed_file_and_nothing_built(root, dist, user):
    if not (root / ".git").exists():
        pytest.skip("this is not a git checkout")
    (sdist,) = dist.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    sources = user.run("git", "-C", root, "ls-files", "--cached", "--others", "--exclude-standard")
    assert names - {"PKG-INFO"} == {name for name in sources.splitlines() if (root / name).exists()}
