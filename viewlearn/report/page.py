"""The page, and the parts that it is made of."""

import base64
import io
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

import jinja2
import numpy as np
from PIL import Image

from viewlearn import __version__
from viewlearn.report.charts import Chart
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
    plots: Sequence[Chart | Plot] = ()
    strips: Sequence[Strip] = ()
    verdict: Sequence[str] = ()  # Sentences to set off. A section that has them opens the page.


def render(
    title: str,
    sections: Sequence[Section],
    settings: Settings,
    notes: Sequence[str] = (),
    warnings: Sequence[str] = (),
) -> str:
    return _template().render(
        title=title, sections=sections, recipe=settings.recipe(), notes=notes, warnings=warnings, versions=versions()
    )


@cache
def versions() -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "timm", "numpy"))
    return f"viewlearn {__version__}, {libraries}, Python {platform.python_version()}"


def number(value: float | None) -> str:
    """Three significant digits, or all of the whole part."""
    if value is None or np.isnan(value):
        return "–"
    if abs(value) < 1e-14:  # What rounding leaves of errors that cancel
        return "0"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("viewlearn", "report")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters.update(base64=lambda content: base64.b64encode(content).decode(), jpeg=_jpeg)
    return environment.get_template("page.html")


def _jpeg(pixels: np.ndarray) -> bytes:
    image = Image.fromarray(pixels)
    image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    image.save(content := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return content.getvalue()
