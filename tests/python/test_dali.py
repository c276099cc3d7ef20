"""tenon.compat.dali, and the current device that lies under it."""

import math
import runpy
import shutil
import subprocess
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest
from test_memory import Service
from test_process import python

import tenon
from tenon.compat import dali

pytestmark = pytest.mark.usefixtures("restored_policy")

DEFAULTS = (0.5, 1.1, 1.1, False)
THRESHOLD, BOTH = "DALI_HOST_BUFFER_SHRINK_THRESHOLD", "DALI_BUFFER_GROWTH_FACTOR"
HOST, DEVICE = "DALI_HOST_BUFFER_GROWTH_FACTOR", "DALI_DEVICE_BUFFER_GROWTH_FACTOR"
PINNED = "DALI_RESTRICT_PINNED_MEM"


def settings():
    return (
        dali.GetHostBufferShrinkThreshold(),
        dali.GetHostBufferGrowthFactor(),
        dali.backend.GetDeviceBufferGrowthFactor(),
        dali.RestrictPinnedMemUsage(),
    )


@pytest.mark.parametrize(
    ("setter", "least", "most", "changed"),
    [
        (dali.SetHostBufferShrinkThreshold, 0, 1, [0]),
        (dali.SetHostBufferGrowthFactor, 1, 4, [1]),
        (dali.SetDeviceBufferGrowthFactor, 1, 4, [2]),
        (dali.SetBufferGrowthFactor, 1, 4, [1, 2]),
    ],
)
def test_a_setter_changes_only_its_own_settings_and_only_within_range(setter, least, most, changed):
    for bad in (least - 1e-9, most + 1e-9, math.nan, math.inf, 1e300, "2", None):
        with pytest.raises(ValueError if isinstance(bad, float) else TypeError) as raised:
            setter(bad)
        assert isinstance(raised.value, tenon.Error) and settings() == DEFAULTS
    for value in (least, most, least + 0.1):
        setter(value)
        assert settings() == tuple(value if i in changed else v for i, v in enumerate(DEFAULTS))


def test_setters_and_the_release_act_at_once_on_existing_handles():
    buffer, service = tenon.Buffer(), Service(tenon.Context(1))
    buffer.resize(1000)
    service.run(1024)
    dali.SetHostBufferGrowthFactor(3)
    buffer.resize(1001)
    assert (buffer.capacity, service.run(1088)) == (3000, 3072)
    dali.SetHostBufferShrinkThreshold(1)
    buffer.resize(2999)
    assert buffer.capacity == 2999
    dali.ReleaseUnusedMemory()
    assert service.run(1024) == 1024


@pytest.mark.parametrize(
    ("variables", "expected", "warning"),
    [
        ({THRESHOLD: "0.25", BOTH: "2", PINNED: "1"}, (0.25, 2, 2, True), None),
        ({BOTH: "2", HOST: "3", PINNED: "true"}, (0.5, 3, 2, True), None),
        ({BOTH: "2", DEVICE: " 4 ", PINNED: "-2x"}, (0.5, 2, 4, True), None),
        ({THRESHOLD: "", PINNED: "00"}, DEFAULTS, None),
        ({HOST: "9"}, (0.5, 4, 1.1, False), "taken as 4"),
        ({THRESHOLD: "-1"}, (0, 1.1, 1.1, False), "taken as 0"),
        ({THRESHOLD: "half"}, DEFAULTS, f"{THRESHOLD} is 'half'"),
        ({BOTH: "nan"}, DEFAULTS, "ignored"),
        ({PINNED: "maybe"}, DEFAULTS, f"{PINNED} is 'maybe'"),
    ],
)
def test_the_import_reads_the_environment(monkeypatch, variables, expected, warning):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        runpy.run_path(dali.backend.__file__, run_name=f"{dali.__name__}.another_backend")
    assert settings() == expected
    assert [warning in str(each.message) for each in caught] == [True] * bool(warning)


@pytest.mark.skipif(tenon.cuda_device_count() > 0, reason="needs a machine without a GPU")
def test_without_a_gpu_the_count_is_zero_and_the_rest_raise():
    assert dali.GetCUDADeviceCount() == 0
    for call in (
        dali.GetCUDACurrentDevice,
        lambda: dali.SetCUDACurrentDevice(0),
        lambda: dali.GetCUDAStreamDevice(None),
        lambda: dali.GetCUDAStreamDevice(1000),
    ):
        with pytest.raises(RuntimeError, match="no CUDA driver") as raised:
            call()
        assert isinstance(raised.value, tenon.Error)


def test_a_device_that_cannot_exist_is_a_runtime_error():
    for index in (-1, 1 << 20):
        with pytest.raises(RuntimeError):
            dali.SetCUDACurrentDevice(index)
    with pytest.raises(TypeError):
        dali.SetCUDACurrentDevice("0")


@pytest.mark.parametrize(
    "stream",
    [
        "0",
        1.0,
        True,
        SimpleNamespace(ptr=0),
        SimpleNamespace(handle=0),
        SimpleNamespace(cuda_stream="0"),
        SimpleNamespace(__cuda_stream__=lambda: 0),
    ],
)
def test_what_is_no_stream_is_refused(stream):
    with pytest.raises(TypeError, match="stream"):
        dali.GetCUDAStreamDevice(stream)


ON_TWO_GPUS = """
import ctypes, pytest
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from tenon.compat.dali import *

driver = ctypes.CDLL("libcuda.so")
assert (GetCUDADeviceCount(), GetCUDACurrentDevice()) == (2, 0)
for _ in range(3):
    SetCUDACurrentDevice(1)
assert list((ctypes.c_int * 2).in_dll(driver, "references")) == [0, 1]
assert ThreadPoolExecutor().submit(GetCUDACurrentDevice).result() == 0
with pytest.raises(RuntimeError, match="no device cuda:2"):
    SetCUDACurrentDevice(2)
with pytest.raises(RuntimeError, match="stream 0x63.*INVALID_HANDLE"):
    GetCUDAStreamDevice(99)

assert [GetCUDAStreamDevice(s) for s in (None, ctypes.c_void_p(), 0, 1, 2, 1001)] == [1] * 6
for stream in (
    1000,
    ctypes.c_void_p(1000),
    SimpleNamespace(cuda_stream=1000),
    SimpleNamespace(__cuda_stream__=lambda: (0, 1000)),
):
    assert (GetCUDAStreamDevice(stream), GetCUDACurrentDevice()) == (0, 1)

driver.cuCtxSetCurrent(ctypes.c_void_p(70))  # What the CUDA runtime does to choose device 0.
assert GetCUDACurrentDevice() == 0
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_devices_and_streams_against_a_stand_in_driver(tmp_path):
    source = Path(__file__).with_name("two_gpus.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "libcuda.so"], check=True)
    result = python(ON_TWO_GPUS, LD_LIBRARY_PATH=str(tmp_path))
    assert (result.returncode, result.stderr) == (0, "")
