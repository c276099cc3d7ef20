"""A training step of one classifier, by SGD with momentum, in Tenon and in PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

LEARNING_RATE, MOMENTUM, CLASSES = 1e-3, 0.9, 1000

Step = Callable[[], float]
"""Trains on the same batch again, and gives the loss."""


class Job(NamedTuple):
    network: str
    model: str
    """The path of its export for training."""
    batch: int
    side: int
    threads: int

    def feeds(self) -> dict[str, NDArray[Any]]:
        random = np.random.default_rng(0)
        images = random.standard_normal((self.batch, 3, self.side, self.side), dtype=np.float32)
        return {"image": images, "labels": random.integers(CLASSES, size=self.batch)}


def in_tenon(job: Job) -> Step:
    import tenon

    scheduler = tenon.Scheduler(Path(job.model), training=True, threads=job.threads)
    optimizer, feeds = tenon.Sgd(LEARNING_RATE, momentum=MOMENTUM), job.feeds()

    def step() -> float:
        loss = float(scheduler.forward(feeds)["loss"])
        optimizer.step(scheduler, scheduler.backward())
        return loss

    return step


def in_pytorch(job: Job, channels_last: bool) -> Step:
    import models
    import torch

    torch.set_num_threads(job.threads)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    network = models.for_training(job.network).to(memory_format=layout)
    optimizer = torch.optim.SGD(network.parameters(), LEARNING_RATE, MOMENTUM, fused=True)
    images, labels = map(torch.from_numpy, job.feeds().values())
    images = images.contiguous(memory_format=layout)

    def step() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(images), labels)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


TRAINERS: dict[str, Callable[[Job], Step]] = {
    "Tenon": in_tenon,
    "PyTorch": partial(in_pytorch, channels_last=False),
    "PyTorch, channels last": partial(in_pytorch, channels_last=True),
}
