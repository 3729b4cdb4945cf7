"""A decoded picture to its hash and to the 8-bit pixels that models see."""

import hashlib
import os
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from viewlearn.data.decoding import DRAFT_SIDE, Packed, Source, decode, size_of
from viewlearn.data.depth import to_8_bits
from viewlearn.data.picture import Picture
from viewlearn.data.preprocessing import Preprocessing
from viewlearn.errors import InputError
from viewlearn.sizes import Size

# The stored size, or a function that chooses it from the files' typical size and their number
SizeRule = Size | Callable[[Size, int], Size]

MAX_SIZE = 1024
# Pillow and hashlib release the interpreter's lock. The cap bounds the memory that huge photos take.
THREADS = min(8, os.cpu_count() or 1)
# Up to this side, decoding is mostly Python, and threads would only queue for that lock.
SMALL_SIDE = 128

_SAMPLED_HEADERS = 64


def choose_preprocessing(size: SizeRule, sources: Sequence[str | Packed]) -> Preprocessing:
    """The preprocessing for a new model, whose black and white points the store will find."""
    if callable(size):
        size = size(typical_size(sources), len(sources))
    if not 1 <= min(size) <= max(size) <= MAX_SIZE:
        raise InputError(
            f"Images are stored at 1 to {MAX_SIZE:,} pixels a side, not {size[0]} × {size[1]}. Change --image-size."
        )
    return Preprocessing(size, tiff_reader="tifffile")


def typical_size(sources: Sequence[str | Packed]) -> Size:
    """The median area at the median aspect ratio, in a sample that the order of the rows does not change."""
    sample = sorted(sources, key=str)[:: -(-len(sources) // _SAMPLED_HEADERS)]
    heights, widths = np.array([size for source in sample if (size := size_of(source)) and min(size)] or [(64, 64)]).T
    # Of logarithms, so that as many portraits as landscapes give a square.
    area, aspect = np.median(heights * widths), np.exp(np.median(np.log(widths / heights)))
    return max(1, round((area / aspect) ** 0.5)), max(1, round((area * aspect) ** 0.5))


def threads_for(files: Sequence[str | Packed]) -> int:
    """How many threads decode these fastest, judged by a few of them."""
    sample = files[:: max(len(files) // 2, 1)]
    return THREADS if any(max(size_of(file) or (0, 0)) > SMALL_SIDE for file in sample) else 1


def hash_of(picture: Picture) -> int:
    """64 bits that depend on the picture's shape and values alone."""
    digest = hashlib.sha256(str(picture.values.shape).encode())
    digest.update(np.ascontiguousarray(picture.values, np.float32 if picture.deep else np.uint8).data)
    return int.from_bytes(digest.digest()[:8])


def read_pixels(source: Source, preprocessing: Preprocessing) -> np.ndarray:
    """An image as a model sees it: (height, width, 3) uint8."""
    least = preprocessing.size if needs_detail(preprocessing.size) else None
    picture = decode(source, preprocessing.tiff_reader, least=least)
    return resize(shown(picture, preprocessing), preprocessing.size)


def needs_detail(size: Size) -> bool:
    """Whether a large JPEG, shrunk by `decode` as usual, would have to be enlarged noticeably."""
    return max(size) > 1.1 * DRAFT_SIDE


def shown(picture: Picture, preprocessing: Preprocessing) -> np.ndarray:
    """(H, W, 3) uint8, at the picture's own size."""
    return to_8_bits(picture, preprocessing) if picture.deep else picture.values


def resize(pixels: np.ndarray, size: Size) -> np.ndarray:
    if pixels.shape[:2] == tuple(size):
        return pixels
    # Pillow widens the filter when it shrinks, so this is antialiased.
    return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BICUBIC))


def has_color(images: np.ndarray) -> np.ndarray:
    """Which of (N, H, W, 3) images have more chroma than lossy compression leaves in gray ones."""
    colorful = _chroma(images[:, ::8, ::8]) > 8  # A glance settles it for most color images.
    colorful[~colorful] = _chroma(images[~colorful]) > 8
    return colorful


def _chroma(images: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(images, -1, 0)
    spread = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    return spread.max(axis=(1, 2))
