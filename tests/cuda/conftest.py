"""These tests run on whichever CUDA driver the loader finds, which may be the emulator."""

import pytest
from gpu import GPU, IS_EMULATED, IS_SMALL

import tenon


def pytest_configure(config):
    config.addinivalue_line("markers", "emulator: needs the emulator's switches or checks")
    config.addinivalue_line("markers", "two_gpus: needs a second GPU")
    config.addinivalue_line("markers", "large: too slow for the emulator and for compute-sanitizer")


def pytest_collection_modifyitems(items):
    """A test that comes from the CPU's suites runs once, not once for each instruction set."""

    def is_repeat(item):
        isa = item.callspec.params.get("isa") if hasattr(item, "callspec") else None
        return item.path.name.startswith("test_cpu_") and isa not in (None, "portable")

    items[:] = [item for item in items if not is_repeat(item)]


def pytest_runtest_setup(item):
    devices = tenon.devices()
    if GPU not in devices:
        pytest.skip("there is no CUDA device")
    if item.get_closest_marker("two_gpus") and "cuda:1" not in devices:
        pytest.skip("there is no second GPU")
    if item.get_closest_marker("emulator") and not IS_EMULATED:
        pytest.skip("the driver is not the emulator")
    if item.get_closest_marker("large") and IS_SMALL:
        pytest.skip("it is too large to be emulated or sanitized")
