"""Every public module, class, function, method and property has a docstring."""

import functools
import importlib
import inspect
import pkgutil

import pytest

import tenon
from tenon.compat._frameworks import FrameworkError

MODULES = ["tenon"] + [
    module.name
    for module in pkgutil.walk_packages(tenon.__path__, "tenon.")
    if "._" not in module.name
]
METHOD_TYPES = (property, functools.cached_property, classmethod, staticmethod)


def is_ours(value):
    is_code = inspect.isclass(value) or inspect.isfunction(value)
    return is_code and value.__module__.split(".")[0] == "tenon"


def has_docstring(value):
    # Dataclasses and named tuples make one up from their fields, and older enums from nothing.
    text = value.__doc__
    return bool(text) and not text.startswith((f"{value.__name__}(", "An enumeration."))


def undocumented_members(owner):
    """A method may inherit its docstring from the one that it overrides."""
    for base in filter(is_ours, owner.__mro__):
        for name, member in vars(base).items():
            is_method = inspect.isfunction(member) or isinstance(member, METHOD_TYPES)
            if is_method and not name.startswith("_") and not inspect.getdoc(getattr(owner, name)):
                yield name


def undocumented(module):
    public = getattr(module, "__all__", [name for name in vars(module) if name[0] != "_"])
    for name in public:
        value = getattr(module, name)
        if is_ours(value) and not has_docstring(value):
            yield name
        if is_ours(value) and inspect.isclass(value):
            yield from (f"{name}.{member}" for member in undocumented_members(value))


@pytest.mark.parametrize("name", MODULES)
def test_public_names_have_docstrings(name):
    try:
        module = importlib.import_module(name)
    except FrameworkError as error:
        pytest.skip(str(error))
    assert module.__doc__
    assert list(undocumented(module)) == []
