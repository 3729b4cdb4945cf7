"""One image to the upright picture that a viewer shows.

A picture is an (H, W, 3) uint8 array or, from a source deeper than 8 bits, an (H, W, C) array of the source's
own values, with 1, 3 or 4 channels. `pixels.py` brings both to the stored square.
"""

import re
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 120_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
# Large JPEGs are decoded at 1/2 to 1/8 scale, down to this side. It is fixed, not the stored size, so that a
# photo has one hash at every size.
DRAFT_SIDE = 480

_TOO_LARGE = f"more than the limit of {MAX_PIXELS:,} pixels"
_WIDE_COLOR = re.compile(r"RGB[AX]?;16([BLN])")

# Pillow warns from 89 million pixels, below our own limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class Unreadable(Exception):
    """An image cannot be used. The message says why, and the caller says which."""


@dataclass(frozen=True, slots=True)
class Packed:
    """A square RGB image inside a binary file: one plane per channel, column by column."""

    file: str
    offset: int
    side: int


Source = str | Packed | Image.Image | np.ndarray


def decode(source: Source) -> np.ndarray:
    """The picture in a file, a PIL image or an array."""
    try:
        if isinstance(source, str):
            # Given a name, Pillow maps a plain TIFF into memory, and garbles it if it is also rotated.
            with Path(source).open("rb") as file:
                return _from_file(file)
        if isinstance(source, Packed):
            return np.memmap(source.file, np.uint8, "r", source.offset, (3, source.side, source.side)).T
        if isinstance(source, Image.Image):
            return _from_image(ImageOps.exif_transpose(source))
        return _from_array(source)
    except (Unreadable, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise Unreadable(_TOO_LARGE) from error
    except Exception as error:  # Pillow's decoders report damage with a dozen types of exception.
        raise Unreadable(getattr(error, "strerror", None) or f"damaged: {error}") from error


def side_of(source: str | Packed) -> float | None:
    """The side of a square with the image's area, from its header; None when it cannot be read."""
    if isinstance(source, Packed):
        return source.side
    try:
        with Image.open(source, formats=FORMATS) as image:
            return (image.width * image.height) ** 0.5
    except Exception:  # `decode` will say what is wrong with it.
        return None


def _from_file(file: BinaryIO) -> np.ndarray:
    try:
        image = Image.open(file, formats=FORMATS)
    except UnidentifiedImageError:
        return _from_float_color_tiff(file)
    with image:
        if image.width * image.height > MAX_PIXELS:
            raise Unreadable(f"{image.width:,} × {image.height:,} is {_TOO_LARGE}")
        if image.tile and _WIDE_COLOR.fullmatch(_raw_mode(image.tile[0].args)):
            return _from_wide_color(image, file)
        image.draft(None, (DRAFT_SIDE, DRAFT_SIDE))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "I;16" and image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0:
            return ~_from_image(image)  # Zero is white here, which Pillow heeds only up to 8 bits.
        return _from_image(image)


def _from_image(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        return _from_array(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _from_array(array: np.ndarray) -> np.ndarray:
    channels = array[..., None] if array.ndim == 2 else array
    if channels.ndim != 3 or channels.shape[2] not in (1, 3, 4) or not array.size:
        raise Unreadable(f"has shape {array.shape}; an image is (height, width) or (height, width, 1, 3 or 4)")
    if array.dtype.kind not in "buif":
        raise Unreadable(f"holds {array.dtype}, not numbers")
    if array.dtype in (np.uint8, np.bool_):
        return _from_image(Image.fromarray(channels[..., 0] if channels.shape[2] == 1 else channels))
    return np.nan_to_num(channels, posinf=0, neginf=0)


def _raw_mode(decoder_arguments: object) -> str:
    return str(decoder_arguments[0] if isinstance(decoder_arguments, tuple) else decoder_arguments)


def _from_wide_color(image: Image.Image, file: BinaryIO) -> np.ndarray:
    """16-bit color. Pillow keeps each sample's high byte; told the other byte order, it keeps the low one."""
    high = np.asarray(ImageOps.exif_transpose(image), np.uint16)
    again = Image.open(file, formats=FORMATS)
    again.tile = [tile._replace(args=_other_byte_order(tile.args)) for tile in again.tile]
    return high << 8 | np.asarray(ImageOps.exif_transpose(again))


def _other_byte_order(arguments: tuple | str | None) -> tuple | str:
    mode = _raw_mode(arguments)
    little = mode.endswith("L") or (mode.endswith("N") and sys.byteorder == "little")
    swapped = mode[:-1] + ("B" if little else "L")
    return (swapped, *arguments[1:]) if isinstance(arguments, tuple) else swapped


def _from_float_color_tiff(file: BinaryIO) -> np.ndarray:
    """The one common kind of TIFF that Pillow does not open."""
    file.seek(0)
    if (magic := file.read(4)) not in (b"II*\0", b"MM\0*"):
        raise Unreadable(f"not an image in {', '.join(FORMATS)} format" if magic else "the file is empty")
    file.seek(0)
    tags, tag = Image.Exif(), ExifTags.Base
    tags.load_from_fp(file)
    if tags.get(tag.ImageWidth, 0) * tags.get(tag.ImageLength, 0) > MAX_PIXELS:
        raise Unreadable(_TOO_LARGE)
    if tags.get(tag.BitsPerSample) != (32, 32, 32) or tags.get(tag.Orientation, 1) != 1:
        raise Unreadable("a damaged or unusual TIFF; save it as gray or RGB, in 8 or 16 bits")
    if not file.name.lower().endswith((".tif", ".tiff")):
        raise Unreadable("a float color TIFF, which is read only under a name that ends in .tif")
    import kornia_rs

    return _from_array(np.asarray(kornia_rs.io.read_image_tiff_f32(file.name, "rgb")))
