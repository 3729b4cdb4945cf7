"""An invertible map of color, the same at every pixel.

Colors are columns, of shape (3, pixels), so each 1×1 convolution is one matrix product.
Every layer starts as the identity.
"""

from typing import cast

import torch
from torch import Tensor, nn

# Adam moves every weight equally fast, so these factors set which parts of the flow learn first.
# With a slow upper triangle the second view sheds brightness before the first does. Otherwise a flow from RGB ends
# with one chroma channel alone, against brightness and the other, which probes worse.
UPPER_PACE = 0.1
# Fast couplings bury a channel under a function of the others, where no whitening can recover it.
COUPLING_PACE = 1 / 80


class Mix(nn.Module):
    """y = L·diag(exp s)·U·x with unit triangles L and U. s = 0 preserves volume."""

    def __init__(self, preserve_volume: bool) -> None:
        super().__init__()
        self.triangles = nn.Parameter(torch.zeros(3, 3))
        self.scale = None if preserve_volume else nn.Parameter(torch.zeros(3))

    def log_scale(self) -> Tensor:
        return self.triangles.new_zeros(3) if self.scale is None else self.scale.tanh()

    def matrix(self) -> Tensor:
        eye = torch.eye(3, dtype=self.triangles.dtype, device=self.triangles.device)
        return (eye + self.triangles.tril(-1)) * self.log_scale().exp() @ (eye + UPPER_PACE * self.triangles.triu(1))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.matrix() @ x, self.log_scale().sum()

    def inverse(self, y: Tensor) -> Tensor:
        return torch.linalg.solve(self.matrix(), y)


class Coupling(nn.Module):
    """y_c = x_c·exp s(others) + t(others), with |s| < 1. s = 0 preserves volume."""

    own: Tensor

    def __init__(self, channel: int, hidden: int, preserve_volume: bool) -> None:
        super().__init__()
        self.channel = channel
        self.register_buffer("own", torch.eye(3)[:, channel, None], persistent=False)
        self.weight = nn.Parameter(torch.randn(hidden, 3))
        self.bias = nn.Parameter(torch.randn(hidden, 1) / 2)
        self.shift = nn.Parameter(torch.zeros(1, hidden))
        self.scale = None if preserve_volume else nn.Parameter(torch.zeros(1, hidden))

    def hidden(self, x: Tensor) -> Tensor:
        # Masking the weights, and adding through `own` below, spares slicing and joining the pixels.
        return torch.addmm(self.bias, self.weight * (1 - self.own.T), x).relu_()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(x)
        y = torch.addmm(x, COUPLING_PACE * self.own @ self.shift, hidden)
        if self.scale is None:
            return y, x.new_zeros(())
        log_scale = (COUPLING_PACE * self.scale @ hidden).tanh()
        return torch.addmm(y, self.own, x[self.channel] * log_scale.expm1()), log_scale[0]

    def inverse(self, y: Tensor) -> Tensor:
        hidden = self.hidden(y)
        x = y - COUPLING_PACE * self.own @ self.shift @ hidden
        return x if self.scale is None else x * (-self.own * (COUPLING_PACE * self.scale @ hidden).tanh()).exp()


class Flow(nn.Module):
    """A mix, then a coupling, for each of the three channels."""

    def __init__(self, preserve_volume: bool = True, hidden: int = 8) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            layer
            for channel in range(3)
            for layer in (Mix(preserve_volume), Coupling(channel, hidden, preserve_volume))
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The new colors (3, P), and log |det ∂y/∂x| at each pixel (P,)."""
        log_determinant = x.new_zeros(())
        for layer in self.layers:
            x, change = layer(x)
            log_determinant = log_determinant + change
        return x, log_determinant.expand(x.shape[1])

    def inverse(self, y: Tensor) -> Tensor:
        for layer in reversed(self.layers):
            y = cast(Mix | Coupling, layer).inverse(y)
        return y
