"""`explain`'s pictures."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from viewlearn.models.output import Output
from viewlearn.report.page import Picture, Section, Strip, number
from viewlearn.sizes import scaled, side_of

LEAST_SIDE = 256
RAISES, LOWERS = np.array([230, 40, 30]), np.array([30, 110, 255])
OPACITY = 0.7


def overlay(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The image in gray, so that all color is heat: red where `heat` (cells, cells) is positive, and else blue."""
    shape = pixels.shape[0], pixels.shape[1]
    size = scaled(shape, max(side_of(shape), LEAST_SIDE))[::-1]
    gray = np.asarray(Image.fromarray(pixels).convert("L").resize(size, Image.Resampling.BICUBIC))[..., None]
    shares = (heat / max(np.abs(heat).max(), 1e-12)).astype("f4")
    smooth = np.asarray(Image.fromarray(shares).resize(size, Image.Resampling.BICUBIC)).clip(-1, 1)[..., None]
    cover = OPACITY * np.abs(smooth)
    return ((1 - cover) * gray + cover * np.where(smooth > 0, RAISES, LOWERS)).round().astype(np.uint8)


def strip(name: str, prediction: str, pixels: np.ndarray, heat: np.ndarray, similar: Sequence[Picture]) -> Strip:
    strongest = f"full color: {number(float(np.abs(heat).max()))}"
    own = [Picture(pixels, f"predicted {prediction}", name), Picture(overlay(pixels, heat), strongest, name)]
    return Strip(name, [*own, *similar])


def section(output: Output, strips: Sequence[Strip], count: int) -> Section:
    target = output.target
    moved = f"the predicted {target.name}" if target.ordered and not target.period else "the prediction's probability"
    text = (
        f"Seeing a red region raises {moved}, and seeing a blue one lowers it, compared with the same region of the "
        "average image. Each map has its own scale, which stands below it. The most similar labeled images follow."
    )
    if len(strips) < count:
        text += f" These are the first {len(strips):,} of {count:,} images, and explanations.csv lists all."
    return Section(f"What the model looks at for {target.name}", text, strips=strips)
