"""Serves, trains, samples and sends for a long time, and checks that the process does not grow.

Each round runs all four side by side, on handles that last throughout and on new ones. What the
process holds is read between rounds, with nothing released on purpose.
"""

import argparse
import multiprocessing
import os
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import tenon

ROUNDS = 40
NODES = 50_000


@dataclass(frozen=True)
class Holdings:
    resident_bytes: int
    descriptors: int
    segments: int
    threads: int


def holdings():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    creators = [line.split()[4] for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
    return Holdings(
        resident_bytes=pages * resource.getpagesize(),
        descriptors=len(os.listdir("/proc/self/fd")),
        segments=creators.count(str(os.getpid())),
        threads=len(os.listdir("/proc/self/task")),
    )


def network():
    random, graph = np.random.default_rng(0), tenon.Graph()
    graph.add_input("x", "float32", [None, 3, None, None])
    for name, shape in {"first": (32, 3, 3, 3), "second": (32, 32, 3, 3)}.items():
        graph.add_constant(name, random.standard_normal(shape, np.float32) / 20)
    graph.add_node("Conv", ["x", "first"], ["a"], strides=[2, 2])
    graph.add_node("Relu", ["a"], ["b"])
    graph.add_node("Conv", ["b", "second"], ["c"], pads=[1, 1, 1, 1])
    graph.add_node("ReduceL2", ["c"], ["loss"], keepdims=0)
    graph.add_output("loss")
    return graph


def image(random, most):
    return {"x": random.random((1, 3, *random.integers(8, most, 2)), np.float32)}


def serving(random):
    lasting = tenon.Session(network(), threads=2)
    while True:
        inputs = image(random, 200)
        loss = lasting.run(inputs)["loss"]
        if random.random() < 0.1:
            assert tenon.Session(network(), threads=2).run(inputs)["loss"] == loss
            with pytest.raises(tenon.InvalidArgumentError):
                lasting.run({"x": inputs["x"][:, :2]})
        yield


def training(random):
    scheduler, optimizer = tenon.Scheduler(network(), training=True), tenon.Adam(1e-6)
    while True:
        assert np.isfinite(scheduler.forward(image(random, 64))["loss"])
        optimizer.step(scheduler, scheduler.backward())
        yield


def sampling(random):
    csr = tenon.Csr(np.arange(NODES + 1) * 10, random.integers(0, NODES, NODES * 10))
    sampler = tenon.NeighborSampler(csr, [10, 5])
    table = np.arange(NODES, dtype=np.float32).repeat(16).reshape(NODES, 16)
    while True:
        seeds = random.integers(0, NODES, 1000)
        loader = tenon.Loader(sampler, seeds, int(random.integers(50, 300)), workers=2)
        for batch in loader:
            assert (tenon.gather(table, batch.nodes)[:, 0] == batch.nodes).all()
            # Some epochs are abandoned half way.
            if random.random() < 0.1:
                break
        loader = batch = None
        yield


def echo(requests, replies):
    while True:
        replies.send(requests.receive())


def sending(random):
    requests, replies = tenon.SampleQueue(4, 1 << 20), tenon.SampleQueue(4, 1 << 20)
    processes = multiprocessing.get_context("spawn")
    processes.Process(target=echo, args=(requests, replies), daemon=True).start()
    while True:
        ids = np.arange(random.integers(1, 20_000))
        requests.send({"ids": ids})
        assert (replies.receive(60_000)["ids"] == ids).all()
        if random.random() < 0.02:
            tenon.SampleQueue(1, 1 << 18).send({"never received": ids})
        yield


def work_until(job, deadline):
    turns = 0
    while turns == 0 or time.monotonic() < deadline:
        next(job)
        turns += 1
    return turns


def soak(seconds):
    """What the process held after each round, and how many turns each job took."""
    jobs = [job(np.random.default_rng(1)) for job in (serving, training, sampling, sending)]
    history, turns = [], np.zeros(len(jobs), int)
    with ThreadPoolExecutor(len(jobs)) as threads:
        for _ in range(ROUNDS):
            deadline = time.monotonic() + seconds / ROUNDS
            turns += list(threads.map(work_until, jobs, [deadline] * len(jobs)))
            history.append(holdings())
    return history, turns


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1200)
    parser.add_argument("--slack", type=int, default=8, help="MiB by which malloc's own use varies")
    arguments = parser.parse_args()
    history, turns = soak(arguments.seconds)
    print("runs, steps, epochs and round trips:", *turns)
    # The first quarter fills the caches.
    early, late = history[ROUNDS // 4 : ROUNDS // 2], history[-ROUNDS // 4 :]
    for name in ["resident_bytes", "descriptors", "segments", "threads"]:
        before, after = (np.median([getattr(it, name) for it in part]) for part in (early, late))
        print(f"{name}: {before:.0f} in the second quarter, {after:.0f} in the last")
        assert after <= before + (arguments.slack << 20 if name == "resident_bytes" else 0)


if __name__ == "__main__":
    main()
