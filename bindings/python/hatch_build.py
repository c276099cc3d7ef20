"""Builds the library and the command with cargo, and puts them in the wheel with the headers."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# What cargo calls the library, and what linked programs ask the loader for.
SONAMES = {"libtenon.so": "libtenon.so.0", "libtenon.dylib": "libtenon.dylib"}
# The libraries that a manylinux wheel may count on, of those that Tenon could need.
SYSTEM_LIBRARIES = re.compile(r"(lib(c|m|dl|rt|util|pthread|gcc_s)|ld-linux[\w-]*)\.so\.\d")


def build_release(root: str) -> tuple[Path, Path]:
    """The library and the command. `make` does the same build, so each reuses the other."""
    cargo = shutil.which(os.environ.get("CARGO", "cargo"))
    if cargo is None:
        raise RuntimeError("building Tenon needs cargo, which comes with Rust; it is not on PATH")
    # The messages say where the files are, wherever cargo has been told to put them.
    command = [cargo, "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    messages = subprocess.check_output(command, cwd=root, text=True)
    files = {
        Path(name).name: Path(name)
        for line in messages.splitlines()
        for name in json.loads(line).get("filenames", [])
    }
    return next(files[name] for name in SONAMES if name in files), files["tenon"]


def platform_tag(files: list[Path]) -> str:
    """Names the oldest glibc that the files load under, or else promises only this platform."""
    platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
    if not platform.startswith("linux_"):
        return platform
    tables = subprocess.check_output(["readelf", "--dynamic", "--version-info", *files], text=True)
    libraries = re.findall(r"\(NEEDED\).*\[(.*)\]", tables)
    minors = [int(minor) for minor in re.findall(r"\bGLIBC_2\.(\d+)", tables)]
    # A need such as GLIBC_ABI_DT_RELR does not say which release meets it.
    if not minors or "GLIBC_ABI" in tables or not all(map(SYSTEM_LIBRARIES.fullmatch, libraries)):
        return platform
    return platform.replace("linux", f"manylinux_2_{max(minors)}", 1)


def copy_stripped(source: Path, target: Path) -> Path:
    target.parent.mkdir(exist_ok=True)
    # A process may have the old one mapped, so it must not be overwritten in place.
    target.unlink(missing_ok=True)
    subprocess.check_call(["strip", "-x", "-o", target, source])
    return target


class ReleaseHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        library, command = build_release(self.root)
        self.scratch = tempfile.TemporaryDirectory()
        scratch = Path(self.scratch.name)
        soname = SONAMES[library.name]

        if version == "editable":
            copy_stripped(library, Path(self.root, "bindings/python/tenon/lib", soname))
        else:
            packaged = copy_stripped(library, scratch / soname)
            build_data["force_include"][str(packaged)] = f"tenon/lib/{soname}"
            build_data["force_include"]["include"] = "tenon/include"
        build_data["shared_scripts"][str(copy_stripped(command, scratch / "tenon"))] = "tenon"

        # ctypes ties the wheel to the platform, but to no version of Python.
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform_tag([library, command])}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
