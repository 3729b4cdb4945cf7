"""A contact sheet of a data set's images, as a model will see them."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from viewlearn.data.dataset import Dataset
from viewlearn.data.pixels import resize
from viewlearn.errors import InputError
from viewlearn.files import atomically
from viewlearn.sizes import Size

COUNT, SHEET_WIDTH, LEAST_WIDTH = 48, 1600, 128
GAP, CAPTION_HEIGHT = 8, 30
_SOFTWARE = "viewlearn"


def write_preview(dataset: Dataset, size: Size, path: Path) -> None:
    """Images from the lowest label to the highest, resized to `size`, each above its name and labels."""
    if path.exists() and not _is_sheet(path):
        raise InputError(f"{path} exists, and is no earlier preview: choose another --preview")
    rows = _sample(dataset)
    zoom = -(-LEAST_WIDTH // size[1])  # By whole pixels, so that what is lost to a small size shows
    height, width = size[0] * zoom + CAPTION_HEIGHT + GAP, size[1] * zoom + GAP
    columns = min(len(rows), max(2, SHEET_WIDTH // width))
    sheet = Image.new("RGB", (columns * width + GAP, -(-len(rows) // columns) * height + GAP), "#dde3ea")
    font = ImageFont.load_default(11)
    for place, row in enumerate(rows):
        left, top = GAP + place % columns * width, GAP + place // columns * height
        pixels = resize(dataset.pixels[row], size).repeat(zoom, axis=0).repeat(zoom, axis=1)
        sheet.paste(Image.fromarray(pixels), (left, top))
        name = dataset.names[row][-200:].encode(errors="replace").decode()
        while font.getlength(name) > width - GAP:  # The end of a path tells most.
            name = name[1:]
        caption = Image.new("RGB", (width - GAP, CAPTION_HEIGHT), "white")
        ImageDraw.Draw(caption).text((1, 1), f"{name}\n{_labels(dataset, row)}", "black", font)
        sheet.paste(caption, (left, top + len(pixels)))
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", _SOFTWARE)
    with atomically(path) as draft:
        sheet.save(draft, pnginfo=text)


def _is_sheet(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return image.info.get("Software") == _SOFTWARE
    return False


def _sample(dataset: Dataset) -> np.ndarray:
    """Mostly labeled rows, in the order of the first target, and then unlabeled ones."""
    labeled, unlabeled = np.flatnonzero(dataset.labeled), np.flatnonzero(~dataset.labeled)
    if len(labeled):
        labeled = labeled[np.argsort(dataset.labels[labeled, 0], kind="stable")]
    labeled = _evenly(labeled, COUNT - min(len(unlabeled), COUNT // 4))
    return np.concatenate([labeled, _evenly(unlabeled, COUNT - len(labeled))])


def _evenly(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).round().astype(int)]


def _labels(dataset: Dataset, row: int) -> str:
    labels = (
        "-" if np.isnan(label) else target.levels[int(label)] if target.levels else f"{label:.6g}"
        for target, label in zip(dataset.targets, dataset.labels[row], strict=True)
    )
    return ", ".join(labels) if not np.isnan(dataset.labels[row]).all() else "unlabeled"
