"""Encoders map RGB images (N, 3, size, size) in [0, 1] to features (N, width).

Each also has `pair`, which encodes the two views of a contrastive pair, with features `view_widths` wide.
"""

import torch
from torch import Tensor, nn

from viewlearn.models.config import EncoderConfig
from viewlearn.models.towers import build_tower, feature_width, normalization
from viewlearn.views.color import ColorTransform


class PlainEncoder(nn.Module):
    """One tower, which both views share."""

    mean: Tensor
    deviation: Tensor
    shares_tower = True

    def __init__(self, config: EncoderConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        self.tower = build_tower(config, 3, pretrained)
        for name, value in zip(("mean", "deviation"), normalization(self.tower), strict=True):
            self.register_buffer(name, value)
        self.width = feature_width(self.tower)
        self.view_widths = (self.width, self.width)

    def forward(self, images: Tensor) -> Tensor:
        return self.tower(_for_convolution((images - self.mean).div_(self.deviation)))

    def pair(self, first: Tensor, second: Tensor) -> tuple[Tensor, ...]:
        return self(torch.cat([first, second])).chunk(2)


class SplitEncoder(nn.Module):
    """A color transform, a tower for its first channel, and a tower for the other two."""

    shares_tower = False

    def __init__(self, config: EncoderConfig, pretrained: bool = False) -> None:
        super().__init__()
        assert config.color is not None
        self.config = config
        self.color = ColorTransform(config.color.space, config.color.flow, config.color.whiten)
        self.towers = nn.ModuleList(build_tower(config, channels, pretrained) for channels in (1, 2))
        self.view_widths = (feature_width(self.towers[0]), feature_width(self.towers[1]))
        self.width = sum(self.view_widths)

    def forward(self, images: Tensor) -> Tensor:
        channels = self.color(images)
        return torch.cat(self.encode(channels, channels), 1)

    def pair(self, first: Tensor, second: Tensor) -> tuple[Tensor, ...]:
        return self.encode(self.color(first), self.color(second))

    def encode(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """The features of one batch's first view and of another's second, both already transformed."""
        return self.towers[0](_for_convolution(first[:, :1])), self.towers[1](_for_convolution(second[:, 1:]))


Encoder = PlainEncoder | SplitEncoder


def build_encoder(config: EncoderConfig, pretrained: bool = False) -> Encoder:
    encoder = (SplitEncoder if config.color else PlainEncoder)(config, pretrained)
    return encoder.to(memory_format=torch.channels_last)


def _for_convolution(images: Tensor) -> Tensor:
    """Channels last and in the autocast type, by one copy."""
    kind = images.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else images.dtype
    return images.to(dtype, memory_format=torch.channels_last, copy=True)
