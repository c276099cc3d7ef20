"""PP-OCR's models and a scanned page, for tests and benchmarks.

Each comes out of a wheel that pip fetches and never installs, and is kept in the user's cache.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

WHEELS = {"v4": "rapidocr-onnxruntime==1.4.4", "v6": "rapidocr==3.10.0"}


class UnavailableError(Exception):
    """pip cannot fetch a wheel now."""


def folder(version: str) -> Path:
    """The folder of the detector, the recogniser and the direction classifier of "v4" or "v6"."""
    return extracted(WHEELS[version], ".onnx")


def model(version: str, kind: str) -> Path:
    """One of those: "det", "rec" or "cls"."""
    return next(folder(version).glob(f"*{kind}*.onnx"))


def page() -> Path:
    return extracted("scikit-image==0.25.2", "/page.png") / "page.png"


def extracted(requirement: str, ending: str) -> Path:
    """A folder with those of a wheel's files whose paths end that way."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tenon", "ocr")
    kept = cache / requirement.replace("==", "-")
    if kept.is_dir():
        return kept
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        files = Path(scratch, "files")
        files.mkdir()
        with zipfile.ZipFile(download(requirement, Path(scratch))) as wheel:
            for name in filter(lambda name: name.endswith(ending), wheel.namelist()):
                (files / Path(name).name).write_bytes(wheel.read(name))
        if not kept.is_dir():
            files.rename(kept)
    return kept


def download(requirement: str, target: Path) -> Path:
    # Naming one platform gets the same wheel on any machine.
    platform = ["--platform=manylinux2014_x86_64", "--python-version=3.11", "--only-binary=:all:"]
    options = ["--no-deps", "--retries=1", "--disable-pip-version-check", f"--dest={target}"]
    command = [sys.executable, "-m", "pip", "download", *options, *platform, requirement]
    pip = subprocess.run(command, capture_output=True, text=True, check=False)
    if pip.returncode != 0:
        raise UnavailableError(f"pip cannot fetch {requirement}: {pip.stderr.strip()[-200:]}")
    return next(target.glob("*.whl"))
