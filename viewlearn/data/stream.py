"""Images to predict on, read batch by batch through the same decoder as training, with no cache."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from viewlearn.data.columns import path_column
from viewlearn.data.dataset import Preprocessing
from viewlearn.data.decoding import Source, Unreadable, decode
from viewlearn.data.files import Locator, images_under
from viewlearn.data.pixels import THREADS, threads_for, to_square
from viewlearn.data.tables import TABLE_SUFFIXES, read_table
from viewlearn.errors import InputError

_One = str | Path | Image.Image | np.ndarray
Images = _One | Iterable[_One]
_Named = tuple[str, Source | Unreadable]


@dataclass(frozen=True)
class ImageBatch:
    names: list[str]  # An image that has no file is named by its position in the input
    pixels: np.ndarray  # (n, size, size, 3) uint8
    errors: dict[int, str]  # Why the image at a position is unreadable; its pixels mean nothing


def read_images(images: Images, preprocessing: Preprocessing, *, batch: int = 256) -> Iterator[ImageBatch]:
    """Batches in input order, from a folder, a table, or one or many files, PIL images or arrays.

    The next batch is decoded while the caller works on this one.
    """
    return _batches(iter(_name(images)), preprocessing, batch)


def _name(images: Images) -> Iterable[_Named]:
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


def _name_one(position: int, image: _One) -> _Named:
    if isinstance(image, str | os.PathLike):
        return str(image), str(image)
    if isinstance(image, Image.Image | np.ndarray):
        return str(position), image
    raise InputError(f"Image {position} is of type {type(image).__name__}, not a path, a PIL image or an array.")


def _name_files(given: Path) -> Iterable[_Named]:
    path = given.expanduser()
    if not path.exists():
        raise InputError(f"{given}: no such file or folder.")
    if path.is_dir():
        return images_under(path)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return [(str(given), str(path))]
    paths, locator = path_column(read_table(path))
    return ((name, _locate(locator, name)) for name in paths.cells)


def _locate(locator: Locator, name: str) -> str | Unreadable:
    try:
        return locator.find(name)
    except Unreadable as error:
        return error


def _batches(named: Iterator[_Named], preprocessing: Preprocessing, size: int) -> Iterator[ImageBatch]:
    with ThreadPoolExecutor(THREADS) as pool:
        pending = _start(pool, list(islice(named, size)), preprocessing)
        if not pending[0].names:
            raise InputError("There are no images to read.")
        while pending[0].names:
            batch, jobs = pending
            for job in jobs:
                job.result()
            pending = _start(pool, list(islice(named, size)), preprocessing)
            yield batch


def _start(
    pool: ThreadPoolExecutor, named: list[_Named], preprocessing: Preprocessing
) -> tuple[ImageBatch, list[Future]]:
    """An empty batch, and the jobs that are filling it."""
    pixels = np.zeros((len(named), *preprocessing.size, 3), np.uint8)
    batch = ImageBatch([name for name, _ in named], pixels, {})

    def fill(positions: Iterable[int]) -> None:
        for position in positions:
            try:
                if isinstance(source := named[position][1], Unreadable):
                    raise source
                pixels[position] = to_square(decode(source), preprocessing)
            except Unreadable as error:
                batch.errors[position] = str(error)

    # A lazily opened PIL image cannot load on two threads at once, and a caller may pass one twice.
    files = [source for _, source in named if isinstance(source, str)]
    threads = 1 if any(isinstance(source, Image.Image) for _, source in named) else threads_for(files)
    return batch, [pool.submit(fill, range(first, len(named), threads)) for first in range(threads)]
