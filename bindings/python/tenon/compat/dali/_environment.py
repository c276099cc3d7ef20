"""DALI's environment variables. A value that cannot be taken as it stands draws a warning."""

from __future__ import annotations

import math
import os
import re
import warnings

_HOST, _DEVICE = "host_growth_factor", "device_growth_factor"

# Each with its range and its settings. A later one beats an earlier one.
_NUMBERS = (
    ("DALI_HOST_BUFFER_SHRINK_THRESHOLD", 0.0, 1.0, ["shrink_threshold"]),
    ("DALI_BUFFER_GROWTH_FACTOR", 1.0, 4.0, [_HOST, _DEVICE]),
    ("DALI_HOST_BUFFER_GROWTH_FACTOR", 1.0, 4.0, [_HOST]),
    ("DALI_DEVICE_BUFFER_GROWTH_FACTOR", 1.0, 4.0, [_DEVICE]),
)

_WORDS = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def settings() -> dict[str, float | bool]:
    """The settings of a `BufferPolicy` that the variables give."""
    found: dict[str, float | bool] = {}
    for name, least, most, fields in _NUMBERS:
        if (number := _number(name, least, most)) is not None:
            found.update(dict.fromkeys(fields, number))
    if (restricted := _switch("DALI_RESTRICT_PINNED_MEM")) is not None:
        found["restrict_pinned_memory"] = restricted
    return found


def _number(name: str, least: float, most: float) -> float | None:
    text = os.environ.get(name, "").strip()
    if not text:
        return None
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    expected = f"a number from {least:g} to {most:g}"
    if math.isnan(number):
        _warn(name, expected, "It is ignored")
        return None
    clamped = min(max(number, least), most)
    if clamped != number:
        _warn(name, expected, f"It is taken as {clamped:g}")
    return clamped


def _switch(name: str) -> bool | None:
    text = os.environ.get(name, "").strip().lower()
    if integer := re.match(r"[+-]?([0-9]+)", text):
        return bool(integer[1].strip("0"))
    if text and text not in _WORDS:
        _warn(name, f"an integer or one of {', '.join(_WORDS)}", "It is ignored")
    return _WORDS.get(text)


def _warn(name: str, expected: str, outcome: str) -> None:
    message = f"{name} is {os.environ[name]!r}; expected {expected}. {outcome}."
    warnings.warn(message, RuntimeWarning, stacklevel=2)
