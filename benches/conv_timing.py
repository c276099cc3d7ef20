"""Timing calls that may last only microseconds, and the machine's peak."""

from __future__ import annotations

import ctypes
import os
import shlex
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median

BURST_SECONDS = 0.005
# The longest that a library's idle workers are known to spin.
PAUSE_SECONDS = 0.06


def race(calls: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median of each call's medians. They take turns, so noise hits them all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            times[name].append(median(_burst(call)))
    return {name: median(samples) for name, samples in times.items()}


def fma_peaks(thread_counts: Iterable[int]) -> dict[int, float]:
    """The GFLOP/s that fma_peak.c reaches on each number of threads."""
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "fma_peak"), Path(__file__).with_name("fma_peak.c")
        subprocess.run([*compiler, *flags, source, "-o", program], check=True)
        return {n: float(subprocess.check_output([program, str(n)])) for n in thread_counts}


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks, or a call that allocates its result would time page faults."""
    trim_threshold, mmap_max = -1, -4
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)


def _burst(call: Callable[[], object]) -> list[float]:
    """The times of a few calls in a row, after one that wakes the workers and fills the caches."""
    _wait_for_idle_workers()
    call()
    times: list[float] = []
    end = time.perf_counter() + BURST_SECONDS
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def _wait_for_idle_workers() -> None:
    """Lets the other library's workers stop spinning. The full pause each time would take ages."""
    end = time.perf_counter() + PAUSE_SECONDS
    while _may_have_running_workers() and time.perf_counter() < end:
        time.sleep(0.0005)


def _may_have_running_workers() -> bool:
    own = str(threading.get_native_id())
    try:
        others = [task for task in Path("/proc/self/task").iterdir() if task.name != own]
        states = [(task / "stat").read_text().rpartition(")")[2].split()[0] for task in others]
    except OSError:
        return True
    return "R" in states
