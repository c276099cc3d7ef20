"""Load time and peak memory, in a new process: `startup.py ENGINE MODEL SIDE THREADS`."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from engines import STARTERS, random_image
from machine import limit_libraries, process_bytes


class Startup(NamedTuple):
    load_seconds: float
    first_result_seconds: float
    """From the start of the load. Importing the engine is not counted."""
    peak_bytes: int
    """The whole process's, Python and numpy included, after three runs."""
    first_result: list[list[float]]


def measure(engine: str, model: Path, side: int, threads: int) -> Startup:
    command = [sys.executable, __file__, engine, str(model), str(side), str(threads)]
    return Startup(*json.loads(subprocess.check_output(command)))


def main(engine: str, model: str, side: str, threads: str) -> None:
    limit_libraries(os.environ.get("TENON_ISA") or None)
    load, feeds = STARTERS[engine](), random_image(int(side))
    start = time.perf_counter()
    run = load(Path(model), int(threads), feeds)
    loaded = time.perf_counter()
    result = run(feeds).copy()
    answered = time.perf_counter()
    for _ in range(2):
        run(feeds)
    found = Startup(loaded - start, answered - start, process_bytes("VmHWM"), result.tolist())
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
