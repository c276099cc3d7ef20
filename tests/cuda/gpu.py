"""What the tests know of the GPU, and how their arrays get there and back."""

import os

import tenon

GPU = "cuda:0"
IS_EMULATED = tenon.devices().get(GPU, "").startswith("Emulated")
IS_SMALL = IS_EMULATED or bool(os.environ.get("TENON_SMALL_TESTS"))
"""Whether to keep to few and small cases, as the emulator and compute-sanitizer need."""


def on_host(value):
    return value.to("cpu").numpy() if isinstance(value, tenon.Tensor) else value


def view_of(whole, base, view):
    """The part of a GPU's copy of `base` that `view` is of that array."""
    # Tenon cannot know that the two share memory.
    whole.synchronize()
    address = whole.address + view.ctypes.data - base.ctypes.data
    strides = [stride // view.itemsize for stride in view.strides]
    return tenon.Tensor.from_address(
        address, view.shape, view.dtype, device=whole.device, strides=strides, owner=whole
    )
