"""These tests run the Makefile's targets as a user would. `make test-python` builds for them."""

import os
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("as_a_user")

import as_a_user  # noqa: E402


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def make(root):
    def run(*arguments):
        # The outer make's options and variables are not meant for this one.
        outer = {"MAKEFLAGS", "MFLAGS", "IMAGE", "PREFIX", "LIBDIR", "DESTDIR"}
        environment = {name: value for name, value in os.environ.items() if name not in outer}
        command = ["make", "--silent", "-C", root, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    return run


@pytest.fixture(scope="session")
def prefix(make, tmp_path_factory):
    """Where `make install` has put Tenon."""
    prefix = tmp_path_factory.mktemp("install") / "my prefix"
    result = make("install", f"PREFIX={prefix}")
    assert result.returncode == 0, result.stderr
    return prefix


@pytest.fixture
def user(tmp_path):
    return as_a_user.User(tmp_path)
