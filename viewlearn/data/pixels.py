"""A decoded picture to its hash and to the 8-bit square that models see."""

import hashlib
import os
from collections.abc import Sequence

import numpy as np
from PIL import Image

from viewlearn.data.decoding import Packed, Unreadable, side_of
from viewlearn.data.preprocessing import Preprocessing

MAX_SIZE = 1024
# Pillow and hashlib release the interpreter's lock. The cap bounds the memory that huge photos take.
THREADS = min(8, os.cpu_count() or 1)
# Up to this side, decoding is mostly Python, and threads would only queue for that lock.
SMALL_SIDE = 128

_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)


def threads_for(files: Sequence[str | Packed]) -> int:
    """How many threads decode these fastest, judged by a few of them."""
    sample = files[:: max(len(files) // 2, 1)]
    return THREADS if any((side_of(file) or 0) > SMALL_SIDE for file in sample) else 1


def is_deep(picture: np.ndarray) -> bool:
    return picture.dtype != np.uint8


def hash_of(picture: np.ndarray) -> int:
    """64 bits that depend on the picture's shape and values alone."""
    digest = hashlib.sha256(str(picture.shape).encode())
    digest.update(np.ascontiguousarray(picture, np.float32 if is_deep(picture) else np.uint8).data)
    return int.from_bytes(digest.digest()[:8])


def white_for(peak: float) -> float:
    """The white of the bit depth that a data set's largest value suggests, or else that value itself."""
    return float(next((white for white in _USUAL_WHITES if white / 4 < peak <= white), peak if peak > 0 else 1))


def to_square(picture: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """The whole picture as (size, size, 3) uint8."""
    if is_deep(picture):
        picture = _to_8_bits(picture, preprocessing.white or _white_of_type(picture))
    if picture.shape[:2] == preprocessing.size:
        return picture
    # Pillow widens the filter when it shrinks, so this is antialiased.
    return np.asarray(Image.fromarray(picture).resize(preprocessing.size[::-1], Image.Resampling.BICUBIC))


def has_color(squares: np.ndarray) -> np.ndarray:
    """Which of (N, size, size, 3) images have more chroma than lossy compression leaves in gray ones."""
    red, green, blue = np.moveaxis(squares, -1, 0)
    spread = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    return spread.max(axis=(1, 2)) > 8


def _white_of_type(picture: np.ndarray) -> float:
    """White for a deep picture shown to a model that has seen only 8-bit files."""
    white, peak = (1 if picture.dtype.kind == "f" else 65535), picture[..., :3].max()
    if white > 1 and 0 < peak < 4096:
        raise Unreadable(
            f"holds {picture.dtype} values up to {peak}, of unknown bit depth, and the model was trained on "
            "8-bit images; convert it to 8 bits"
        )
    return white


def _to_8_bits(picture: np.ndarray, white: float) -> np.ndarray:
    color = picture[..., :3].astype(np.float32)
    if np.mean(color > 2 * white) > 0.25 or (0 < color.max() <= 1 and white >= 255 and picture.dtype.kind == "f"):
        raise Unreadable(f"holds values up to {color.max():g}, on another scale than 0 (black) to {white:g} (white)")
    color = np.clip(color / white, 0, 1)
    if picture.shape[2] == 4:
        opacity = np.clip(picture[..., 3:] / np.float32(max(white, picture[..., 3].max())), 0, 1)
        color = color * opacity + 1 - opacity
    return np.broadcast_to(np.rint(color * 255).astype(np.uint8), (*picture.shape[:2], 3))
