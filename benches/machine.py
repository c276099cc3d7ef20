"""The CPU and the memory that a benchmark uses, and holding the libraries to an instruction set."""

from __future__ import annotations

import ctypes
import os
import platform
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

# Those that matter to the kernels, by Linux's names.
INSTRUCTION_SETS = (
    *("avx2", "fma", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8", "amx_bf16"),
    *("asimd", "asimddp", "i8mm", "bf16", "sve"),
)
# The nearest limits to each of Tenon's. OpenVINO reads the first, and PyTorch all three.
PEER_VARIABLES = ("ONEDNN_MAX_CPU_ISA", "ATEN_CPU_CAPABILITY", "MKL_ENABLE_INSTRUCTIONS")
PEER_LIMITS = {
    "portable": ("SSE41", "default", "SSE4_2"),
    "avx2": ("AVX2", "avx2", "AVX2"),
    "avx512": ("AVX512_CORE_VNNI", "avx512", "AVX512_E1"),
    "neon": (),
}
PEERS_WITH_SETTINGS = ("OpenVINO", "PyTorch")
# These have none, and are held only where the CPU's features can be hidden from them.
PEERS_WITHOUT = ("ONNX Runtime", "ncnn")
# As older_cpu.c numbers them.
GENERATIONS = ("portable", "avx2", "avx512")


def limit_libraries(isa: str | None) -> list[str]:
    """To be called before they load. Gives the peers that are held to the instruction set."""
    # Under other modes, oneDNN may do f32 work in bf16.
    os.environ["ONEDNN_DEFAULT_FPMATH_MODE"] = "STRICT"
    if isa is None:
        return []
    os.environ["TENON_ISA"] = isa
    if platform.machine() != "x86_64" or not PEER_LIMITS.get(isa):
        return []
    os.environ.update(zip(PEER_VARIABLES, PEER_LIMITS[isa]))
    return [*PEERS_WITH_SETTINGS, *(PEERS_WITHOUT if _hide_features_after(isa) else ())]


def _hide_features_after(isa: str) -> bool:
    """Libraries that load later in this process see no newer instructions, if this gives True."""
    compiler = shlex.split(os.environ.get("CC", "cc"))
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "older_cpu.so"), Path(__file__).with_name("older_cpu.c")
        try:
            subprocess.check_call([*compiler, "-O2", "-shared", "-fPIC", source, "-o", library])
            hide = ctypes.CDLL(str(library)).hide_features_after
        except (OSError, subprocess.CalledProcessError):
            # There is no compiler, or this is not Linux.
            return False
    hide.restype = ctypes.c_bool
    return bool(hide(GENERATIONS.index(isa)))


def cpu_name() -> str:
    """With its family and model, since a virtual machine's name may not say which CPU it is."""
    fields = _cpu_fields()
    name = fields.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in fields and "model" in fields:
        return f"{name}, family {fields['cpu family']}, model {fields['model']}"
    return name


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def busy_cores(seconds: float = 0.5) -> float:
    """How many of this process's cores other processes keep at work, over that time."""
    names = {f"cpu{core}" for core in os.sched_getaffinity(0)}

    def worked() -> float:
        lines = map(str.split, Path("/proc/stat").read_text().splitlines())
        # The first three counts are user, nice and system time.
        ticks = sum(int(count) for line in lines if line[0] in names for count in line[1:4])
        return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()

    before = worked()
    time.sleep(seconds)
    return max(0.0, worked() - before) / seconds


def process_bytes(field: str) -> int:
    """This process's memory, by Linux's names: "VmRSS" is resident now, and "VmHWM" its peak."""
    # getrusage would report the parent's peak, which a child inherits.
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].split()[0]) * 1024


def instruction_sets() -> list[str]:
    fields = _cpu_fields()
    flags = fields.get("flags", fields.get("Features", "")).split()
    return [name for name in INSTRUCTION_SETS if name in flags]


def has_vnni(isa: str, limited_peers: list[str]) -> bool:
    """Whether Tenon's kernels for that instruction set have 8-bit dot products here."""
    if isa == "avx2" and PEERS_WITHOUT[0] in limited_peers:
        return False
    return {"avx2": "avx_vnni", "avx512": "avx512_vnni"}.get(isa) in instruction_sets()


def _cpu_fields() -> dict[str, str]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return {name.strip(): value.strip() for name, _, value in lines}
