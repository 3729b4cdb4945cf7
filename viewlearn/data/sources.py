"""The images to predict on, each with its name: from a folder, a table, files, PIL images or arrays."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from viewlearn.data.decoding import Source, Unreadable
from viewlearn.data.files import images_under
from viewlearn.data.paths import open_table
from viewlearn.data.tables import TABLE_SUFFIXES
from viewlearn.errors import InputError

_One = str | Path | Image.Image | np.ndarray
Images = _One | Iterable[_One]
Named = tuple[str, Source | Unreadable]


def name_images(images: Images) -> Iterable[Named]:
    if isinstance(images, str | os.PathLike):
        return _name_files(Path(images))
    if isinstance(images, Image.Image):
        return [("0", images)]
    if isinstance(images, np.ndarray) and images.dtype.kind not in "OU" and images.ndim != 4:
        if images.ndim != 2 and not (images.ndim == 3 and images.shape[2] in (1, 3, 4)):
            raise InputError(f"An array of images is HW, HWC or NHWC, with 1, 3 or 4 channels; got {images.shape}.")
        return [("0", images)]
    if not isinstance(images, Iterable):
        raise InputError(f"Images are paths, PIL images or arrays, not {type(images).__name__}.")
    return (_name_one(position, image) for position, image in enumerate(images))


def _name_one(position: int, image: _One) -> Named:
    if isinstance(image, str | os.PathLike):
        return str(image), str(image)
    if isinstance(image, Image.Image | np.ndarray):
        return str(position), image
    raise InputError(f"Image {position} is of type {type(image).__name__}, not a path, a PIL image or an array.")


def _name_files(given: Path) -> Iterable[Named]:
    path = given.expanduser()
    if not path.exists():
        raise InputError(f"{given}: no such file or folder.")
    if path.is_dir():
        return images_under(path)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return [(str(given), str(path))]
    located = open_table(path)
    return zip(located.paths.cells, located.files, strict=True)
