"""What the benchmarks for a GPU share: the check that there is one, and their verdicts."""

from __future__ import annotations

import sys
from typing import NamedTuple, NoReturn

import torch

import tenon

MISSED_STATUS = 3


class Target(NamedTuple):
    name: str
    found: float
    least: float


def real_gpu() -> str:
    """Its name. The emulator is refused, since its times would mean nothing."""
    name = tenon.devices().get("cuda:0", "")
    if not name or name.startswith("Emulated") or not torch.cuda.is_available():
        sys.exit("this needs a real GPU, and a PyTorch that can use it")
    return name


def conclude(targets: list[Target]) -> NoReturn:
    for name, found, least in targets:
        print(f"{'met' if found >= least else 'MISSED'}: {name} is {found:.2f}, for {least:g}")
    sys.exit(0 if all(found >= least for _, found, least in targets) else MISSED_STATUS)
