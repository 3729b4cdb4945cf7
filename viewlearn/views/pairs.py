"""View makers: each turns a batch into a pair of RGB views, on the device."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from viewlearn.sizes import Size
from viewlearn.views.augment import Augment
from viewlearn.views.resample import planes, resample, window

CROP_AREA = 0.2  # The usual least share of an image in a contrastive view

Pair = tuple[Tensor, Tensor]
ViewMaker = Callable[[Tensor], Pair]


@dataclass(frozen=True)
class TwoCrops:
    """Two independent augmentations of each image."""

    augment: Augment

    def __call__(self, pixels: Tensor) -> Pair:
        images = planes(pixels)
        return self.augment.of_planes(images), self.augment.of_planes(images)


@dataclass(frozen=True)
class TwoPatches:
    """Two patches of one image, `offset` apart along both axes. Lengths are shares of the image's side."""

    size: Size
    side: float
    offset: float

    def __call__(self, pixels: Tensor) -> Pair:
        images = planes(pixels)
        corner = torch.rand(2, len(images), device=images.device) * (1 - self.side - self.offset)
        # The pair lies on either diagonal, in either order.
        shift = torch.randint_like(corner, 2) * self.offset
        return self._patch(images, corner + shift), self._patch(images, corner + self.offset - shift)

    def _patch(self, images: Tensor, corner: Tensor) -> Tensor:
        side = torch.full_like(corner[0], self.side)
        rows, columns = (window(corner[axis], side, images.shape[2 + axis], self.size[axis]) for axis in (0, 1))
        return resample(images, rows, columns)
