"""Finding image files: all those in a folder, or the one that a table's cell means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from viewlearn.data.decoding import Unreadable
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


def fold(text: str) -> str:
    """Text without the differences that people do not see or mean: case, spacing, composed accents."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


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


class Locator:
    """Finds the files that a table names, relative to one folder, listing each sub-folder once."""

    def __init__(self, base: Path) -> None:
        self.base = base
        self._folders: dict[str, _Folder] = {}

    def find(self, name: str) -> str:
        if not name:
            raise Unreadable("the path is blank")
        parent, slash, file = name.replace("\\", "/").rpartition("/")
        return self._folder(parent + slash).find(file)

    def finds(self, name: str) -> bool:
        try:
            return bool(self.find(name))
        except Unreadable:
            return False

    def _folder(self, name: str) -> "_Folder":
        if name not in self._folders:
            path = self.base / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on an unknown user)
            self._folders[name] = _Folder(path)
        return self._folders[name]


class _Folder:
    """One folder's entries, by exact name and, when that fails, by what a person would take for the same."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.alike: dict[str, list[str]] = defaultdict(list)
        try:
            with os.scandir(_as_on_disk(path)) as entries:
                self.exact = {entry.name: entry.path for entry in entries if not entry.is_dir()}
        except (OSError, ValueError):
            self.exact = {}

    def find(self, name: str) -> str:
        if name in self.exact:
            return self.exact[name]
        matches = self._alike(name)
        if len(matches) > 1:
            raise Unreadable(f"could be {' or '.join(sorted(matches))}; give the whole name")
        if not matches:
            raise Unreadable(f"no such file in {self.path}")
        return self.exact[matches[0]]

    def _alike(self, name: str) -> list[str]:
        if not self.alike:
            for file in filter(is_image_name, self.exact):
                self.alike[fold(file)].append(file)
                self.alike[fold(file.rpartition(".")[0])].append(file)
        return self.alike.get(fold(name), [])


def _as_on_disk(folder: Path) -> Path:
    """A table from Windows or macOS may spell a folder with other case or accents than the disk."""
    if folder.is_dir() or folder.parent == folder:
        return folder
    matches = [path for path in _as_on_disk(folder.parent).iterdir() if fold(path.name) == fold(folder.name)]
    return matches[0] if len(matches) == 1 else folder
