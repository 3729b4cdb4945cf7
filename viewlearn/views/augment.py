"""Random changes, drawn for each image and applied by the batch, on the device."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from viewlearn.views import jitter
from viewlearn.views.resample import gaussian, planes, resample, window


@dataclass(frozen=True)
class Augment:
    """uint8 (N, H, W, 3) → (N, 3, size, size) in [0, 1]. Each change is off by default."""

    size: int
    crop_area: float = 1.0
    flip: bool = False
    jitter: float = 0.0
    blur: float = 0.0
    randaugment: bool = False
    gray: float = 0.0

    def __call__(self, pixels: Tensor) -> Tensor:
        return self.of_planes(planes(pixels))

    def of_planes(self, images: Tensor) -> Tensor:
        images = resample(images, *self._matrices(images))
        if self.jitter:
            images = self._jittered(images)
        if self.randaugment:
            from viewlearn.views.randaugment import randaugment  # kornia is slow to import.

            images = randaugment(images)
        if self.gray:
            images = jitter.saturation(images, _uniform(images) >= self.gray)
        return images

    def _matrices(self, images: Tensor) -> tuple[Tensor, Tensor]:
        area = _uniform(images, self.crop_area, 1)
        # Aspect ratios run from 3/4 to 4/3, as far as a crop of that area fits inside the image.
        ratio = (_uniform(images, -1, 1) * (-area.log()).clamp(max=math.log(4 / 3))).exp()
        height, width = (area / ratio).sqrt(), (area * ratio).sqrt()
        top, left = _uniform(images) * (1 - height), _uniform(images) * (1 - width)
        if self.flip:
            mirrored = _uniform(images) < 0.5
            left, width = left + mirrored * width, torch.where(mirrored, -width, width)
        rows = window(top, height, images.shape[2], self.size)
        columns = window(left, width, images.shape[3], self.size)
        if not self.blur:
            return rows, columns
        blur = gaussian(_uniform(images, 0.1, 2) * (_uniform(images) < self.blur), self.size)
        return blur @ rows, blur @ columns

    def _jittered(self, images: Tensor) -> Tensor:
        chosen = _uniform(images) < 0.8
        reach = 0.8 * self.jitter
        for change in (jitter.brightness, jitter.contrast, jitter.saturation):
            images = change(images, 1 + chosen * _uniform(images, -min(reach, 1), reach))
        return jitter.hue(images, chosen * _uniform(images, -reach / 4, reach / 4))


def _uniform(images: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """One draw for each image."""
    return low + (high - low) * torch.rand(len(images), device=images.device)
