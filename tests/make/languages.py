"""The Go, Node and Java examples, outside the checkout, on an installed Tenon.

`make test-languages` runs these. An example is skipped if its toolchain is absent or too old.
"""

import re
import shutil

import pytest
from as_a_user import User, assert_is_a_sample, assert_is_the_output, needs


def require(user, oldest, *version_command):
    name = version_command[0]
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    version = re.search(r"\d+(\.\d+)*", user.run(*version_command))[0]
    if [int(part) for part in version.split(".")] < [int(part) for part in oldest.split(".")]:
        pytest.skip(f"{name} is {version}; the example needs {oldest}")


@pytest.fixture(scope="module")
def user_of(root, prefix, tmp_path_factory):
    def prepare(language):
        user = User(tmp_path_factory.mktemp(language))
        ignore = shutil.ignore_patterns("node_modules")
        shutil.copytree(
            root / "bindings" / language, user.folder, ignore=ignore, dirs_exist_ok=True
        )
        user.variables["PKG_CONFIG_PATH"] = str(prefix / "lib/pkgconfig")
        user.variables["LD_LIBRARY_PATH"] = str(prefix / "lib")
        return user

    return prepare


@pytest.fixture(scope="module")
def go(user_of):
    user = user_of("go")
    require(user, "1.21", "go", "version")
    # conda-forge's Go has cgo off, and names no compiler, until it is told otherwise.
    user.variables.update(CGO_ENABLED="1", CC=user.variables.get("CC", "cc"))
    user.run("go", "build")
    return user, ["./example"]


@pytest.fixture(scope="module")
def node(user_of):
    user = user_of("node")
    require(user, "20", "node", "--version")
    require(user, "7", "npm", "--version")
    user.run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
    return user, ["node", "example.js"]


@pytest.fixture(scope="module")
def java(user_of):
    user = user_of("java")
    require(user, "22", "javac", "--version")
    user.run("javac", "--release", "22", "-Xlint:all", "-Werror", "Example.java")
    return user, ["java", "--enable-native-access=ALL-UNNAMED", "Example"]


@pytest.fixture(params=["go", "node", "java"])
def example(request):
    """A user who has built it, and the command that runs it."""
    return request.getfixturevalue(request.param)


def test_a_model_runs_and_a_graph_is_sampled(example):
    user, command = example
    output, *edges = user.run(*command, "model.onnx", "edges.txt").splitlines()
    values = re.fullmatch(r"output: \[(.*)\]", output)[1].split()
    assert_is_the_output(list(map(float, values)))
    assert_is_a_sample([map(int, edge.split(" -> ")) for edge in edges])


@pytest.mark.parametrize("files", [["absent", "edges.txt"], ["model.onnx", "absent"]])
def test_a_failure_shows_the_librarys_message(example, files):
    user, command = example
    result = user.attempt(*command, *files)
    assert result.returncode == 1
    assert re.search("absent.*No such file", result.stderr)


def test_go_is_formatted_and_vetted(go):
    user, _ = go
    assert user.run("gofmt", "-d", ".") == ""
    user.run("go", "vet")


def test_node_is_formatted(node):
    user, _ = node
    user.run("node_modules/.bin/prettier", "--check", "example.js", "package.json")


def test_the_lock_file_names_no_registry(root):
    assert '"resolved"' not in (root / "bindings/node/package-lock.json").read_text()


@needs("clang-format")
def test_java_is_formatted(root, user):
    user.run("clang-format", "--dry-run", "--Werror", root / "bindings/java/Example.java")
