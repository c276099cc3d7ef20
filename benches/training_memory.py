"""The memory of training, measured in a new process: `training_memory.py TRAINER JOB_AS_JSON`."""

from __future__ import annotations

import ctypes
import gc
import json
import os
import subprocess
import sys
from pathlib import Path

from machine import process_bytes
from trainers import TRAINERS, Job

STEPS = 3


def measure(trainer: str, job: Job) -> int:
    """How far a process's private memory rises once it has its weights and its batch."""
    # glibc then gives each large block back when it is freed, so only live tensors count.
    environment = {**os.environ, "MALLOC_MMAP_THRESHOLD_": str(1 << 16)}
    command = [sys.executable, __file__, trainer, json.dumps(job)]
    return int(subprocess.check_output(command, env=environment))


def main(trainer: str, job: str) -> None:
    step = TRAINERS[trainer](Job(*json.loads(job)))
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    # This starts the record of the peak again.
    Path("/proc/self/clear_refs").write_text("5")
    before = process_bytes("RssAnon")
    for _ in range(STEPS):
        step()
    # The libraries' code is left out.
    print(process_bytes("VmHWM") - process_bytes("RssFile") - before)


if __name__ == "__main__":
    main(*sys.argv[1:])
