"""What this build of the library and this machine have, by name."""

from __future__ import annotations

import itertools
import re
from ctypes import c_int32, c_size_t

from . import _arguments, _library, _types
from ._errors import InvalidArgumentError

__version__: str = _library.version().decode()

_DEVICE_TYPES = {"cpu": _types.TENON_DEVICE_CPU, "cuda": _types.TENON_DEVICE_CUDA}
_ISAS: dict[str, int] = {
    _library.isa_name(code).decode(): code
    for code in itertools.takewhile(_library.isa_name, itertools.count(1))
}


def operators() -> list[str]:
    """The ONNX operator types that Tenon runs, sorted."""
    return [_library.operator_name_at(index).decode() for index in range(_library.operator_count())]


def passes() -> dict[str, str]:
    """What each graph pass does, in the order that they run. A session can disable any of them."""
    return {
        _library.pass_name_at(index).decode(): _library.pass_summary_at(index).decode()
        for index in range(_library.pass_count())
    }


def isas() -> list[str]:
    """The instruction sets that this machine has kernels for. The last is the fastest."""
    return [name for name, code in _ISAS.items() if _library.isa_is_available(code)]


def devices() -> dict[str, str]:
    """Each device, such as "cpu:0", with its maker's name for it."""
    return {
        device_label(code, index): _library.get_string(_library.device_name, code, index)
        for code in _DEVICE_TYPES.values()
        for index in range(_library.get_count(_library.device_count, code))
    }


def device_of_address(address: int) -> str:
    """The GPU whose memory holds an address, as in "cuda:0", or else "cpu:0"."""
    device_type, index = c_int32(), c_int32()
    _library.device_of_address(_arguments.integer(address, c_size_t, "address"), device_type, index)
    return device_label(device_type.value, index.value)


def device_codes(device: str) -> tuple[int, int]:
    """The type and index of a device such as "cpu" or "cuda:1"."""
    match = re.fullmatch(r"(\w+)(?::(\d+))?", _arguments.text(device, "device").decode())
    if match is None or match[1] not in _DEVICE_TYPES:
        raise InvalidArgumentError(f"device is {device!r}; expected 'cpu', 'cuda' or 'cuda:N'")
    return _DEVICE_TYPES[match[1]], _arguments.integer(int(match[2] or 0), c_int32, "device")


def device_label(device_type: int, index: int) -> str:
    return next(f"{name}:{index}" for name, code in _DEVICE_TYPES.items() if code == device_type)


def isa_code(isa: str | None) -> int:
    return _types.TENON_ISA_AUTO if isa is None else _arguments.choice(isa, _ISAS, "isa")
