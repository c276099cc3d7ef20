"""Load time and peak memory, each measured in a new process: `startup.py ENGINE MODEL SIDE`."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from engines import STARTERS, random_image


class Startup(NamedTuple):
    load_seconds: float
    peak_bytes: int
    """The whole process's, Python and numpy included, after three runs."""


def measure(engine: str, model: Path, side: int) -> Startup:
    command = [sys.executable, __file__, engine, str(model), str(side)]
    return Startup(*json.loads(subprocess.check_output(command)))


def process_bytes(field: str) -> int:
    """This process's resident memory: "VmRSS" now, or "VmHWM" at its peak."""
    # getrusage would report the parent's peak, which a child inherits.
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].split()[0]) * 1024


def main(engine: str, model: str, side: str) -> None:
    load, feeds = STARTERS[engine](), random_image(int(side))
    start = time.perf_counter()
    run = load(Path(model), 2, feeds)
    seconds = time.perf_counter() - start
    for _ in range(3):
        run(feeds)
    print(json.dumps(Startup(seconds, process_bytes("VmHWM"))))


if __name__ == "__main__":
    main(*sys.argv[1:])
