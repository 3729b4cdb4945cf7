"""Whether one thumbnail is a crop of another: align them, allow for tone and sharpness, and see what is left."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from viewlearn.data.pixels import THREADS
from viewlearn.data.thumbnails import SIDE, crop

WHOLE = np.array([[0, 1], [0, 1]], np.float32)
# What resizing and JPEG leave between copies: this many levels of 255, and this share of the local contrast
_NOISE, _CONTRAST_SHARE = 1.0, 0.15
_MAX_GAIN = 2.0
# A picture is simple unless this share of its area has at least this share of its mean contrast.
_DETAILED, _FAINT = 0.55, 0.2
_HIGHLIGHT = 235
_BLOCK = 4
_CHUNK = 256
# Each step of the alignment: the side that it works at, and the mismatch past which a pair is given up
_STEPS = ((SIDE // 2, 2.5), (SIDE // 2, 2.0), (SIDE, 4.0), (SIDE, np.inf))


def mismatch(sources: np.ndarray, copies: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """How far each of `copies` is from being a part, near its box, of its source. Below 1, it could be one.

    `sources` and `copies` are (N,) thumbnails. Pairs that are far from it get infinity.
    """
    result, boxes = np.full(len(boxes), np.inf, np.float32), boxes.astype(np.float32)
    rows = np.flatnonzero(_same_hue(sources["color"], copies["color"]))

    def align(chunk: np.ndarray, side: int, limit: float) -> None:
        errors, boxes[chunk] = _step(sources[chunk], copies[chunk], boxes[chunk], side)
        result[chunk] = np.where(errors < limit, errors, np.inf)

    with ThreadPoolExecutor(THREADS) as pool:
        for side, limit in _STEPS:
            chunks = (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))
            list(pool.map(partial(align, side=side, limit=limit), chunks))
            rows = rows[np.isfinite(result[rows])]
    return result


def is_simple(thumbnails: np.ndarray) -> np.ndarray:
    """Which pictures hold too little to be told from a like drawing: a disc, a digit, a ramp or stripes."""
    return _is_simple(crop(thumbnails["gray"], WHOLE, SIDE))


def _is_simple(images: np.ndarray) -> np.ndarray:
    slope = _differences(SIDE)[0]
    down, right = slope @ images, images @ slope.T
    energy = _block_means(down * down + right * right)
    mean = energy.mean((1, 2))
    detailed = (energy > _FAINT**2 * mean[:, None, None]).mean((1, 2))
    # The structure tensor's coherence, which is 1 if the picture changes in one direction only
    coherence = np.hypot((down * down - right * right).mean((1, 2)), 2 * (down * right).mean((1, 2))) / (mean + 1e-6)
    return (detailed < _DETAILED) | (coherence > 0.95)


def _same_hue(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The same shape in another color is another picture, though a copy may be paler, or gray."""
    means = (
        np.einsum("nijc->nc", colors[:, ::2, ::2].astype(np.float32)) / (SIDE // 4) ** 2 for colors in (first, second)
    )
    one, other = (mean - mean.mean(1, keepdims=True) for mean in means)
    lengths = np.linalg.norm(one, axis=1), np.linalg.norm(other, axis=1)
    return (np.minimum(*lengths) < 12) | ((one * other).sum(1) > 0.7 * lengths[0] * lengths[1])


def _step(sources: np.ndarray, copies: np.ndarray, boxes: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """One Gauss-Newton step of Lucas and Kanade's alignment: the mismatch that it leaves, and the better boxes."""
    source, copy = crop(sources["gray"], boxes, side), crop(copies["gray"], WHOLE, side)
    slope, curvature = _differences(side)
    down, right = slope @ source, source @ slope.T
    along = (np.arange(side, dtype=np.float32) + 0.5) / side
    level = source - source.mean((1, 2), keepdims=True)
    # The copy as a sum of: the source, the moves of the box's four edges, an offset, a tone curve and a blur.
    terms = np.stack(
        [
            *(level, down * (1 - along[:, None]), down * along[:, None], right * (1 - along), right * along),
            *(np.ones_like(level), level * level / 64, curvature @ source, source @ curvature.T, copy),
        ],
        axis=1,
    )
    usable = _unclipped(crop(_peaks(sources), boxes, side), crop(_peaks(copies), WHOLE, side))
    usable[:, [0, -1]] = usable[:, :, [0, -1]] = False  # At the rim, the blur had no neighbors.
    terms *= usable[:, None].astype(np.float32)
    flat = terms.reshape(len(terms), -1, side * side)
    products = (flat[:, :-1] @ flat.swapaxes(1, 2)).astype(np.float64)
    weights = np.linalg.solve(products[..., :-1] + np.eye(flat.shape[1] - 1), products[..., -1:]).astype(np.float32)
    residual = (flat[:, -1:] - weights.swapaxes(1, 2) @ flat[:, :-1]).reshape(-1, side, side)
    gain = weights[:, 0, 0]
    moves = np.clip(weights[:, 1:5].reshape(-1, 2, 2) / np.maximum(gain, 0.1)[:, None, None] / side, -0.1, 0.1)
    boxes = np.clip(boxes + moves * (boxes[..., 1:] - boxes[..., :1]), -0.1, 1.1)

    contrast = np.sqrt(_block_means(np.square(slope @ copy) + np.square(copy @ slope.T)))
    tolerance = _NOISE + _CONTRAST_SHARE * (contrast + contrast.mean((1, 2), keepdims=True) / 3)
    errors = np.sqrt(_block_means(np.square(residual))) / tolerance
    if side < SIDE:
        return np.sqrt(np.square(errors).mean((1, 2))) * 2, boxes
    # The worst block counts, since frames of a fixed camera differ in one place only.
    error = errors.max((1, 2))
    # Faint noise is within the tolerance everywhere, and yet explains nothing.
    error = np.maximum(error, 8 * residual.std((1, 2)) / (copy.std((1, 2)) + 1e-3))
    # Any disc is a crop of another, so simple pictures are copies only as they stand, and must agree more closely.
    moved = np.abs(np.sort(boxes) - WHOLE).max((1, 2)) > 0.005
    error = np.where(_is_simple(copy), np.where(moved, np.maximum(error, 1), 2 * error), error)
    plausible = (gain > 1 / _MAX_GAIN) & (gain < _MAX_GAIN) & (usable.mean((1, 2)) > 0.25)
    return np.where(plausible, error, np.maximum(error, 1)), boxes


def _peaks(thumbnails: np.ndarray) -> np.ndarray:
    """(N, SIDE, SIDE): the brightest channel."""
    red, green, blue = np.moveaxis(thumbnails["color"], -1, 0)
    return np.maximum(np.maximum(red, green), blue).repeat(2, axis=2).repeat(2, axis=1)


def _unclipped(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where two pictures can be compared, by their `_peaks`: if one is brighter, not in its highlights."""
    ratio = (first.mean((1, 2), keepdims=True) + 1) / (second.mean((1, 2), keepdims=True) + 1)
    return (np.abs(ratio - 1) < 0.015) | (np.maximum(first, second) < _HIGHLIGHT)


def _differences(side: int) -> tuple[np.ndarray, np.ndarray]:
    """The matrices of the first and second derivative along an axis."""
    identity = np.eye(side, dtype=np.float32)
    second = np.pad(np.diff(identity, 2, axis=0), ((1, 1), (0, 0)))
    return np.asarray(np.gradient(identity, axis=0)), second


def _block_means(images: np.ndarray) -> np.ndarray:
    side = images.shape[1]
    pooling = np.repeat(np.eye(side // _BLOCK, dtype=np.float32), _BLOCK, axis=1) / _BLOCK
    return pooling @ images @ pooling.T
