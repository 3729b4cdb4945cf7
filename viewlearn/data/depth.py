"""One black and one white point for all the images of a data set that are deeper than 8 bits."""

from dataclasses import replace

import numpy as np

from viewlearn.data.picture import Picture, Unreadable
from viewlearn.data.preprocessing import Preprocessing

_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
# The white of a smaller scale, and what the other images must reach for the two to be told apart
_SMALLER_SCALES = {1: 64, 255: 16383, 1023: 16383, 4095: 16383}
# A value this many times the range of all others away from them is a marker or a code for "no data".
_MARKER_GAP = 4
# An image that reaches this many times the data set's usual range beyond it does not set the scale.
_OUTLIER_GAP = 8


def value_range(values: np.ndarray) -> tuple[float, float]:
    """The lowest and highest value of a deep picture, without markers, and without hot and dead pixels."""
    color = values[..., :3]
    low, high = float(color.min()), float(color.max())
    inner = (color > low) & (color < high)
    if inner.any():
        least, most = float(color.min(where=inner, initial=high)), float(color.max(where=inner, initial=low))
        if gap := _MARKER_GAP * (most - least):
            low, high = (least if least - low > gap else low), (most if high - most > gap else high)
    if min(color.shape[:2]) > 1:
        # What a block of 2 × 2 pixels reaches together is in the scene. Small bright spots are, hot pixels are not.
        corners = color[1:, 1:], color[1:, :-1], color[:-1, 1:], color[:-1, :-1]
        least = max(low, float(np.maximum(np.maximum(*corners[:2]), np.maximum(*corners[2:])).min()))
        most = min(high, float(np.minimum(np.minimum(*corners[:2]), np.minimum(*corners[2:])).max()))
        if (gap := most - least) > 0:
            low, high = (least if least - low > gap else low), (most if high - most > gap else high)
    return low, high


def fit_scale(preprocessing: Preprocessing, ranges: np.ndarray) -> Preprocessing:
    """With the black and white points for images of these (N, 2) `value_range`s."""
    lower_whites = _lower_whites(ranges)
    lows, highs = ranges[ranges[:, 1] > lower_whites[-1]].T if lower_whites else ranges.T
    low, high = np.quantile(lows, 0.1, method="nearest"), np.quantile(highs, 0.9, method="nearest")
    gap = _OUTLIER_GAP * (high - low) or np.inf
    black, white = float(lows[lows >= low - gap].min()), float(highs[highs <= high + gap].max())
    if black == white < 0:
        white = 0
    elif black == white or -white / 50 <= black < white / 2:  # From about zero: a bit depth's scale suits it.
        black = 0
        white = next((usual for usual in _USUAL_WHITES if usual / 4 < white <= usual), white or 1)
    return replace(preprocessing, black=float(black), white=float(white), lower_whites=lower_whites)


def _lower_whites(ranges: np.ndarray) -> tuple[float, ...]:
    """The bit depths of images that fill a smaller scale, with a wide gap between them and the others.

    Images that are merely dim have less contrast, or shade into the bright ones.
    """
    whites = []
    for white, far_above in _SMALLER_SCALES.items():
        below, above = ranges[ranges[:, 1] <= white], ranges[ranges[:, 1] > white]
        if not len(below) or not len(above) or below.min() < 0:
            continue
        apart = above[:, 1].min() > 2 * white and np.quantile(above[:, 1], 0.75) > far_above
        if apart and np.median(np.diff(below)) > white / 4:
            whites.append(float(white))
            ranges = above
    return tuple(whites)


def to_8_bits(picture: Picture, preprocessing: Preprocessing) -> np.ndarray:
    """(H, W, 3) uint8 on the data set's scale, never stretched by itself."""
    values = picture.values
    black, white = preprocessing.black, preprocessing.white
    if white is None:
        white = _white_of_type(values)
    elif preprocessing.lower_whites:
        peak = value_range(values)[1]
        black, white = next(((0, lower) for lower in preprocessing.lower_whites if peak <= lower), (black, white))
    with np.errstate(over="ignore"):  # Codes for "no data" lie at the very end of the floats.
        color = (values[..., :3] - np.float64(black) if black else values[..., :3]).astype(np.float32) / (white - black)
    fractions = values.dtype.kind == "f" and white >= 255 and not black and 0 < values[..., :3].max() <= 1
    if fractions or (black and color.max() < -1) or (np.mean(color > 2) > 0.25 and value_range(values)[1] > white):
        peak = values[..., :3].max()
        raise Unreadable(f"holds values up to {peak:g}, on another scale than {black:g} (black) to {white:g} (white)")
    color = 1 - np.clip(color, 0, 1) if picture.inverted else np.clip(color, 0, 1)
    if values.shape[2] == 4:
        opacity = np.clip(values[..., 3:] / np.float32(max(white, values[..., 3].max())), 0, 1)
        color = color * opacity + 1 - opacity
    return np.broadcast_to(np.rint(color * 255).astype(np.uint8), (*values.shape[:2], 3))


def _white_of_type(values: np.ndarray) -> float:
    """White for a deep picture shown to a model that has seen only 8-bit files."""
    white, peak = (1 if values.dtype.kind == "f" else 65535), values[..., :3].max()
    if white > 1 and 0 < peak < 4096:
        raise Unreadable(
            f"holds {values.dtype} values up to {peak}, of unknown bit depth, and the model was trained on "
            "8-bit images; convert it to 8 bits"
        )
    return white
