"""One file, PIL image or array to the upright picture that a viewer shows.

The libraries of the rarer formats are imported when a file needs them, since each would slow every start.
"""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from viewlearn.data.formats import FORMAT_NAMES, HEAD_BYTES, format_of
from viewlearn.data.picture import (
    MAX_PIXELS,
    Picture,
    Unreadable,
    check_pixel_count,
    values_of_array,
    values_of_image,
)
from viewlearn.data.preprocessing import TiffReader
from viewlearn.sizes import Size

# Large JPEGs are decoded at 1/2 to 1/8 scale, down to this side. It is fixed, not the stored size, so that a
# photo has one hash at every size.
DRAFT_SIDE = 480

_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow warns from 89 million pixels, below our own limit, and about metadata that we do not use.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")
# Its limit of 1 MB for a color profile or a comment is below what printers and editors write.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


@dataclass(frozen=True, slots=True)
class Packed:
    """A square RGB image inside a binary file: one plane per channel, column by column."""

    file: str
    offset: int
    side: int


Source = str | Packed | Image.Image | np.ndarray


def decode(source: Source, tiff_reader: TiffReader = "tifffile", *, least: Size | None = None) -> Picture:
    """The picture in a file, a PIL image or an array. A large JPEG is shrunk on the way, but not below `least`."""
    try:
        if isinstance(source, str):
            # Given a name, Pillow maps a plain TIFF into memory, and garbles it if it is also rotated.
            with open(source, "rb") as file:  # noqa: PTH123 (a Path per image is slow)
                return _from_file(file, tiff_reader, max(DRAFT_SIDE, *least) if least else DRAFT_SIDE)
        if isinstance(source, Packed):
            return Picture(np.memmap(source.file, np.uint8, "r", source.offset, (3, source.side, source.side)).T)
        return Picture(
            values_of_image(_upright(source)) if isinstance(source, Image.Image) else values_of_array(source)
        )
    except (Unreadable, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError as error:
        raise Unreadable(f"more than the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise Unreadable("damaged: its header cannot be read") from error
    except Exception as error:  # Decoders report damage with a dozen types of exception.
        raise Unreadable(getattr(error, "strerror", None) or f"damaged: {' '.join(str(error).split())}") from error


def size_of(source: str | Packed) -> Size | None:
    """The upright height and width, from the header; None when it cannot be read."""
    if isinstance(source, Packed):
        return source.side, source.side
    with suppress(Exception), open(source, "rb") as file:  # noqa: PTH123 (`decode` will say what is wrong)
        kind = _format(file)
        if kind == "DICOM":
            from viewlearn.data.dicom import dicom_size

            return dicom_size(file)
        if kind == "TIFF":
            from viewlearn.data.tiff import tiff_size

            return tiff_size(file)
        image = _open(file, kind)
        # Pillow decodes a whole PNG to look for EXIF after the pixels.
        turned = "exif" in image.info and _orientation(image) > 4
        return (image.width, image.height) if turned else (image.height, image.width)
    return None


def _format(file: BinaryIO) -> str:
    head = file.read(HEAD_BYTES)
    file.seek(0)
    if kind := format_of(head):
        return kind
    raise Unreadable(f"not an image in {FORMAT_NAMES} format" if head else "the file is empty")


def _open(file: BinaryIO, kind: str) -> Image.Image:
    if kind == "HEIF" and kind not in Image.OPEN:
        import pi_heif

        pi_heif.register_heif_opener()
    file.seek(0)
    image = Image.open(file, formats=(kind,))
    check_pixel_count(image.height, image.width)
    return image


def _from_file(file: BinaryIO, tiff_reader: TiffReader, draft_side: int) -> Picture:
    kind = _format(file)
    if kind == "DICOM":
        from viewlearn.data.dicom import read_dicom

        return read_dicom(file)
    if kind == "TIFF":
        from viewlearn.data.tiff import read_tiff

        if (tiff_reader == "tifffile" or not _pillow_opens_whole(file)) and (picture := read_tiff(file)):
            return picture
    with _open(file, kind) as image:
        if (values := _wide_color(image, file)) is not None:
            return Picture(values_of_array(values))
        width = image.width
        if kind == "JPEG":
            image.draft(None, (draft_side, draft_side))
        shrunk = image.width < width
        values = values_of_image(_upright(image))
        if (
            image.mode == "I;16"
            and kind == "TIFF"
            and image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0
        ):
            values = ~values  # Zero is white here, which Pillow heeds only up to 8 bits.
        return Picture(values, shrunk=shrunk)


def _pillow_opens_whole(file: BinaryIO) -> bool:
    try:
        return not _has_wide_color(_open(file, "TIFF"))
    except UnidentifiedImageError:
        return False
    finally:
        file.seek(0)


def _has_wide_color(image: Image.Image) -> bool:
    """Whether it has 16-bit color, of which Pillow would keep the upper 8 bits."""
    return image.mode in ("RGB", "RGBA") and any(
        mode in str(tile.args) for tile in getattr(image, "tile", ())[:1] for mode in ("RGB;16", "RGBA;16", "RGBX;16")
    )


def _wide_color(image: Image.Image, file: BinaryIO) -> np.ndarray | None:
    """All the bits of a PNG or JPEG 2000 with deep color; None for any other image."""
    if image.format == "JPEG2000" and image.mode in ("RGB", "RGBA"):
        import imagecodecs

        file.seek(0)
        return imagecodecs.jpeg2k_decode(file.read())
    if image.format != "PNG" or not _has_wide_color(image):
        return None
    import imagecodecs

    transpose = _TRANSPOSES.get(_orientation(image))
    file.seek(0)
    values = imagecodecs.png_decode(file.read())[..., : len(image.mode)]
    if transpose is None:
        return values
    return np.dstack([np.asarray(Image.fromarray(plane).transpose(transpose)) for plane in np.moveaxis(values, 2, 0)])


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # Broken EXIF leaves the pixels intact, and viewers show them as stored.
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also writes the EXIF anew, and fails on any tag of the wrong type."""
    image.load()  # Which turns a TIFF, and drops its tag
    transpose = _TRANSPOSES.get(_orientation(image))
    return image if transpose is None else image.transpose(transpose)
