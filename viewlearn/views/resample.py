"""Crop, flip, antialiased resize and blur for a whole batch.

Each is linear along each axis, so together they are two small matrices per image: `rows @ image @ columnsᵀ`.
"""

import torch
from torch import Tensor
from torch.nn import functional

from viewlearn.sizes import Size


def window(start: Tensor, length: Tensor, source: int, size: int, bicubic: bool = False) -> Tensor:
    """Matrices (N, size, source) that resize the spans [start, start + length) to `size`, as Pillow's filters do.

    Spans are shares of the source's side. A negative length runs backwards, which mirrors. Past the source's
    ends, its edge is repeated.
    """
    step = (length * source / size)[:, None, None]
    centers = start[:, None, None] * source + step * (torch.arange(size, device=start.device)[:, None] + 0.5)
    distance = (torch.arange(source, device=start.device) + 0.5 - centers.clamp_(0, source)).abs_()
    reach = step.abs().clamp(min=1)
    weights = _keys(distance / reach) if bicubic else (reach - distance).clamp_(min=0)
    return weights.div_(weights.sum(-1, keepdim=True))


def _keys(x: Tensor) -> Tensor:
    """Keys' cubic kernel, with a = −½."""
    return torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2)


def gaussian(sigma: Tensor, size: int) -> Tensor:
    """Matrices (N, size, size) that blur by `sigma` pixels. Zero is no blur."""
    positions = torch.arange(size, device=sigma.device)
    distance = (positions[:, None] - positions) / sigma.clamp(min=1e-3)[:, None, None]
    # Cut off at four sigmas, since the far tail would be denormal numbers, which CPUs multiply slowly.
    weights = (-0.5 * distance.square().clamp_(max=16)).exp_() * (distance.abs() < 4)
    return weights / weights.sum(-1, keepdim=True)


def planes(pixels: Tensor) -> Tensor:
    """uint8 (N, H, W, 3) as floats (N, 3, H, W) from 0 to 255, in the autocast type. bf16 holds them exactly."""
    kind = pixels.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
    return pixels.permute(0, 3, 1, 2).to(dtype, memory_format=torch.contiguous_format)


def resample(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Apply the matrices to `planes`, giving images (N, 3, height, width) in [0, 1]."""
    narrow = torch.bmm(images.flatten(1, 2), columns.transpose(1, 2)).unflatten(1, (3, -1))
    return ((rows / 255)[:, None] @ narrow).clamp_(0, 1)


def whole(pixels: Tensor, size: Size, bicubic: bool = False) -> Tensor:
    """Whole images, uint8 (N, H, W, 3), as (N, 3, *size) in [0, 1]."""
    images = pixels.permute(0, 3, 1, 2).float() / 255
    if pixels.shape[1:3] == size:
        return images
    start, length = images.new_zeros(1), images.new_ones(1)
    rows, columns = (window(start, length, *sides, bicubic)[0] for sides in zip(pixels.shape[1:3], size, strict=True))
    return (rows @ (images @ columns.T)).clamp_(0, 1)


def whole_in_uint8(pixels: Tensor, size: Size, bicubic: bool = False) -> Tensor:
    """`whole` to about a gray level, and on a CPU up to twenty times as fast."""
    mode = "bicubic" if bicubic else "bilinear"
    return functional.interpolate(pixels.permute(0, 3, 1, 2), size, mode=mode, antialias=True) / 255
