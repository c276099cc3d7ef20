"""Each module of the crate uses only those that lib.rs declares before it."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src"
LIB = (SOURCE / "lib.rs").read_text()
LAYERS = re.findall(r"^(?:pub )?mod (\w+);", LIB, re.M)
# The module of each name that the crate's root passes on.
HOMES = {
    name: module
    for module, names in re.findall(r"^pub use (\w+)::([^;]*);", LIB, re.M)
    for name in re.findall(r"\w+", names)
}


def modules_used(code, depth):
    """`depth` is how many times `super` must be said to reach the crate's root."""
    code = re.split(r"#\[cfg\(test\)\]\n(?:pub\S* )?mod \w+ {", re.sub(r"//.*", "", code))[0]
    root = rf"(?:\bcrate::|\b(?:super::){{{depth}}})"
    names = re.findall(rf"{root}(\w+)", code)
    for group in re.findall(rf"{root}{{([^;]*)}};", code):
        names += re.findall(r"(?:^|,)\s*(\w+)", re.sub(r"{[^{}]*}", "", group))
    return {HOMES.get(name, name) for name in names}


def test_every_way_to_name_a_module_is_seen():
    code = """
        use crate::{Session, ops::{Attribute, table}, sort};
        // crate::capi
        use super::super::train::Optimizer;
        use super::sibling;
        fn f() { crate::formats::load(); }
    """
    assert modules_used(code, depth=2) == {"session", "ops", "sort", "train", "formats"}


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if not layer.startswith("test")])
def test_imports_point_down(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    if layer in ("sampling", "queue"):
        allowed -= {"sampling", "queue"} - {layer}
    files = [*SOURCE.glob(f"{layer}.rs"), *SOURCE.glob(f"{layer}/**/*.rs")]
    assert files
    for file in files:
        parts = file.relative_to(SOURCE).parts
        if not any(part.startswith("test") for part in parts):
            used = modules_used(file.read_text(), depth=len(parts) - (file.name == "mod.rs"))
            assert used - allowed == set(), file
