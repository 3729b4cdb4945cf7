"""Linear layers in int8, on oneDNN's kernels. A CPU with VNNI multiplies them twice as fast as bf16.

Each takes the `ranges` (3, inputs) of its inputs: their least, greatest and mean values.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from viewlearn import hardware

HEADROOM = 1.3  # Other images reach further than those that the ranges were measured on.
LEAST_GELU = -0.17


class Product:
    """`scale * linear(origin + step * codes)`, for uint8 codes."""

    def __init__(
        self, linear: nn.Linear, origin: Tensor | float, step: Tensor | float, mean: Tensor, scale: Tensor | float
    ) -> None:
        weight = linear.weight * step
        units = torch.maximum(weight.amax(1), -weight.amin(1)).clamp_min(1e-20) / 127
        weight.div_(units[:, None]).round_()
        # The bias takes up the origin, and what rounding the weights does to the mean input.
        bias = linear.bias + linear.weight @ mean - units * (weight @ ((mean - origin) / step))
        packed = torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), None)
        self.weights = packed, scale * units, torch.zeros(len(weight), dtype=torch.long), scale * bias

    def __call__(self, codes: Tensor, dtype: torch.dtype, then: str = "none", step: float = 1, zero: int = 0) -> Tensor:
        """`then` is an activation. Outputs in uint8 are codes again, for `step * (codes - zero)`."""
        return torch.ops.onednn.qlinear_pointwise(codes, 1.0, 0, *self.weights, step, zero, dtype, then, [], "none")


class Linear(nn.Module):
    """`scale * linear(norm(inputs))`, as `dtype`. A layer norm also shifts and stretches to the codes, at no cost."""

    def __init__(
        self,
        linear: nn.Linear,
        ranges: Tensor,
        norm: nn.LayerNorm | None = None,
        scale: Tensor | float = 1.0,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        least, greatest, mean = ranges
        spans = HEADROOM * (greatest - least)
        # A wide channel makes its weights large and the others coarse, so inputs and weights share the difference.
        spans = (spans.clamp_min(spans.median()) * spans.max()).sqrt().clamp_min(1e-6)
        origin, step = (least + greatest - spans) / 2, spans / 255
        self.product, self.dtype = Product(linear, origin, step, mean, scale), dtype
        self.gain, self.offset, self.epsilon = 1 / step, 0.5 - origin / step, norm.eps if norm else None
        if norm:
            self.gain, self.offset = self.gain * norm.weight, self.offset + self.gain * norm.bias

    def codes(self, inputs: Tensor) -> Tensor:
        if self.epsilon is None:
            stretched = torch.addcmul(self.offset, inputs, self.gain)
        else:
            stretched = torch.layer_norm(inputs, self.gain.shape, self.gain, self.offset, self.epsilon)
        return stretched.clamp_(0, 255).to(torch.uint8)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.product(self.codes(inputs), self.dtype)


class Perceptron(nn.Module):
    """`scale * second(gelu(first(inputs)))`. The first layer's kernel applies the GELU, and writes the second's codes.

    All hidden channels then share one step. Where their `ranges` are infinite, `second` stays in floating point.
    """

    def __init__(self, first: Linear, second: nn.Linear, ranges: Tensor, scale: Tensor | float = 1.0) -> None:
        super().__init__()
        _, greatest, mean = ranges
        self.first = first
        self.second: Any
        if greatest.isinf().any():
            self.second, self.hidden = Halved(second, scale), (hardware.training_dtype(), "gelu", 1.0, 0)
            return
        step = (greatest.max().clamp_min(1).item() - LEAST_GELU) / 255
        zero = round(-LEAST_GELU / step)
        product = Product(second, -zero * step, step, mean, scale)
        self.second, self.hidden = lambda codes: product(codes, torch.float32), (torch.uint8, "gelu", step, zero)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.second(self.first.product(self.first.codes(inputs), *self.hidden))


class Halved(nn.Module):
    """`scale * layer(inputs)` in float32, by way of bf16 where the CPU has it."""

    def __init__(self, layer: nn.Module, scale: Tensor | float = 1.0) -> None:
        super().__init__()
        self.layer, self.scale = copy.deepcopy(layer).to(hardware.training_dtype()), scale

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layer(inputs.to(hardware.training_dtype())).float().mul_(self.scale)
