"""Color changes of images (N, 3, H, W) in [0, 1], each by its own amount (N,), as torchvision defines them."""

import torch
from torch import Tensor


def luma(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    return (red * 0.299).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _per_image(amount: Tensor, images: Tensor) -> Tensor:
    return amount.to(images.dtype)[:, None, None, None]


def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return (images * _per_image(factor, images)).clamp_(max=1)


def contrast(images: Tensor, factor: Tensor) -> Tensor:
    mean = luma(images.mean((2, 3), keepdim=True))
    return (images - mean).mul_(_per_image(factor, images)).add_(mean).clamp_(0, 1)


def saturation(images: Tensor, factor: Tensor) -> Tensor:
    gray = luma(images)
    return (images - gray).mul_(_per_image(factor, images)).add_(gray).clamp_(0, 1)


def hue(images: Tensor, turns: Tensor) -> Tensor:
    """Turn HSV's hue by up to half a turn either way, with no branch on which channel is largest."""
    red, green, blue = images.split(1, dim=1)
    low = red.minimum(green).minimum(blue)
    chroma = red.maximum(green).maximum(blue).sub_(low)
    # The distance round the hexagon from red, in sixths of a turn: 1 at yellow and magenta, 3 at cyan.
    high, other = green.maximum(blue), green.minimum(blue)
    away = (high - low).add_((high - red).clamp_(min=0)).add_(other - low).div_(chroma.clamp(min=1e-4))
    sixths = away.copysign_(green - blue).add_(_per_image(6 * turns, images))
    primaries = torch.arange(-2, 3, 2, dtype=images.dtype, device=images.device).roll(-1)[:, None, None]
    apart = (sixths - primaries).abs_()
    # A channel is full within one sixth of its primary, and empty from two sixths on.
    level = apart.sub_(6).abs_().sub_(3).abs_().sub_(1).clamp_(0, 1)
    return level.mul_(chroma).add_(low)
