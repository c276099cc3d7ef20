"""The package in a process of its own: import, threads, fork and exit."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tenon

PRELUDE = """
import numpy as np, tenon
graph = tenon.Graph()
graph.add_input("x", "float32", [None, 256])
graph.add_constant("w", np.eye(256, dtype=np.float32))
graph.add_node("Gemm", ["x", "w"], ["y"])
graph.add_output("y")
session = tenon.Session(graph, threads=2)
x = np.ones((256, 256), np.float32)
"""


def python(code, cwd=None, **environment):
    environment = {**os.environ, "PYTHONPATH": str(Path(tenon.__file__).parents[1]), **environment}
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=120, check=False
    )


def assert_quiet_success(code, cwd=None):
    result = python(code, cwd)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_missing_library_is_explained(tmp_path):
    result = python("import tenon", TENON_LIBRARY=str(tmp_path / "absent.so"))
    assert re.search(r"ImportError: .*absent\.so.*TENON_LIBRARY", result.stderr)


def test_the_import_needs_only_numpy():
    assert_quiet_success("""
import sys, numpy
before = set(sys.modules)
import tenon
new = [sys.modules[name] for name in set(sys.modules) - before if not name.startswith("tenon")]
others = [m for m in new if "-packages" in getattr(m, "__file__", "") and "numpy" not in m.__name__]
assert not others, others
""")


def test_a_run_releases_the_gil():
    # With so long an interval, the other thread gets a turn only when this one gives the GIL up.
    assert_quiet_success(
        PRELUDE
        + """
import sys, threading
sys.setswitchinterval(1000)
go, turns = threading.Event(), []
threading.Thread(target=lambda: (go.wait(), turns.append(1))).start()
go.set()
for _ in range(5000):
    if turns:
        break
    session.run({"x": x})
assert turns
"""
    )


def test_a_forked_child_runs_its_parents_session():
    assert_quiet_success(
        PRELUDE
        + """
import os, warnings
warnings.simplefilter("ignore", DeprecationWarning)
session.run({"x": x})
child = os.fork()
assert (session.run({"x": x})["y"] == x).all()
assert child == 0 or os.waitpid(child, 0)[1] == 0
"""
    )


# In a mount namespace of its own, files that give half a CPU stand in for each version of cgroups.
HALF_A_CPU = """
mount -t tmpfs none /sys/fs/cgroup || exit 77
group() {
    folder=/sys/fs/cgroup/$1/$(grep "$2" /proc/self/cgroup | cut -d: -f3)
    mkdir -p "$folder"
}
group cpu '[:,]cpu[:,]'
echo 50000 >"$folder/cpu.cfs_quota_us"; echo 100000 >"$folder/cpu.cfs_period_us"
group . '^0::'
echo 50000 100000 >"$folder/cpu.max"; echo cpu >"$folder/cgroup.controllers"
exec "$@"
"""


def test_a_quota_of_half_a_cpu_makes_one_thread_the_default():
    confined = ["unshare", "--map-root-user", "--mount", "sh", "-c", HALF_A_CPU, "sh"]
    if not shutil.which("unshare") or subprocess.run([*confined, "true"]).returncode != 0:
        pytest.skip("this user cannot make a mount namespace")
    code = f"{PRELUDE}\nprint(tenon.Context().threads, session.run({{'x': x}})['y'].min())"
    environment = {**os.environ, "PYTHONPATH": str(Path(tenon.__file__).parents[1])}
    output = subprocess.check_output([*confined, sys.executable, "-c", code], env=environment)
    assert output == b"1 1.0\n"


def test_the_library_can_be_opened_and_closed_again_and_again():
    assert_quiet_success(f"""
import _ctypes, ctypes, os
def usage():
    maps = open("/proc/self/maps").read().count("\\n")
    return maps, len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))
for turn in range(300):
    library, queue = ctypes.CDLL({os.environ["TENON_LIBRARY"]!r}), ctypes.c_void_p()
    sizes = map(ctypes.c_size_t, [2, 4096])
    assert library.tenon_sample_queue_create(None, *sizes, ctypes.byref(queue)) == 0
    assert library.tenon_graph_create(ctypes.c_int64(0), None) != 0
    library.tenon_sample_queue_destroy(queue)
    _ctypes.dlclose(library._handle)
    if turn == 10:
        early = usage()
assert all(late <= before + 2 for late, before in zip(usage(), early))
assert os.fork() == 0 or os.wait()[1] == 0
""")


def test_the_interpreter_exits_with_everything_alive_and_running():
    assert_quiet_success(
        PRELUDE
        + """
import logging, threading
class Producer:
    __dlpack__ = x.__dlpack__
tenon.set_log_callback(lambda level, message: None, logging.DEBUG)
imported = tenon.Tensor(Producer())
cycle = [session.run({"x": imported}), imported.__dlpack__(), np.from_dlpack(imported)]
cycle.append(cycle)
started = threading.Event()
def serve():
    for turn in range(10**9):
        session.run({"x": x[: 1 + turn % 64]})
        started.set()
threading.Thread(target=serve, daemon=True).start()
started.wait()
"""
    )
