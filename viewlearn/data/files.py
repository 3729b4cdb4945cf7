"""Finding the image files in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from viewlearn.data.decoding import size_of
from viewlearn.data.formats import FORMAT_NAMES, HEAD_BYTES, format_of
from viewlearn.errors import InputError

MAX_ROWS = 5_000_000
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"),
    *(".jp2", ".j2k", ".jpx", ".heic", ".heif", ".avif", ".dcm", ".dicom"),
    ".jxl",  # It cannot be decoded. It is listed so that it is named as unreadable, not passed over.
)
# Raw camera files and the previews that lie beside an image begin as a TIFF or a JPEG does.
_SIDECARS = (".arw", ".cr2", ".dng", ".nef", ".orf", ".pef", ".srw", ".thm", ".ovr", ".bak", "~")
_CLUTTER = (".", "__MACOSX", "@eaDir")


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def holds_image(path: str) -> bool:
    """Whether a file is an image by its content, as those from scanners and downloads are, whatever their names."""
    if path.lower().endswith(_SIDECARS):
        return False
    try:
        with Path(path).open("rb") as file:
            kind = format_of(file.read(HEAD_BYTES))
    except OSError:
        return False
    # An export from a scanner also holds an index and reports, in the format of its images.
    return size_of(path) is not None if kind == "DICOM" else kind is not None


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
        raise InputError(f"{folder} holds no images ({FORMAT_NAMES}).")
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
            elif is_image_name(entry.name) or (entry.is_file() and holds_image(entry.path)):
                yield prefix + entry.name, entry.path
