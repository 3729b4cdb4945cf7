"""The page, and the parts that it is made of."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2
import numpy as np
from PIL import Image

from viewlearn.settings import Settings

PICTURE_SIDE = 128


@dataclass(frozen=True)
class Plot:
    png: bytes
    description: str


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray  # (H, W, 3) or (H, W), uint8
    caption: str = ""
    name: str = ""


@dataclass(frozen=True)
class Strip:
    """A row of pictures."""

    label: str
    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    table: Sequence[Sequence[str]] = ()  # The first row is the header
    plots: Sequence[Plot] = ()
    strips: Sequence[Strip] = ()


def render(
    title: str,
    sections: Sequence[Section],
    settings: Settings,
    notes: Sequence[str] = (),
    warnings: Sequence[str] = (),
) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("viewlearn", "report"), autoescape=True)
    environment.filters.update(base64=lambda content: base64.b64encode(content).decode(), jpeg=_jpeg)
    template = environment.get_template("page.html")
    return template.render(title=title, sections=sections, recipe=settings.recipe(), notes=notes, warnings=warnings)


def number(value: float | None) -> str:
    """Three significant digits, or all of the whole part."""
    if value is None or np.isnan(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def _jpeg(pixels: np.ndarray) -> bytes:
    image = Image.fromarray(pixels)
    image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    image.save(content := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return content.getvalue()
