"""The emulator finds planted bugs, so that a kernel which passes on it has shown something."""

import signal

import driver
import pytest
from processes import run_python

import tenon

pytestmark = pytest.mark.emulator

# Each kernel, its arguments, and what the emulator says of it.
PLANTED = [
    ("write_at", "0, out.address, 64", "out of bounds"),
    ("write_at", "0, out.address, -1", "out of bounds"),
    ("write_at", "0, driver.Memory(256).address", "has been freed"),
    ("write_at", "0, host.ctypes.data", "neither device memory nor pinned"),
    ("write_at", "0, (peer := driver.Memory(256, 1)).address", "device 1 from device 0"),
    ("misaligned_vector", "0, out.address", "misaligned"),
    ("past_static_shared", "0, out.address", "outside its shared memory"),
    ("past_dynamic_shared", "shared_bytes=252", "outside its shared memory"),
    ("missing_barrier", "0, out.address", "race"),
    ("missing_warp_barrier", "0, out.address", "race"),
    ("overwrite_while_read", "0, out.address", "race"),
    ("divergent_barriers", "", "different barriers"),
    ("divergent_shuffle", "0, out.address", "deadlock"),
]


# A fault spoils its device for good, so each gets a process.
@pytest.mark.parametrize(("name", "arguments", "report"), PLANTED)
def test_a_planted_bug_fails_the_launch(name, arguments, report):
    result = run_python(f"""
        import driver
        host = np.zeros(64, np.int32)
        out = tenon.Tensor(host).to("cuda")
        driver.launch(driver.kernel("faults", "{name}"), {arguments})
    """)
    assert report in result.stderr
    assert "cuCtxSynchronize gave 719" in result.stderr


def test_the_host_faults_on_device_memory():
    result = run_python("""
        import ctypes, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        tensor = tenon.Tensor.zeros([4], device="cuda")
        tensor.synchronize()
        ctypes.string_at(tensor.address, 4)
    """)
    assert result.returncode == -signal.SIGSEGV


def test_unwritten_shared_memory_is_poisoned():
    out = tenon.Tensor.zeros([64], "int32", device="cuda")
    driver.launch(driver.kernel("faults", "read_unwritten_shared"), 0, out.address, shared_bytes=4)
    assert (out.to("cpu").numpy() == -1).all()


@pytest.mark.parametrize(
    "shape",
    [{"threads": 65}, {"blocks": (0, 1, 1)}, {"blocks": (1, 65536, 1)}, {"shared_bytes": 49153}],
    ids=str,
)
def test_a_launch_beyond_the_limits_is_refused(shape):
    with pytest.raises(driver.DriverError, match=r"cuLaunchKernel gave 1$"):
        driver.launch(driver.kernel("faults", "write_at"), **shape)


def test_a_missing_wait_shows():
    memory, writer, reader = driver.Memory(4), driver.Stream(), driver.Stream()
    writer.fill(memory.address, 7, 4)
    assert reader.read(memory.address, 4).tolist() == [255] * 4
    assert writer.read(memory.address, 4).tolist() == [7] * 4
