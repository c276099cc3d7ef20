"""Checks and times Tenon on this machine's GPU, in parts that each end within 8 minutes.

First each PTX wrapper is held to the values that its twin in the emulator gives. Then come the test
suites, the same at small sizes under compute-sanitizer, and the benchmarks with their targets.
The status is 0 only if no part has failed or missed a target.
"""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

BUNDLE = Path(__file__).resolve().parent
LIMIT_SECONDS = 470
PACKAGES = ["numpy", "ml_dtypes", "onnx", "onnxruntime", "pytest", "torch", "torchvision"]
WRAPPER_TESTS = ["wrappers", "tensor_cores"]
# It plants faults for the emulator to find, and they would spoil a real GPU's context.
EMULATOR_TESTS = ["emulator"]
# Their work is done in other processes, or repeats the kernels of other suites.
UNSANITIZED = ["device_failures", "programs", "host_only", "graphlearn_cuda"]
# The suites that between them run every kernel that has shared memory.
RACE_TESTS = ["conv_kernels", "gpu_operators", "samplers", "sample_parts"]
# As in benches/targets.py.
MISSED_STATUS = 3
LINES_OF_A_FAILURE = 40


class Part(NamedTuple):
    name: str
    command: list[str]
    is_small: bool = False
    """Whether the tests keep to the sizes that they have on the emulator."""
    needs_hardware: bool = False
    lines_shown: int = 1
    """How much of the end of its output is printed if it passes."""


def pytest(suites: list[str]) -> list[str]:
    files = [f"tests/cuda/test_{suite}.py" for suite in suites]
    return [sys.executable, "-m", "pytest", "-q", "-rfEs", "--tb=short", *files]


def sanitized(tool: str, suite: str) -> Part:
    options = [
        f"--tool={tool}",
        "--error-exitcode=1",
        # Tests of bad input make calls that the driver is meant to refuse.
        "--report-api-errors=no",
        "--target-processes=application-only",
        # Python may import for a long time before it first calls the driver.
        "--launch-timeout=0",
    ]
    command = ["compute-sanitizer", *options, *pytest([suite])]
    return Part(f"{tool}-{suite}", command, is_small=True, needs_hardware=True, lines_shown=2)


def benchmark(name: str) -> Part:
    command = [sys.executable, f"benches/gpu_{name}.py"]
    return Part(f"bench-{name}", command, needs_hardware=True, lines_shown=sys.maxsize)


def stems(folder: str, prefix: str) -> list[str]:
    return sorted(path.stem.removeprefix(prefix) for path in BUNDLE.glob(f"{folder}/{prefix}*.py"))


def all_parts() -> list[Part]:
    suites = [s for s in stems("tests/cuda", "test_") if s not in WRAPPER_TESTS + EMULATOR_TESTS]
    return [
        Part("wrappers", pytest(WRAPPER_TESTS)),
        *(Part(f"test-{suite}", pytest([suite])) for suite in suites),
        *(sanitized("memcheck", suite) for suite in suites if suite not in UNSANITIZED),
        *(sanitized("racecheck", suite) for suite in RACE_TESTS),
        *map(benchmark, stems("benches", "gpu_")),
    ]


def environment(is_small: bool) -> dict[str, str]:
    (library,) = BUNDLE.glob("lib/libtenon.so.*")
    paths = [BUNDLE / "bindings/python", os.environ.get("PYTHONPATH")]
    return {
        **os.environ,
        "TENON_LIBRARY": str(library),
        "TENON_SMALL_TESTS": "1" if is_small else "",
        "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
        "PYTHONUNBUFFERED": "1",
        # The machine's own plugins could only slow the tests or upset them.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }


def run(part: Part, log: Path) -> str:
    """Gives what became of it."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            part.command,
            cwd=BUNDLE,
            env=environment(part.is_small),
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = process.wait(LIMIT_SECONDS)
    except subprocess.TimeoutExpired:
        return "FAILED to end in time"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if status == MISSED_STATUS and part.name.startswith("bench-"):
        return "MISSED a target"
    return "passed" if status == 0 else "FAILED"


def report(part: Part, gpu: str, log: Path) -> bool:
    """Runs it if this machine can, and gives whether all is well."""
    if part.needs_hardware and gpu.startswith("Emulated"):
        print(f"{part.name}: SKIPPED, since the GPU is emulated")
        return True
    if not shutil.which(part.command[0]):
        print(f"{part.name}: SKIPPED, since there is no {part.command[0]}")
        return True
    with log.open("ab") as output:
        output.write(f"\n== {part.name}\n".encode())
        start, offset = time.monotonic(), output.tell()
    outcome = run(part, log)
    print(f"{part.name}: {outcome} ({time.monotonic() - start:.0f} s)")
    lines = log.read_bytes()[offset:].decode(errors="replace").splitlines()
    shown = max(part.lines_shown, 0 if outcome == "passed" else LINES_OF_A_FAILURE)
    print(*(f"    {line}" for line in lines[-shown:]), sep="\n", flush=True)
    return outcome == "passed"


def first_gpu() -> str:
    """Without one, every test would be skipped, and so every part would seem to pass."""
    code = "import tenon; print(tenon.devices().get('cuda:0', ''))"
    name = subprocess.check_output([sys.executable, "-c", code], env=environment(False), text=True)
    return name.strip() or sys.exit("there is no CUDA device")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["*"], help="names or patterns, as 'test-*'")
    parser.add_argument("--list", action="store_true", help="only print the parts' names")
    parser.add_argument("--log", type=Path, default="gpu.log", help="it gets all their output")
    arguments, parts = parser.parse_args(), all_parts()
    chosen = set()
    for pattern in arguments.parts:
        names = fnmatch.filter((part.name for part in parts), pattern)
        chosen.update(names or parser.error(f"no part is named {pattern}; see --list"))
    parts = [part for part in parts if part.name in chosen]
    if arguments.list:
        print(*(part.name for part in parts), sep="\n")
        return 0
    if absent := [name for name in PACKAGES if not importlib.util.find_spec(name)]:
        sys.exit(f"this Python lacks {', '.join(absent)}")
    gpu = first_gpu()
    print("GPU:", gpu, flush=True)
    outcomes = [report(part, gpu, arguments.log) for part in parts]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
