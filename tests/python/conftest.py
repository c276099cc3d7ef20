"""Points the package at the library that cargo built last, unless TENON_LIBRARY names one."""

import os
from pathlib import Path

import pytest

BUILT = list((Path(__file__).parents[2] / "target").glob("*/libtenon.so"))
if BUILT:
    os.environ.setdefault("TENON_LIBRARY", str(max(BUILT, key=os.path.getmtime)))


@pytest.fixture
def restored_policy():
    """Undoes what a test does to the process's buffer policy."""
    import tenon

    before = tenon.buffer_policy()
    yield
    tenon.set_buffer_policy(before, existing=True)
