"""The images to predict on, each with its name: from a folder, a table, files, or memory."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from viewlearn.data.decoding import Source
from viewlearn.data.files import images_under
from viewlearn.data.paths import open_table
from viewlearn.data.picture import Unreadable
from viewlearn.data.records import Picture, frame_of, locate_frame, records
from viewlearn.data.tables import TABLE_SUFFIXES
from viewlearn.errors import InputError

# A path; or paths, PIL images, arrays, tensors, a DataFrame, or a Hugging Face or torch data set
Images = Any
Named = tuple[str, Source | Unreadable]

_OVERSHOOT = 0.1  # Resizing leaves floats a little outside their range.
_DIMMEST = 8  # Floats that peak between 1 and this are more likely standardized than nearly black.


def name_images(images: Images, deep: bool, folder: str | Path | None = None) -> Iterable[Named]:
    """`deep` says that the model has a scale for values beyond 8 bits. `folder` is where a table's images are."""
    home = Path(folder).expanduser() if folder else None
    if isinstance(images, str | os.PathLike):
        return _name_files(Path(images), home)
    if (frame := frame_of(images)) is not None and (located := locate_frame(frame, home)):
        return zip(*located[1:], strict=True)
    return (_name_one(position, image, deep) for position, (image, _) in enumerate(records(images)))


def _name_one(position: int, image: str | Picture, deep: bool) -> Named:
    if isinstance(image, str):
        return image, image
    if isinstance(image, np.ndarray) and not deep and image.size and image.dtype.kind in "fi":
        return str(position), _in_8_bits(image, position)
    return str(position), image


def _in_8_bits(array: np.ndarray, position: int) -> np.ndarray:
    """For a model that knows only 8-bit images: floats from 0 to 1, or any numbers from 0 to 255."""
    low, high, floats = float(array.min()), float(array.max()), array.dtype.kind == "f"
    white = 1 if floats and high <= 1 + _OVERSHOOT else 255
    standardized = floats and white > 1 and high < _DIMMEST and np.any(array % 1)
    if standardized or not -_OVERSHOOT * high <= low <= high <= (1 + _OVERSHOOT * floats) * white:
        raise InputError(
            f"Image {position} holds values from {low:g} to {high:g}, and the model was trained on 8-bit images. "
            "Give values from 0 to 255, or floats from 0 to 1, without normalizing them."
        )
    return np.rint(np.clip(array.astype(np.float32) * (255 / white), 0, 255)).astype(np.uint8)


def _name_files(given: Path, home: Path | None) -> Iterable[Named]:
    path = given.expanduser()
    if not path.exists():
        raise InputError(f"{given}: no such file or folder.")
    if path.is_dir():
        return images_under(path)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return [(str(given), str(path))]
    located = open_table(path, home)
    return zip(located.paths.cells, located.files, strict=True)
