"""Times the sample queue beside GraphLearn-for-PyTorch's, from Python, in one interleaved run."""

from __future__ import annotations

import argparse
import importlib.util
import os
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, Callable

import numpy as np
import torch
from timing import medians, take_turns

import tenon
from tenon.compat.graphlearn import SampleQueue as CompatQueue

CAPACITY, BUFFER_BYTES = 128, 256 << 20
TIMEOUT_MS = 60_000

Message = dict[str, Any]


@dataclass(frozen=True)
class Contender:
    name: str
    queue_class: Callable[[int, int], Any]
    tensor_of: Callable[[Any], Any]


@dataclass(frozen=True)
class Load:
    name: str
    arrays: Message
    count: int
    """Messages in one burst."""
    is_read: bool = False


def glt_queue_class() -> Any:
    """The native module alone, since the package around it needs torch_sparse."""
    package = importlib.util.find_spec("graphlearn_torch")
    if package is None or package.origin is None:
        raise SystemExit("install benches/graphlearn-requirements.txt first")
    path = next(Path(package.origin).parent.glob("py_graphlearn_torch.*.so"))
    spec = importlib.util.spec_from_file_location("py_graphlearn_torch", path)
    assert spec is not None
    return importlib.util.module_from_spec(spec).SampleQueue


def loads() -> list[Load]:
    def plain(size: int) -> Message:
        return {"x": np.ones(size // 4, np.float32)}

    ids = {name: np.ones(20_000, np.int64) for name in ("ids", "rows", "cols", "eids", "labels")}
    return [
        Load("1 KiB", plain(1 << 10), 30_000),
        Load("64 KiB", plain(64 << 10), 10_000),
        Load("1 MiB", plain(1 << 20), 1500),
        Load("32 MiB", plain(32 << 20), 40),
        Load("6 tensors, 8.8 MB, read", {**ids, **plain(8_000_000)}, 100, is_read=True),
    ]


def in_child(work: Callable[[], None]) -> None:
    if os.fork() == 0:
        try:
            work()
        finally:
            os._exit(0)


def messages_per_second(contender: Contender, load: Load) -> float:
    """One producer process and one consumer. A first burst maps the pages, and is not timed."""
    queue = contender.queue_class(CAPACITY, BUFFER_BYTES)
    message = {name: contender.tensor_of(array) for name, array in load.arrays.items()}
    size = sum(array.nbytes for array in load.arrays.values())
    # GLT walks round its whole buffer, and each page is slow the first time.
    warm_up = BUFFER_BYTES // size + 1

    def produce() -> None:
        for _ in range(warm_up + load.count):
            queue.send(message)

    def consume(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            received = queue.receive(TIMEOUT_MS)
            if load.is_read:
                np.asarray(received["x"]).view(np.uint8).max()
        return time.perf_counter() - start

    in_child(produce)
    consume(warm_up)
    seconds = consume(load.count)
    os.wait()
    return load.count / seconds


def round_trip_seconds(contender: Contender, pause: float, count: int = 200) -> float:
    """There and back through two queues. After a pause, the other process is asleep."""
    there, back = (contender.queue_class(CAPACITY, BUFFER_BYTES) for _ in range(2))
    message = {"x": contender.tensor_of(np.ones(256, np.float32))}

    def echo() -> None:
        for _ in range(count):
            back.send(there.receive(TIMEOUT_MS))

    in_child(echo)
    times = []
    for _ in range(count):
        if pause:
            time.sleep(pause)
        start = time.perf_counter()
        there.send(message)
        back.receive(TIMEOUT_MS)
        times.append(time.perf_counter() - start)
    os.wait()
    return median(times)


def figures(contenders: list[Contender], measure: Callable[[Contender], float], rounds: int) -> Any:
    turns = {one.name: partial(measure, one) for one in contenders}
    return np.array(list(medians(take_turns(turns, rounds)).values()))


def show(label: str, values: Any, gains: Any) -> None:
    cells = [f"{value:12,.0f} ({gain:5.2f}x)" for value, gain in zip(values, gains)]
    print(f"{label:38}", *cells, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    contenders = [
        Contender("GLT", glt_queue_class(), torch.from_numpy),
        Contender("Tenon, numpy", tenon.SampleQueue, np.asarray),
        Contender("Tenon, GLT's API", CompatQueue, torch.from_numpy),
    ]
    print(" " * 38, *(f"{contender.name:>21}" for contender in contenders))
    for load in loads():
        rates = figures(contenders, partial(messages_per_second, load=load), rounds)
        show(f"messages/s, {load.name}", rates, rates / rates[0])
    for label, pause in (("back to back", 0.0), ("after 1 ms idle", 0.001)):
        times = figures(contenders, partial(round_trip_seconds, pause=pause), rounds)
        show(f"round trip in us, {label}", times * 1e6, times[0] / times)


if __name__ == "__main__":
    main()
