"""One operator of one layer, as calls of Tenon and of PyTorch whose results have been compared."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from conv_layers import Layer
from numpy.typing import NDArray

import tenon
from tenon import conv

Call = Callable[[], Any]

# The most that a result may differ from PyTorch's, as a share of its largest.
TOLERANCE = 2e-4
INPUT_ZERO_POINT = OUTPUT_ZERO_POINT = 128


def channels_last(tensor: torch.Tensor) -> NDArray[Any]:
    """The same memory, as Tenon's NHWC or KRSC."""
    return np.asarray(tensor.permute(0, 2, 3, 1).numpy())


def random_tensor(shape: tuple[int, ...]) -> torch.Tensor:
    """A channels-last tensor, from its NHWC shape."""
    return torch.empty(shape).uniform_(-1, 1).permute(0, 3, 1, 2)


def aligned(array: NDArray[Any]) -> tenon.Tensor:
    """A copy that starts on a cache line, as PyTorch's tensors do."""
    return tenon.Tensor(array).copy()


class Case:
    """The tensors of a layer. Both libraries read the same memory."""

    def __init__(self, layer: Layer, batch: int, threads: int) -> None:
        self.layer, self.threads = layer, threads
        self.geometry: dict[str, Any] = {
            "stride": (layer.stride,) * 2,
            "padding": (layer.padding,) * 2,
            "dilation": (layer.dilation,) * 2,
            "groups": layer.groups,
        }
        x_shape = (batch, layer.side, layer.side, layer.channels)
        w_shape = (layer.filters, layer.size, layer.size, layer.channels // layer.groups)
        self.problem = conv.Problem(x_shape, w_shape, **self.geometry)
        self.x, self.w, self.dy = map(random_tensor, (x_shape, w_shape, self.problem.y_shape))

    def planned(self, operator: str, **options: Any) -> tuple[conv.Plan, Call]:
        """A plan, and a run of it with packed weights, its own workspace and a kept result."""
        plan = conv.Plan(self.problem, operator, threads=self.threads, **options)
        a, b = (tenon.Tensor(array) for array in self._operands(operator))
        return plan, prepared_run(plan, a, b)

    def one_shot(self, operator: str, **options: Any) -> Call:
        """A call on numpy arrays that plans, packs and allocates its result."""
        shape = () if operator == "fprop" else (self.problem.extent(operator, "c"),)
        arguments = (*self._operands(operator), *shape)
        keywords = {**self.geometry, **options, "threads": self.threads}
        return partial(getattr(conv, operator), *arguments, **keywords)

    def pytorch(self, operator: str) -> dict[str, Call]:
        """Each of PyTorch's ways to do it from plain weights."""
        stride, padding, dilation, groups = self.geometry.values()
        calls: dict[str, Call]
        if operator == "fprop":
            operands = (self.x, self.w, None)
            calls = {"conv2d": partial(torch.conv2d, *operands, stride, padding, dilation, groups)}
            if not self._takes_onednn(dilation):
                settings = (padding, stride, dilation, groups)
                calls["onednn"] = partial(torch.mkldnn_convolution, *operands, *settings)
            return calls
        calls = {"backward": self._backward(operator, dilation)}
        # Dilating a 1 x 1 filter changes nothing, except that PyTorch then hands it to oneDNN.
        if self.layer.size == 1 and not self._takes_onednn(dilation) and self._takes_onednn((2, 2)):
            calls["onednn"] = self._backward(operator, (2, 2))
        return calls

    def pytorch_packed(self) -> Call:
        """oneDNN's fprop with weights that are already in its own layout, as torch.compile has."""
        stride, padding, dilation, groups = self.geometry.values()
        settings, ops = (padding, stride, dilation, groups), torch.ops.mkldnn
        weights = ops._reorder_convolution_weight(self.w, *settings, self.x.shape)
        run = ops._convolution_pointwise.default
        return partial(run, self.x, weights, None, *settings, "none", [], "")

    def int8(self, isa: str) -> tuple[conv.Plan, Call]:
        """A checked fprop from uint8 to uint8, with a bias and a scale for each channel."""
        x, w = (self.x * 127).round(), (self.w * 127).round()
        sums = channels_last(torch.conv2d(x, w, None, *self.geometry.values()))
        scales = (100 / abs(sums).max(axis=(0, 1, 2))).astype(np.float32)
        bias = np.linspace(-20, 20, len(scales), dtype=np.float32)
        plan = conv.Plan(
            self.problem,
            dtype="uint8",
            output_dtype="uint8",
            input_zero_point=INPUT_ZERO_POINT,
            output_zero_point=OUTPUT_ZERO_POINT,
            threads=self.threads,
            isa=isa,
        )
        a = aligned(channels_last(x + INPUT_ZERO_POINT).astype(np.uint8))
        b = aligned(channels_last(w).astype(np.int8))
        run = prepared_run(plan, a, b, scales=aligned(scales), bias=aligned(bias))
        error = abs(np.asarray(run()) - (sums * scales + bias + OUTPUT_ZERO_POINT)).max()
        if not error <= 0.51:
            raise SystemExit(f"{self.layer} in int8 differs from PyTorch by {error:.2f} steps")
        return plan, run

    def check(self, operator: str, calls: dict[str, Call]) -> None:
        expected = _as_array(next(iter(self.pytorch(operator).values()))())
        for name, call in calls.items():
            error = abs(_as_array(call()) - expected).max() / abs(expected).max()
            if not error <= TOLERANCE:
                raise SystemExit(f"{operator} of {self.layer}: {name} is off by {error:.1e}")

    def _operands(self, operator: str) -> tuple[NDArray[Any], NDArray[Any]]:
        x, w, dy = map(channels_last, (self.x, self.w, self.dy))
        return {"fprop": (x, w), "dgrad": (dy, w), "wgrad": (dy, x)}[operator]

    def _backward(self, operator: str, dilation: tuple[int, int]) -> Call:
        stride, padding, _, groups = self.geometry.values()
        wanted = (operator == "dgrad", operator == "wgrad", False)
        settings = (None, stride, padding, dilation, False, (0, 0), groups, wanted)
        backward = torch.ops.aten.convolution_backward.default
        return lambda: backward(self.dy, self.x, self.w, *settings)[operator == "wgrad"]

    def _takes_onednn(self, dilation: tuple[int, int]) -> bool:
        stride, padding, _, groups = self.geometry.values()
        settings = (None, stride, padding, dilation, False, (0, 0), groups)
        backend = torch._C._select_conv_backend(self.x, self.w, *settings)
        return bool(backend == torch._C._ConvBackend.Mkldnn)


def prepared_run(plan: conv.Plan, a: tenon.Tensor, b: tenon.Tensor, **epilogue: Any) -> Call:
    has_weights = plan.operator != "wgrad"
    size = plan.packed_workspace_bytes if has_weights else plan.workspace_bytes
    return partial(
        plan.run,
        a,
        plan.pack_weights(b) if has_weights else b,
        out=tenon.Tensor.zeros(plan.shape("c"), plan.dtype("c")),
        workspace=tenon.Tensor.zeros([size], "uint8"),
        **epilogue,
    )


def _as_array(result: Any) -> NDArray[Any]:
    return channels_last(result) if isinstance(result, torch.Tensor) else np.asarray(result)
