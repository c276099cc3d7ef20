"""The sample queue between processes: fork, spawn, signals and kills."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from test_process import assert_quiet_success, python

import tenon

PRELUDE = """
import os, signal, time
import numpy as np, tenon
queue = tenon.SampleQueue(2, 4096)
def filled(value, count=100):
    return {"x": np.full(count, value)}
"""


def segments():
    return {line.split()[1] for line in Path("/proc/sysvipc/shm").read_text().splitlines()}


def test_spawned_processes_get_it_by_pickle(tmp_path):
    (tmp_path / "program.py").write_text("""
import multiprocessing, numpy as np, tenon
def produce(queue, first):
    for value in range(first, first + 500):
        queue.send({"x": np.full(value % 70 + 1, value)})
if __name__ == "__main__":
    queue, spawn = tenon.SampleQueue(4, 4096), multiprocessing.get_context("spawn")
    for first in (0, 500):
        spawn.Process(target=produce, args=(queue, first)).start()
    assert sorted(queue.receive(100_000)["x"][-1] for _ in range(1000)) == list(range(1000))
""")
    run = "import subprocess, sys; subprocess.run([sys.executable, 'program.py'], check=True)"
    assert_quiet_success(run, tmp_path)


def test_a_forked_child_does_not_free_its_parents_message():
    assert_quiet_success(
        PRELUDE
        + """
queue.send(filled(1))
message = queue.receive()
if os.fork() == 0:
    del message
    queue.send(filled(2))
    os._exit(0)
os.wait()
assert queue.receive(0)["x"][0] == 2 and (message["x"] == 1).all()
"""
    )


@pytest.mark.parametrize(
    "wait",
    ["queue.receive()", "[queue.send(filled(0)) for _ in range(3)]"],
    ids=["receive", "send"],
)
def test_ctrl_c_interrupts_a_wait_and_the_queue_goes_on(wait):
    assert_quiet_success(
        PRELUDE
        + f"""
import threading
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    {wait}
    raise SystemExit("the wait ended by itself")
except KeyboardInterrupt:
    while not queue.empty():
        queue.receive()
queue.send(filled(7), 0)
assert queue.receive(0)["x"][0] == 7
"""
    )


def test_signals_whose_handlers_return_neither_end_nor_prolong_a_wait():
    assert_quiet_success(
        PRELUDE
        + """
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
start = time.monotonic()
try:
    queue.receive(300)
except tenon.TimedOutError:
    signal.setitimer(signal.ITIMER_REAL, 0)
assert time.monotonic() - start >= 0.3
"""
    )


def test_a_blocked_sender_gets_the_bytes_of_a_killed_receiver_that_nobody_has_waited_for():
    assert_quiet_success(
        PRELUDE
        + """
import threading
queue.send(filled(1))
child = os.fork()
if child == 0:
    message = queue.receive()
    time.sleep(200)
while queue.usage().held == 0:
    time.sleep(0.01)
threading.Timer(0.1, os.kill, (child, signal.SIGKILL)).start()
queue.send(filled(2, 500))  # It spills, which leaves the next one nowhere to go.
queue.send(filled(3, 500))
assert [queue.receive(0)["x"][0] for _ in range(2)] == [2, 3]
"""
    )


def test_python_exits_quietly_while_daemon_threads_use_it():
    assert_quiet_success(
        PRELUDE
        + """
import threading
def repeat(call, *arguments):
    while True:
        call(*arguments)
for arguments in [(queue.send, filled(1)), (queue.receive,)] * 2:
    threading.Thread(target=repeat, args=arguments, daemon=True).start()
time.sleep(0.1)
"""
    )


def test_the_segment_goes_with_a_killed_creator():
    result = python(PRELUDE + "print(queue.id, flush=True); os.kill(os.getpid(), signal.SIGKILL)")
    assert result.returncode == -signal.SIGKILL
    assert str(int(result.stdout) % 2**31) not in segments()


def test_random_kills_hang_tear_and_double_nothing():
    """`make test-kills` runs the same program at full length."""
    program = Path(__file__).with_name("queue_kills.py")
    environment = {**os.environ, "PYTHONPATH": str(Path(tenon.__file__).parents[1])}
    command = [sys.executable, program, "--kills", "80"]
    subprocess.run(command, env=environment, timeout=600, check=True)
