"""Images to predict on, read batch by batch through the same decoder as training, with no cache."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
from PIL import Image

from viewlearn.data.picture import Unreadable
from viewlearn.data.pixels import THREADS, read_pixels, threads_for
from viewlearn.data.preprocessing import Preprocessing
from viewlearn.data.sources import Images, Named, name_images
from viewlearn.errors import InputError


@dataclass(frozen=True)
class ImageBatch:
    names: list[str]  # An image that has no file is named by its position in the input
    pixels: np.ndarray  # (n, height, width, 3) uint8
    errors: dict[int, str]  # Why the image at a position is unreadable; its pixels mean nothing


def read_images(
    images: Images,
    preprocessing: Preprocessing,
    *,
    batch: int = 256,
    folder: str | Path | None = None,
    shard: int = 0,
    shards: int = 1,
) -> Iterator[ImageBatch]:
    """Batches in input order, from a folder, a table, files, or any of the forms in memory that training takes.

    An unreadable file is among its batch's `errors`; an unreadable image in memory raises an `InputError`.
    `folder` is where a table's images are. The next batch is decoded while the caller works on this one.
    The batches are dealt in turn to `shards` readers, and this one decodes only those of `shard`.
    """
    named = iter(name_images(images, preprocessing.white is not None, folder))
    return _batches(islice(_chunks(named, batch), shard, None, shards), preprocessing)


def _chunks(named: Iterator[Named], size: int) -> Iterator[list[Named]]:
    if not (first := list(islice(named, size))):
        raise InputError("There are no images to read.")
    yield from chain([first], iter(lambda: list(islice(named, size)), []))


def _batches(chunks: Iterator[list[Named]], preprocessing: Preprocessing) -> Iterator[ImageBatch]:
    with ThreadPoolExecutor(THREADS) as pool:
        pending = _start(pool, next(chunks, []), preprocessing)
        while pending[0].names:
            batch, jobs = pending
            for job in jobs:
                job.result()
            pending = _start(pool, next(chunks, []), preprocessing)
            yield batch


def _start(
    pool: ThreadPoolExecutor, named: list[Named], preprocessing: Preprocessing
) -> tuple[ImageBatch, list[Future]]:
    """An empty batch, and the jobs that are filling it."""
    pixels = np.zeros((len(named), *preprocessing.size, 3), np.uint8)
    batch = ImageBatch([name for name, _ in named], pixels, {})

    def fill(positions: Iterable[int]) -> None:
        for position in positions:
            try:
                if isinstance(source := named[position][1], Unreadable):
                    raise source
                pixels[position] = read_pixels(source, preprocessing)
            except Unreadable as error:
                if isinstance(source, Image.Image | np.ndarray):
                    raise InputError(f"Image {batch.names[position]}: {error}.") from error
                batch.errors[position] = str(error)

    # A lazily opened PIL image cannot load on two threads at once, and a caller may pass one twice.
    files = [source for _, source in named if isinstance(source, str)]
    threads = 1 if any(isinstance(source, Image.Image) for _, source in named) else threads_for(files)
    return batch, [pool.submit(fill, range(first, len(named), threads)) for first in range(threads)]
