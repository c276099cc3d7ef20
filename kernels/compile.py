"""Compiles each CUDA source to the PTX in the folder `ptx` beside it, or checks what is there.

Run it through `make ptx` or `make check-ptx`, which install the pinned compiler.
"""

from __future__ import annotations

import argparse
import ctypes
import re
import subprocess
import sys
import sysconfig
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from ctypes import byref, c_size_t, c_void_p
from functools import partial
from pathlib import Path

KERNELS = Path(__file__).resolve().parent
FOLDERS = [KERNELS, KERNELS.parent / "tests" / "cuda" / "kernels"]
TOOLS = Path(sysconfig.get_path("purelib")) / "nvidia"
OPTIONS = ["--gpu-architecture=compute_80", "--std=c++17", *(f"-I{path}" for path in FOLDERS)]
ASSEMBLED_FOR = ["sm_80", "sm_90"]


class KernelError(Exception):
    """A kernel does not compile or assemble, or its PTX is stale."""


def load_nvrtc() -> ctypes.CDLL:
    folder = TOOLS / "cuda_nvrtc" / "lib"
    # NVRTC opens this by name, which works off the loader's path only if it is loaded already.
    ctypes.CDLL(str(folder / "libnvrtc-builtins.so.12.0"))
    return ctypes.CDLL(str(folder / "libnvrtc.so.12"))


def program_text(nvrtc: ctypes.CDLL, program: c_void_p, part: str) -> str:
    size = c_size_t()
    getattr(nvrtc, f"nvrtcGet{part}Size")(program, byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{part}")(program, text)
    return text.value.decode()


def compile_to_ptx(source: Path) -> str:
    """The PTX of a source file. A warning counts as an error."""
    nvrtc, program = load_nvrtc(), c_void_p()
    nvrtc.nvrtcCreateProgram(
        byref(program), source.read_bytes(), source.name.encode(), 0, None, None
    )
    try:
        options = (ctypes.c_char_p * len(OPTIONS))(*[option.encode() for option in OPTIONS])
        status = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = program_text(nvrtc, program, "ProgramLog").strip()
        if status != 0 or log:
            raise KernelError(log or f"{source.name}: NVRTC failed with status {status}")
        return f"// Made from {source.name} by `make ptx`.\n" + compacted(
            program_text(nvrtc, program, "PTX")
        )
    finally:
        nvrtc.nvrtcDestroyProgram(byref(program))


def compacted(ptx: str) -> str:
    """Without comments, indents and unused constants, since the library carries every byte."""
    mentions = Counter(re.findall(r"[\w$]+", ptx))

    def is_needed(line: str) -> bool:
        variable = re.match(r"\.global \.align \d+ \.\w+ ([\w$]+)", line)
        return variable is None or mentions[variable[1]] > 1 or "__takes__" in variable[1]

    lines = (" ".join(re.sub(r"//.*", "", line).split()) for line in ptx.splitlines())
    return "".join(f"{line}\n" for line in lines if line and is_needed(line))


def assemble(ptx: Path, architecture: str) -> str:
    """What ptxas says of each kernel's registers and memory."""
    command = [str(TOOLS / "cuda_nvcc" / "bin" / "ptxas"), f"--gpu-name={architecture}", str(ptx)]
    command += ["--verbose", "--warn-on-spills", "--warning-as-error", "--output-file=/dev/null"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        lines = [line for line in result.stderr.splitlines() if line.startswith("ptxas")]
        problems = [line for line in lines if not line.startswith("ptxas info")]
        raise KernelError("\n".join([f"{ptx.name} for {architecture}:", *problems]))
    return result.stderr


def ptx_of(source: Path) -> Path:
    return source.parent / "ptx" / f"{source.stem}.ptx"


def process(source: Path, *, check: bool) -> str:
    ptx, path = compile_to_ptx(source), ptx_of(source)
    if not path.exists() or path.read_text() != ptx:
        if check:
            raise KernelError(f"{path} is stale; run `make ptx`")
        path.write_text(ptx)
    return "".join(assemble(path, target) for target in ASSEMBLED_FOR) if check else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="sources, without .cu; by default all")
    parser.add_argument("--check", action="store_true", help="write nothing, and assemble too")
    parser.add_argument("--verbose", action="store_true", help="print what ptxas says")
    arguments = parser.parse_args()

    sources = {source.stem: source for folder in FOLDERS for source in folder.glob("*.cu")}
    if unknown := set(arguments.names) - set(sources):
        parser.error(f"there is no source for {sorted(unknown)}")
    present = {path for folder in FOLDERS for path in folder.glob("ptx/*.ptx")}
    for orphan in present - {ptx_of(source) for source in sources.values()}:
        if arguments.check:
            sys.exit(f"{orphan} has no source; run `make ptx`")
        orphan.unlink()
    try:
        with ProcessPoolExecutor() as pool:
            task = partial(process, check=arguments.check)
            reports = list(
                pool.map(task, [sources[name] for name in arguments.names or sorted(sources)])
            )
    except KernelError as error:
        sys.exit(str(error))
    if arguments.verbose:
        print("".join(reports), end="")


if __name__ == "__main__":
    main()
