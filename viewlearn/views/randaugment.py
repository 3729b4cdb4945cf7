"""RandAugment for a batch: timm's fifteen operations at magnitude 10, two per image, each with chance 0.5."""

import math
from collections.abc import Callable
from functools import partial

import torch
from kornia import enhance
from torch import Tensor
from torch.nn import functional as F

from viewlearn.views import jitter

ENHANCE = 1.9
COS, SIN = math.cos(math.radians(30)), math.sin(math.radians(30))


def equalize(images: Tensor) -> Tensor:
    """Flatten each channel's histogram, by Pillow's rule."""
    levels = (images * 255).round().long().flatten(2)
    counts = images.new_zeros(*levels.shape[:2], 256).scatter_add_(2, levels, torch.ones_like(images).flatten(2))
    step = (levels.shape[2] - counts.gather(2, levels.amax(2, keepdim=True))) // 255
    table = ((counts.cumsum(2) - counts + step // 2) // step.clamp(min=1)).clamp(max=255)
    return (torch.where(step > 0, table.gather(2, levels), levels) / 255).reshape(images.shape)


def autocontrast(images: Tensor) -> Tensor:
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    return torch.where(high > low, (images - low) / (high - low), images)


def warp(images: Tensor, fixed: list[list[float]], signed: list[list[float]]) -> Tensor:
    """The affine map `fixed ± signed`, in coordinates from −1 to 1, over a gray ground."""
    sign = torch.randint(2, (len(images), 1, 1), device=images.device) * 2 - 1
    matrices = images.new_tensor(fixed) + sign * images.new_tensor(signed)
    grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
    return F.grid_sample(images - 0.5, grid, align_corners=False) + 0.5


_slide = partial(warp, fixed=[[1, 0, 0], [0, 1, 0]])
OPERATIONS: tuple[Callable[[Tensor], Tensor], ...] = (
    autocontrast,
    equalize,
    enhance.invert,
    lambda images: enhance.posterize(images, 4),
    lambda images: images,  # Solarize: at this magnitude its threshold is 256, above every pixel.
    lambda images: torch.where(images < 0.5, images + 110 / 255, images),
    lambda images: jitter.saturation(images, images.new_tensor([ENHANCE])),
    lambda images: jitter.contrast(images, images.new_tensor([ENHANCE])),
    lambda images: jitter.brightness(images, images.new_tensor([ENHANCE])),
    lambda images: enhance.sharpness(images, ENHANCE),
    partial(warp, fixed=[[COS, 0, 0], [0, COS, 0]], signed=[[0, SIN, 0], [-SIN, 0, 0]]),
    partial(_slide, signed=[[0, 0.3, 0], [0, 0, 0]]),
    partial(_slide, signed=[[0, 0, 0], [0.3, 0, 0]]),
    partial(_slide, signed=[[0, 0, 0.9], [0, 0, 0]]),
    partial(_slide, signed=[[0, 0, 0], [0, 0, 0.9]]),
)


@torch.compiler.disable
def randaugment(images: Tensor) -> Tensor:
    result = images.to(torch.float32, copy=True)
    with torch.autocast(images.device.type, enabled=False):
        for _ in range(2):
            # Drawn on the host, so that sorting the images by operation never waits for a GPU.
            drawn = torch.randint(2 * len(OPERATIONS), (len(images),))
            for number, operation in enumerate(OPERATIONS):
                chosen = (drawn == number).nonzero()[:, 0].to(images.device, non_blocking=True)
                if len(chosen):
                    result[chosen] = operation(result[chosen]).clamp(0, 1)
    return result.to(images.dtype)
