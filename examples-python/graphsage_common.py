"""What the GraphSAGE examples share: the data, the model, and the loops that train and test it.

The data is a safetensors file, the same as for examples-c/train_graphsage.c, whose first lines say
how to write one for Cora. With no file, a graph of communities is made up.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import torch

import tenon

FANOUTS, ALL_NEIGHBORS, BATCH_SIZE = [10, 10], [-1, -1], 70
HIDDEN, DROPOUT, LEARNING_RATE, WEIGHT_DECAY = 64, 0.5, 0.01, 5e-4
EPOCHS, EPOCHS_FOR_COMMUNITIES = 100, 12


class NodeData(NamedTuple):
    """A graph whose nodes are to be classified. Each source takes the mean of its targets."""

    sources: torch.Tensor
    targets: torch.Tensor
    x: torch.Tensor
    y: torch.Tensor
    train: torch.Tensor
    test: torch.Tensor


def parse_arguments(description: str | None) -> argparse.Namespace:
    """Gives `data`, `seed` and `epochs`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", nargs="?", type=Path, help="a safetensors file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int)
    options = parser.parse_args()
    if options.epochs is None:
        options.epochs = EPOCHS if options.data else EPOCHS_FOR_COMMUNITIES
    return options


def load_data(path: Path | None) -> NodeData:
    if path is None:
        return communities()
    arrays = tenon.load_safetensors(path)
    return NodeData(*(torch.tensor(arrays[name]) for name in NodeData._fields))


def communities(nodes: int = 280, classes: int = 4, degree: int = 8, width: int = 12) -> NodeData:
    """Most edges stay in a community. A node's own features only hint at which one it is in."""
    generator, ids = torch.Generator().manual_seed(0), torch.arange(nodes)
    sources = ids.repeat_interleave(degree)
    jumps = classes * torch.randint(nodes, sources.shape, generator=generator)
    jumps[torch.rand(sources.shape, generator=generator) < 0.1] = 1
    y = ids % classes
    hints = 0.4 * (torch.arange(width) % classes == y[:, None])
    x = 2 * torch.rand(nodes, width, generator=generator) - 1 + hints
    return NodeData(sources, (sources + jumps) % nodes, x, y, *ids.chunk(2))


def make_model(data: NodeData) -> torch.nn.Module:
    # Under PyTorch 2.16, PyG can be imported only once `tenon.compat` has done so.
    from torch_geometric.nn import GraphSAGE

    classes = int(data.y.max()) + 1
    return GraphSAGE(data.x.shape[1], HIDDEN, len(FANOUTS), classes, dropout=DROPOUT)


def train(model: torch.nn.Module, loader: Iterable[Any], epochs: int) -> None:
    """A batch has `x`, `edge_index` and `y`, and its first `batch_size` nodes are the seeds."""
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    model.train()
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(*scores_and_labels(model, batch)).backward()
            optimizer.step()


def count_correct(model: torch.nn.Module, loader: Iterable[Any]) -> int:
    model.eval()
    with torch.no_grad():
        pairs = (scores_and_labels(model, batch) for batch in loader)
        return sum(int((scores.argmax(1) == labels).sum()) for scores, labels in pairs)


def scores_and_labels(model: torch.nn.Module, batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
    return model(batch.x, batch.edge_index)[: batch.batch_size], batch.y[: batch.batch_size]


def report(correct: int, data: NodeData) -> None:
    print(f"Test accuracy: {correct / len(data.test):.1%}")
