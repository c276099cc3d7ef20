"""Imports the frameworks that run on Tenon, or says what to install."""

from __future__ import annotations

import contextlib
import importlib
import importlib.metadata
import importlib.util
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._errors import UnsupportedError


class FrameworkError(UnsupportedError, ImportError):
    """A framework is missing, or of a version that Tenon does not support."""


class MissingModuleError(FrameworkError, ModuleNotFoundError):
    """A package that one of Tenon's modules imports is missing."""


class Framework(NamedTuple):
    module: str
    distribution: str
    version: str
    """The oldest release that will do, or if `exact`, the only one."""
    exact: bool = False

    @property
    def requirement(self) -> str:
        return f"'{self.distribution}{'==' if self.exact else '>='}{self.version}'"

    def fault(self) -> str | None:
        """What is wrong with the installed one. This imports nothing."""
        if importlib.util.find_spec(self.module) is None:
            return f"{self.distribution} is not installed"
        try:
            found = importlib.metadata.version(self.distribution)
        except importlib.metadata.PackageNotFoundError:
            return None  # A source tree on the path has no version to go by.
        have, want = _numbers(found), _numbers(self.version)
        is_supported = have == want if self.exact else have >= want
        return None if is_supported else f"{self.distribution} is version {found}"


TORCH = Framework("torch", "torch", "2.3")
TORCH_GEOMETRIC = Framework("torch_geometric", "torch-geometric", "2.5")


def require(*frameworks: Framework) -> None:
    """Raises an error that names every one that is missing or unsupported."""
    faults = {
        framework.requirement: fault for framework in frameworks if (fault := framework.fault())
    }
    if faults:
        raise FrameworkError(
            f"{', and '.join(faults.values())}; run: pip install {' '.join(faults)}"
        )


def import_torch() -> Any:
    """PyTorch, of any version. Calls are frequent, so only a failed import looks for the cause."""
    try:
        return importlib.import_module(TORCH.module)
    except ModuleNotFoundError:
        require(TORCH)
        raise


def import_torch_geometric() -> Any:
    """PyG, even under a PyTorch that has no TorchScript."""
    require(TORCH, TORCH_GEOMETRIC)
    with _optional_torchscript(import_torch()):
        return importlib.import_module("torch_geometric")


@contextlib.contextmanager
def _optional_torchscript(torch: Any) -> Iterator[None]:
    """PyG's import passes two dataclasses to `torch.jit.script`, which PyTorch 2.16 removed.

    Only TorchScript would use the result, so they may stay as they are.
    """
    if hasattr(torch.jit, "script"):
        yield
        return
    torch.jit.script = lambda definition: definition
    try:
        yield
    finally:
        del torch.jit.script


def _numbers(version: str) -> list[int]:
    """The release's numbers, without a suffix such as "+cpu" or ".post1"."""
    release = re.match(r"[\d.]*", version)
    return [int(number) for number in re.findall(r"\d+", release[0] if release else "")]
