"""Checks and times Tenon on this machine's GPU, in parts that each end within 8 minutes.

First each PTX wrapper is compared with its twin in the emulator. Then come the test suites, the same
suites at small sizes under compute-sanitizer, and the benchmarks. They use this machine's numpy,
ml_dtypes, onnx, onnxruntime, torch and torchvision.
"""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple, TextIO

BUNDLE = Path(__file__).resolve().parent
LIMIT_SECONDS = 470
WRAPPER_TESTS = ["wrappers", "tensor_cores"]
# It plants faults for the emulator to find, and they would spoil a real GPU's context.
EMULATOR_TESTS = ["emulator"]


class Part(NamedTuple):
    name: str
    command: list[str]
    is_small: bool = False
    """Whether the tests keep to the sizes that they have on the emulator."""


def pytest(suites: list[str]) -> list[str]:
    files = [f"tests/cuda/test_{suite}.py" for suite in suites]
    return [sys.executable, "-m", "pytest", "-q", "-rfEs", "--tb=short", *files]


def sanitized(tool: str, suite: str) -> Part:
    # Tests of bad input make calls that the driver is meant to refuse.
    options = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
    return Part(f"{tool}-{suite}", ["compute-sanitizer", *options, *pytest([suite])], is_small=True)


def stems(folder: str, prefix: str) -> list[str]:
    return sorted(path.stem.removeprefix(prefix) for path in BUNDLE.glob(f"{folder}/{prefix}*.py"))


def all_parts() -> list[Part]:
    suites = [s for s in stems("tests/cuda", "test_") if s not in WRAPPER_TESTS + EMULATOR_TESTS]
    benchmarks = stems("benches", "gpu_")
    return [
        Part("wrappers", pytest(WRAPPER_TESTS)),
        Part("test-rust", ["lib/rust-tests", "--ignored", "cuda::"]),
        *(Part(f"test-{suite}", pytest([suite])) for suite in suites),
        *(sanitized(tool, suite) for tool in ["memcheck", "racecheck"] for suite in suites),
        *(Part(f"bench-{name}", [sys.executable, f"benches/gpu_{name}.py"]) for name in benchmarks),
    ]


def environment(is_small: bool) -> dict[str, str]:
    (library,) = BUNDLE.glob("lib/libtenon.so.*")
    paths = [BUNDLE / "bindings/python", BUNDLE / "site", os.environ.get("PYTHONPATH")]
    return {
        **os.environ,
        "TENON_LIBRARY": str(library),
        "TENON_SMALL_TESTS": "1" if is_small else "",
        "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
        "PYTHONUNBUFFERED": "1",
    }


def run(part: Part, log: TextIO) -> str:
    """Gives what became of it."""
    if not shutil.which(part.command[0]):
        return f"SKIPPED, since there is no {part.command[0]}"
    print(f"\n== {part.name}", file=log, flush=True)
    variables = environment(part.is_small)
    process = subprocess.Popen(
        part.command, env=variables, stdout=log, stderr=log, start_new_session=True
    )
    try:
        return "passed" if process.wait(LIMIT_SECONDS) == 0 else "FAILED"
    except subprocess.TimeoutExpired:
        return "FAILED to end in time"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def first_gpu() -> str:
    """Without one, every test would be skipped, and so every part would seem to pass."""
    code = "import tenon; print(tenon.devices().get('cuda:0', ''))"
    name = subprocess.check_output([sys.executable, "-c", code], env=environment(False), text=True)
    return name.strip() or sys.exit("there is no CUDA device")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["*"], help="names or patterns, as 'test-*'")
    parser.add_argument("--list", action="store_true", help="only print the parts' names")
    parser.add_argument("--log", type=Path, help="a file for the parts' own output")
    arguments, parts = parser.parse_args(), all_parts()
    chosen = set()
    for pattern in arguments.parts:
        names = fnmatch.filter((part.name for part in parts), pattern)
        chosen.update(names or parser.error(f"no part is named {pattern}; see --list"))
    parts = [part for part in parts if part.name in chosen]
    if arguments.list:
        print(*(part.name for part in parts), sep="\n")
        return 0
    print("GPU:", first_gpu(), flush=True)
    outcomes = []
    with arguments.log.open("a") if arguments.log else contextlib.nullcontext(sys.stdout) as log:
        os.chdir(BUNDLE)
        for part in parts:
            start = time.monotonic()
            outcomes.append(run(part, log))
            print(f"{part.name}: {outcomes[-1]} ({time.monotonic() - start:.0f} s)", flush=True)
    return any(outcome.startswith("FAILED") for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
