"""Encoders map RGB images (N, 3, *image_size) in [0, 1] to features (N, width).

The first `pooled_width` of them are the last layer's. Each also has `pair`, which encodes the two views of a
contrastive pair, with features `view_widths` wide.
"""

from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from viewlearn.models.config import EncoderConfig
from viewlearn.models.custom import CUSTOM
from viewlearn.models.towers import build_tower, feature_width, layer_width, normalization
from viewlearn.views.color import ColorTransform
from viewlearn.views.resample import window


class PlainEncoder(nn.Module):
    """One tower, which both views share."""

    mean: Tensor
    deviation: Tensor
    shares_tower = True

    def __init__(self, config: EncoderConfig, pretrained: bool | Path = False, module: nn.Module | None = None) -> None:
        super().__init__()
        self.config = config
        self.tower = build_tower(config, 3, pretrained, module)
        for name, value in zip(("mean", "deviation"), normalization(self.tower), strict=True):
            self.register_buffer(name, value)
        self.pooled_width = feature_width(self.tower)
        widths = [self.pooled_width, *(layer_width(self.tower, layer) * cells**2 for layer, cells in config.grids)]
        self.spans = list(pairwise(accumulate(widths, initial=0)))  # The columns of the pooled features and each grid
        self.width = sum(widths)
        self.view_widths = (self.width, self.width)

    def forward(self, images: Tensor) -> Tensor:
        images = _for_convolution((images - self.mean).div_(self.deviation), self.tower)
        if not self.config.grids:
            return self.tower(images)
        tower, layers = cast(Any, self.tower), sorted({layer for layer, _ in self.config.grids})
        last, maps = tower.forward_intermediates(images, indices=layers)
        grids = (_grid(maps[layers.index(layer)], cells) for layer, cells in self.config.grids)
        return torch.cat([tower.forward_head(last, pre_logits=True), *grids], 1)

    def pair(self, first: Tensor, second: Tensor) -> tuple[Tensor, ...]:
        return self(torch.cat([first, second])).chunk(2)


class SplitEncoder(nn.Module):
    """A color transform, a tower for its first channel, and a tower for the other two."""

    shares_tower = False

    def __init__(self, config: EncoderConfig, pretrained: bool | Path = False, module: nn.Module | None = None) -> None:
        super().__init__()
        assert config.color is not None
        self.config = config
        self.color = ColorTransform(config.color.space, config.color.flow, config.color.whiten)
        self.towers = nn.ModuleList(build_tower(config, channels, pretrained, module) for channels in (1, 2))
        self.view_widths = (feature_width(self.towers[0]), feature_width(self.towers[1]))
        self.width = self.pooled_width = sum(self.view_widths)

    def forward(self, images: Tensor) -> Tensor:
        channels = self.color(images)
        return torch.cat(self.encode(channels, channels), 1)

    def pair(self, first: Tensor, second: Tensor) -> tuple[Tensor, ...]:
        return self.encode(self.color(first), self.color(second))

    def encode(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """The features of one batch's first view and of another's second, both already transformed."""
        one, two = self.towers
        return one(_for_convolution(first[:, :1], one)), two(_for_convolution(second[:, 1:], two))


Encoder = PlainEncoder | SplitEncoder


def build_encoder(config: EncoderConfig, pretrained: bool | Path = False, module: nn.Module | None = None) -> Encoder:
    """The arguments after the first are those of `build_tower`."""
    encoder = (SplitEncoder if config.color else PlainEncoder)(config, pretrained, module)
    return encoder if config.architecture == CUSTOM else encoder.to(memory_format=torch.channels_last)


def _grid(maps: Tensor, cells: int) -> Tensor:
    """Feature maps (N, C, H, W), shrunk to cells × cells and flattened."""
    start, length = torch.zeros(1, device=maps.device), torch.ones(1, device=maps.device)
    rows, columns = (window(start, length, side, cells)[0] for side in maps.shape[2:])
    shrinking = (rows[:, None, :, None] * columns[:, None]).reshape(cells**2, -1)
    return (shrinking.to(maps.dtype) @ maps.flatten(2).transpose(1, 2)).flatten(1)


def _for_convolution(images: Tensor, tower: nn.Module) -> Tensor:
    """Channels last and in the autocast type or else the tower's, by one copy."""
    kind = images.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else next(tower.parameters()).dtype
    return images.to(dtype, memory_format=torch.channels_last, copy=True)
