"""pip builds Tenon from git and from the sdist. Each compiles it anew: `make test-from-source`."""

import sys


def test_git(root, user):
    user.check_python(user.pip_install(sys.executable, f"git+{root.as_uri()}"))


def test_sdist(make, user):
    result = make("sdist", f"DIST={user.folder}")
    assert result.returncode == 0, result.stderr
    (sdist,) = user.folder.glob("*.tar.gz")
    user.check_python(user.pip_install(sys.executable, sdist))
