"""Scientific TIFFs, through tifffile: deep, signed, planar, white-is-zero, and with any number of channels."""

from typing import BinaryIO

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from viewlearn.data.picture import Picture, Unreadable, check_pixel_count, values_of_array, widened
from viewlearn.sizes import Size

# The colors of ImageJ's composite view: red, green, blue, gray, cyan, magenta, yellow
_CHANNEL_COLORS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1], [0, 1, 1], [1, 0, 1], [1, 1, 0]], np.float32)
# The Orientation tag, as quarter turns to the left and then whether to mirror
_TURNS = {2: (0, True), 3: (2, False), 4: (2, True), 5: (3, True), 6: (3, False), 7: (1, True), 8: (1, False)}


def tiff_size(file: BinaryIO) -> Size:
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        height, width = page.imagelength, page.imagewidth
        return (width, height) if page.tags.valueof("Orientation", 1) > 4 else (height, width)


def read_tiff(file: BinaryIO) -> Picture | None:
    """The first frame with all its channels; None for palette, CMYK and other TIFFs that Pillow reads better."""
    with tifffile.TiffFile(file) as tiff:
        series, page = tiff.series[0], tiff.pages.first
        lengths = dict(zip(series.axes, series.shape, strict=True))
        channels = lengths.get("C", 1) * page.samplesperpixel
        check_pixel_count(page.imagelength * page.imagedepth, page.imagewidth, channels)
        alpha = any(page.extrasamples) and page.samplesperpixel in (2, 4)
        gray = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
        if not (gray or page.photometric == PHOTOMETRIC.RGB) and "C" not in lengths:
            return None
        if page.bitspersample <= 8 and "C" not in lengths and page.sampleformat == 1 and (alpha or not gray):
            return None
        values = _first_frame(series)
        turns, mirrored = _TURNS.get(page.tags.valueof("Orientation", 1), (0, False))
    values = np.rot90(values, turns)[:, :: -1 if mirrored else 1]
    if values.dtype.kind in "bu" and page.bitspersample not in (8, 16):
        values = widened(values, page.bitspersample)
    if alpha:
        values = values[..., [0, 0, 0, 1]] if channels == 2 else values
    elif channels not in (1, 3):
        values = _composite(values) if gray or "C" in lengths else values[..., :3]
    values, inverted = values_of_array(values), page.photometric == PHOTOMETRIC.MINISWHITE
    frames = series.size // (page.imagelength * page.imagewidth * channels)
    if inverted and values.dtype == np.uint8:
        return Picture(~values, frames=frames)
    return Picture(values, inverted, frames)


def _first_frame(series: tifffile.TiffPageSeries) -> np.ndarray:
    """(H, W, C), from only those pages of a stack that hold it."""
    page = series.keyframe
    keys = [0]
    if "C" in series.axes and "C" not in page.axes:
        axis = series.axes.index("C")
        stride = int(np.prod(series.shape[axis + 1 :])) // page.size
        keys = [channel * stride for channel in range(series.shape[axis])] if stride else keys
    planes = [series[key] for key in keys]
    if any(plane is None for plane in planes):
        raise Unreadable("some of its channels are in other files, which are missing")
    # Each is (separate samples, depth, H, W, interleaved samples).
    arrays = [plane.asarray().reshape(page.shaped)[:, 0] for plane in planes if plane is not None]
    return np.concatenate([samples for array in arrays for samples in array], axis=2)


def _composite(values: np.ndarray) -> np.ndarray:
    """Any number of channels as RGB. Channels that share a primary are averaged, so that none clips another."""
    colors = np.resize(_CHANNEL_COLORS, (values.shape[2], 3))
    mixed = values @ (colors / np.maximum(colors.sum(0), 1))
    return np.rint(mixed).astype(np.uint8) if values.dtype == np.uint8 else mixed
