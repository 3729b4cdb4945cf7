"""Random changes, drawn for each image and applied by the batch, on the device."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from viewlearn.sizes import Size
from viewlearn.views import jitter
from viewlearn.views.resample import gaussian, planes, resample, window

DRAWS = 13  # Uniform numbers for each image: seven for its geometry, five for its colors and one for gray


@dataclass(frozen=True)
class Augment:
    """uint8 (N, H, W, 3) → (N, 3, *size) in [0, 1]. Each change is off by default."""

    size: Size
    crop_area: float = 1.0
    flip: bool = False
    jitter: float = 0.0
    blur: float = 0.0
    randaugment: bool = False
    gray: float = 0.0
    bicubic: bool = False
    shift: float = 0.0  # How far a view may reach past the image's edge, as a share of its side

    def __call__(self, pixels: Tensor, draws: Tensor | None = None) -> Tensor:
        """`draws` (DRAWS, N) in [0, 1) fix the changes, which are otherwise random."""
        return self.of_planes(planes(pixels), draws)

    def of_planes(self, images: Tensor, draws: Tensor | None = None) -> Tensor:
        if draws is None:
            draws = torch.rand(DRAWS, len(images), device=images.device)
        images = resample(images, *self._matrices(images, draws[:7]))
        if self.jitter:
            images = self._jittered(images, draws[7:12])
        if self.randaugment:
            from viewlearn.views.randaugment import randaugment  # kornia is slow to import.

            images = randaugment(images)
        if self.gray:
            images = jitter.saturation(images, draws[12] >= self.gray)
        return images

    @staticmethod
    def certain(draws: Tensor) -> Tensor:
        """These draws, but with no image spared the flip, the blur, the jitter or gray."""
        return draws.index_fill(0, torch.tensor([4, 5, 7, 12]), 0)

    def _matrices(self, images: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        area, shape, top, left, facing, blurred, sigma = draws.unbind()
        area = _between(self.crop_area, 1, area)
        # Aspect ratios change by 3/4 to 4/3, as far as a crop of that area fits inside the image.
        ratio = (_between(-1, 1, shape) * (-area.log()).clamp(max=math.log(4 / 3))).exp()
        height, width = (area / ratio).sqrt(), (area * ratio).sqrt()
        top, left = (_between(-self.shift, 1 - side + self.shift, at) for at, side in ((top, height), (left, width)))
        if self.flip:
            mirrored = facing < 0.5
            left, width = left + mirrored * width, torch.where(mirrored, -width, width)
        rows = window(top, height, images.shape[2], self.size[0], self.bicubic)
        columns = window(left, width, images.shape[3], self.size[1], self.bicubic)
        if not self.blur:
            return rows, columns
        sigma = _between(0.1, 2, sigma) * (blurred < self.blur)
        return gaussian(sigma, self.size[0]) @ rows, gaussian(sigma, self.size[1]) @ columns

    def _jittered(self, images: Tensor, draws: Tensor) -> Tensor:
        chosen, reach = draws[0] < 0.8, 0.8 * self.jitter
        for change, draw in zip(
            (jitter.brightness, jitter.contrast, jitter.saturation), draws[1:4].unbind(), strict=True
        ):
            images = change(images, 1 + chosen * _between(-min(reach, 1), reach, draw))
        return jitter.hue(images, chosen * _between(-reach / 4, reach / 4, draws[4]))


def _between(low: float, high: float | Tensor, draw: Tensor) -> Tensor:
    return low + (high - low) * draw
