"""Kills this program's own producers and consumers at random, and then audits the queue.

Each child keeps a record in shared memory, which outlasts it. A producer notes which message it is
about to send, and then that it was sent. A consumer notes that it is inside `receive`, and then
what it got. So every message that is missing can be laid at the door of one killed process.
"""

import argparse
import mmap
import os
import random
import signal
import time
import traceback
from pathlib import Path

import numpy as np

import tenon

PRODUCERS, CONSUMERS = 3, 2
MOST_MESSAGES = 1 << 16  # From one producer.
PATIENCE_SECONDS = 300
BEGUN, SENT = 1, 2


def shared_array(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, size), dtype).reshape(shape)


def length_of(tag):
    """Mostly small, so that kills land in the lock; at times large, so that they land in a copy."""
    return 1 + tag * 7919 % (60_000 if tag % 16 == 0 else 50)


class Trial:
    def __init__(self, children):
        self.queue = tenon.SampleQueue(6, 1 << 20)
        self.progress = shared_array((children, MOST_MESSAGES), np.uint8)
        self.receipts = shared_array((children, MOST_MESSAGES), np.uint8)
        self.is_receiving = shared_array(children, np.uint8)
        self.steps = shared_array(children, np.int64)
        self.should_stop = shared_array(1, np.uint8)
        self.started = 0

    def produce(self, me):
        for number in range(MOST_MESSAGES):
            if self.should_stop[0]:
                return
            tag = me * MOST_MESSAGES + number
            message = {"head": np.array([me, number]), "body": np.full(length_of(tag), tag)}
            self.progress[me, number] = BEGUN
            self.queue.send(message)
            self.progress[me, number] = SENT
            self.steps[me] += 1
        while not self.should_stop[0]:
            time.sleep(0.01)

    def consume(self, me):
        kept, latest = [], {}
        while True:
            self.is_receiving[me] = True
            message = self.queue.receive()
            if not message:
                return
            producer, number = message["head"].tolist()
            self.receipts[producer, number] += 1
            self.is_receiving[me] = False
            assert number > latest.get(producer, -1), "a producer's messages are out of order"
            latest[producer] = number
            # Some are checked again later, in case their bytes were given to another meanwhile.
            kept.append((producer * MOST_MESSAGES + number, message["body"]))
            for tag, body in [kept[-1], kept.pop(0)] if len(kept) > me % 4 else kept[-1:]:
                assert len(body) == length_of(tag) and (body == tag).all(), "a message is torn"
            self.steps[me] += 1

    def start(self, work):
        me, self.started = self.started, self.started + 1
        if pid := os.fork():
            return pid, me
        try:
            signal.alarm(10 * PATIENCE_SECONDS)
            work(me)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    def wait_for_progress(self):
        before, deadline = self.steps.sum(), time.monotonic() + PATIENCE_SECONDS
        while self.steps.sum() < before + 20:
            assert time.monotonic() < deadline, "the queue hangs"
            time.sleep(0.001)


def run(trial, kills, rng, children):
    """Gives how many consumers were killed with a message perhaps in their hands."""
    roles = [trial.produce] * PRODUCERS + [trial.consume] * CONSUMERS
    children += [trial.start(role) for role in roles]
    suspects = 0
    for _ in range(kills):
        trial.wait_for_progress()
        time.sleep(rng.random() * 0.02)
        victim = rng.randrange(len(children))
        pid, number = children[victim]
        os.kill(pid, signal.SIGKILL)
        children[victim] = trial.start(roles[victim])
        assert os.waitpid(pid, 0)[1] == signal.SIGKILL, "a child failed before it was killed"
        suspects += int(trial.is_receiving[number])

    trial.should_stop[0] = True
    signal.alarm(PATIENCE_SECONDS)
    while children:
        if len(children) == CONSUMERS:
            for _ in children:
                trial.queue.send({})
        assert os.waitpid(children.pop(0)[0], 0)[1] == 0, "a child failed"
    return suspects


def audit(trial, suspects):
    progress, receipts = trial.progress, trial.receipts
    assert receipts.max() == 1, "a message was doubled"
    assert not receipts[progress == 0].any(), "a message arrived that nobody sent"
    lost = np.count_nonzero((progress == SENT) & (receipts == 0))
    assert lost <= suspects, f"{lost} messages were lost, by {suspects} killed consumers"
    assert trial.queue.usage() == tenon.QueueUsage(0, 0, 0, 0), "bytes were not given back"
    segment = str(trial.queue.id % 2**31)
    del trial.queue
    rows = Path("/proc/sysvipc/shm").read_text().splitlines()
    assert segment not in [row.split()[1] for row in rows], "the segment is left"
    return f"{np.count_nonzero(receipts)} messages arrived whole and once, and {lost} were lost"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    trial, children = Trial(arguments.kills + PRODUCERS + CONSUMERS), []
    try:
        suspects = run(trial, arguments.kills, random.Random(arguments.seed), children)
    finally:
        for pid, _ in children:
            os.kill(pid, signal.SIGKILL)
    outcome = audit(trial, suspects)
    print(f"{arguments.kills} kills, {suspects} of consumers inside receive: {outcome}")


if __name__ == "__main__":
    main()
