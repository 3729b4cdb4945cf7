"""Finding the file that a table's cell means."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path

from viewlearn.data.decoding import Unreadable
from viewlearn.data.files import is_image_name


def fold(text: str) -> str:
    """Text without the differences that people do not see or mean: case, spacing, composed accents."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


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
