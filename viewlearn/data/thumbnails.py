"""The small gray version of an image by which copies are found, and crops of it."""

import numpy as np
from PIL import Image

SIDE = 32
THUMBNAIL = np.dtype([("gray", np.uint8, (SIDE, SIDE)), ("color", np.uint8, (SIDE // 2, SIDE // 2, 3))])

# For each side that crops have, the width of the blur that hides where the thumbnail's own pixels lay
_BLUR = {SIDE // 2: 1.3, SIDE: 0.9}
_STEPS = 64  # Positions between two pixels


def thumbnail_of(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fields of a `THUMBNAIL`, for (H, W, 3) uint8 pixels."""
    image = Image.fromarray(pixels)
    gray = image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return np.asarray(gray), np.asarray(image.resize((SIDE // 2, SIDE // 2), Image.Resampling.BOX))


def _gaussian_rows(side: int) -> np.ndarray:
    centers = np.arange(_STEPS * SIDE + 1) / _STEPS
    weights = np.exp(-0.5 * ((np.arange(SIDE) + 0.5 - centers[:, None]) / (_BLUR[side])) ** 2)
    weights[weights < 1e-6] = 0  # Denormal numbers would slow every product.
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


_ROWS = {side: _gaussian_rows(side) for side in _BLUR}


def resampler(spans: np.ndarray, side: int) -> np.ndarray:
    """(..., side, SIDE) matrices that each take `side` samples from a span of one axis.

    A span is (start, end) in fractions of the axis. It runs backwards if the start is the greater.
    """
    start, end = spans[..., :1], spans[..., 1:]
    positions = start + (end - start) * (np.arange(side) + 0.5) / side
    return _ROWS[side].take(np.rint(positions * _STEPS * SIDE).astype(int), axis=0, mode="clip")


def crop(images: np.ndarray, boxes: np.ndarray, side: int) -> np.ndarray:
    """(N, side, side) crops of (N, SIDE, SIDE) images. A box is ((top, bottom), (left, right))."""
    rows, columns = resampler(boxes[..., 0, :], side), resampler(boxes[..., 1, :], side)
    return rows @ images.astype(np.float32) @ columns.swapaxes(-1, -2)
