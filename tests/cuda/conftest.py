"""These tests run on whichever CUDA driver the loader finds, which may be the emulator."""

import pytest

import tenon


def pytest_configure(config):
    config.addinivalue_line("markers", "emulator: needs the emulator's switches or checks")
    config.addinivalue_line("markers", "two_gpus: needs a second GPU")


def pytest_runtest_setup(item):
    devices = tenon.devices()
    if "cuda:0" not in devices:
        pytest.skip("there is no CUDA device")
    if item.get_closest_marker("two_gpus") and "cuda:1" not in devices:
        pytest.skip("there is no second GPU")
    if item.get_closest_marker("emulator") and not devices["cuda:0"].startswith("Emulated"):
        pytest.skip("the driver is not the emulator")
