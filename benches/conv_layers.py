"""The distinct convolutions of torchvision's networks."""

from __future__ import annotations

from typing import NamedTuple

import torch
import torchvision

NETWORKS = ["resnet50", "mobilenet_v2"]


class Layer(NamedTuple):
    """A convolution whose image and filter are square."""

    side: int
    channels: int
    filters: int
    size: int
    stride: int
    padding: int
    dilation: int
    groups: int

    def __str__(self) -> str:
        if self.groups == self.channels == self.filters:
            channels = f"{self.channels}dw"
        else:
            channels = f"{self.channels}-{self.filters}" + f"g{self.groups}" * (self.groups > 1)
        dilation = f"d{self.dilation}" * (self.dilation > 1)
        return f"{self.side}:{channels}:{self.size}x{self.size}s{self.stride}{dilation}"


def distinct_layers(network: str) -> list[Layer]:
    """In the order of their first use on a 224 x 224 image."""
    layers: list[Layer] = []

    def record(conv: torch.nn.Conv2d, inputs: tuple[torch.Tensor, ...]) -> None:
        pairs = (inputs[0].shape[2:], conv.kernel_size, conv.stride, conv.padding, conv.dilation)
        if any(first != second for first, second in pairs):
            raise SystemExit(f"{network} has {conv}; expected only square layers")
        side, size, stride, padding, dilation = (int(pair[0]) for pair in pairs)
        channels = (conv.in_channels, conv.out_channels)
        layers.append(Layer(side, *channels, size, stride, padding, dilation, conv.groups))

    with torch.device("meta"):  # Only shapes are computed.
        model = torchvision.models.get_model(network).eval()
        for module in model.modules():
            if isinstance(module, torch.nn.Conv2d):
                module.register_forward_pre_hook(record)
        model(torch.empty(1, 3, 224, 224))
    return list(dict.fromkeys(layers))
