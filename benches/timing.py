"""The one way that contenders are timed against each other, and the machine's peak."""

from __future__ import annotations

import ctypes
import os
import shlex
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from statistics import median
from typing import TypeVar

Result = TypeVar("Result")

# Long enough for spinning workers to go to sleep, where they cannot be watched.
PAUSE_SECONDS = 0.06
# Workers that spin for longer than this may never stop.
LONGEST_WAIT_SECONDS = 0.25


def take_turns(
    contenders: Mapping[str, Callable[[], Result]],
    rounds: int,
    before_turn: Callable[[], None] = lambda: None,
) -> dict[str, list[Result]]:
    """What each one gave in each round. They take turns, so a noisy moment hits them all alike."""
    results: dict[str, list[Result]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            before_turn()
            results[name].append(contender())
    return results


def medians(results: Mapping[str, Iterable[float]]) -> dict[str, float]:
    return {name: median(values) for name, values in results.items()}


def race(
    calls: Mapping[str, Callable[[], object]], rounds: int, burst_seconds: float = 0.005
) -> dict[str, float]:
    """The seconds that each call takes in this process: the median of its bursts' medians.

    With `burst_seconds=0` a turn is one call, for those too long to care what is in the caches.
    """
    turns = {name: partial(_burst, call, burst_seconds) for name, call in calls.items()}
    return medians(take_turns(turns, rounds, _wait_for_idle_workers))


def pause() -> None:
    time.sleep(PAUSE_SECONDS)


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


def _burst(call: Callable[[], object], seconds: float) -> float:
    """The median of a few calls in a row, after one that wakes the workers and fills the caches."""
    if seconds:
        call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times)


def _wait_for_idle_workers() -> None:
    """Lets the other library's workers stop spinning. A full pause each time would take ages."""
    end = time.perf_counter() + LONGEST_WAIT_SECONDS
    try:
        while _has_running_workers() and time.perf_counter() < end:
            time.sleep(0.0005)
    except OSError:
        pause()


def _has_running_workers() -> bool:
    own = str(threading.get_native_id())
    others = [task for task in Path("/proc/self/task").iterdir() if task.name != own]
    return any((task / "stat").read_text().rpartition(")")[2].split()[0] == "R" for task in others)
