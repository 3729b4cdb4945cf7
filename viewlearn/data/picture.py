"""What every decoder returns, and what it raises."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

MAX_PIXELS = 120_000_000


class Unreadable(Exception):
    """An image cannot be used. The message says why, and the caller says which."""


@dataclass(frozen=True, slots=True)
class Picture:
    """An upright image.

    `values` is (H, W, 3) uint8 as a viewer shows it or, from a source deeper than 8 bits, (H, W, C) in the
    source's own units, with 1, 3 or 4 channels.
    """

    values: np.ndarray
    inverted: bool = False  # Low values are white. Deep ones can be turned only once their scale is known.
    frames: int = 1  # How many the file holds; this is the first
    patient: str = ""
    shrunk: bool = False  # The file holds more pixels than were decoded

    @property
    def deep(self) -> bool:
        return self.values.dtype != np.uint8


def check_pixel_count(height: int, width: int, channels: int = 1) -> None:
    """Refuses an image by its header, before memory is spent on it. Four channels count as one pixel."""
    if height * width * max(channels, 4) > 4 * MAX_PIXELS:
        shape = f"{width:,} × {height:,}" + (f" × {channels:,} channels" if channels > 4 else "")
        raise Unreadable(f"{shape} is more than the limit of {MAX_PIXELS:,} pixels")


def values_of_image(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        return values_of_array(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def values_of_array(array: np.ndarray) -> np.ndarray:
    channels = array[..., None] if array.ndim == 2 else array
    if channels.ndim != 3 or channels.shape[2] not in (1, 3, 4) or not array.size:
        raise Unreadable(f"has shape {array.shape}; an image is (height, width) or (height, width, 1, 3 or 4)")
    if array.dtype.kind not in "buif":
        raise Unreadable(f"holds {array.dtype}, not real numbers")
    if array.dtype in (np.uint8, np.bool_):
        return values_of_image(Image.fromarray(channels[..., 0] if channels.shape[2] == 1 else channels))
    return np.nan_to_num(channels, posinf=0, neginf=0)


def widened(values: np.ndarray, bits: int) -> np.ndarray:
    """Values of a declared bit depth on the scale of 8 or 16 bits, which files of all depths can share."""
    if bits <= 8:
        return np.rint(np.minimum(values * np.float32(255 / (2**bits - 1)), 255)).astype(np.uint8)
    return values * np.float32(65535 / (2**bits - 1)) if bits < 16 else values
