"""Builds the library with cargo, and puts it in the wheel."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def build_library(root: str) -> Path:
    if shutil.which("cargo") is None:
        raise RuntimeError("building Tenon needs cargo, which comes with Rust; it is not on PATH")
    command = ["cargo", "build", "--release", "--locked", "--lib", "--package", "tenon-rt"]
    # The messages say where the library is, wherever cargo has been told to put it.
    messages = subprocess.check_output(
        [*command, "--message-format=json-render-diagnostics"], cwd=root, text=True
    )
    files = (
        Path(name)
        for line in messages.splitlines()
        for name in json.loads(line).get("filenames", [])
    )
    return next(file for file in files if file.name in ("libtenon.so", "libtenon.dylib"))


class LibraryHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        library = build_library(self.root)
        name = "libtenon.so.0" if library.suffix == ".so" else library.name
        if version == "editable":
            target = Path(__file__).parent / "tenon" / "lib" / name
            target.parent.mkdir(exist_ok=True)
            # A process may have the old one mapped, so it must not be overwritten in place.
            target.unlink(missing_ok=True)
            shutil.copy(library, target)
        else:
            build_data["force_include"][str(library)] = f"tenon/lib/{name}"
            build_data["force_include"]["include"] = "tenon/include"
        # ctypes ties the wheel to the platform, but to no version of Python.
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
