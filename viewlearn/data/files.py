"""Finding the image files in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from viewlearn.errors import InputError

MAX_ROWS = 5_000_000
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"),
    # These cannot be decoded. They are listed so that they are named as unreadable, not passed over.
    *(".heic", ".heif", ".avif", ".dcm"),
)
_CLUTTER = (".", "__MACOSX", "@eaDir")


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def images_under(folder: Path) -> list[tuple[str, str]]:
    """The relative name and the full path of every image, at any depth, in the order of the names."""
    found = []
    try:
        for image in _walk(str(folder.resolve()), "", frozenset()):
            found.append(image)
            if len(found) > MAX_ROWS:
                raise InputError(f"{folder} holds more than the limit of {MAX_ROWS:,} images.")
    except OSError as error:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from error
    if not found:
        raise InputError(f"{folder} holds no images (JPEG, PNG, WebP, BMP or TIFF).")
    return sorted(found)


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[tuple[str, str]]:
    real = os.path.realpath(folder)
    if real in ancestors:  # A link that leads back up
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(_CLUTTER):
                continue
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
            elif is_image_name(entry.name):
                yield prefix + entry.name, entry.path
