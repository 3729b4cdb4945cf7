"""Finding the file that a table's cell means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from viewlearn.data.files import MAX_ROWS, is_image_name
from viewlearn.data.picture import Unreadable

MAX_DEPTH = 5  # How many folders down a search goes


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


class Search:
    """Finds files anywhere below a folder by the ends of their paths, for tables that were written elsewhere."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def matches(self, names: Sequence[str]) -> dict[str, list[str]]:
        """For each name that is found, the files that share the most folders with it."""
        paths = {name: _parts(name) for name in set(names) if name}
        # Where the table itself needs folders to tell its files apart, those folders must match.
        repeated = len({parts[-1] for parts in paths.values()}) < len(paths)
        shared = _shared_start([parts[:-1] for parts in paths.values()])
        found = {}
        for name, parts in paths.items():
            scores = {file: _shared_folders(parts, _parts(file)) for file in self._files.get(parts[-1], ())}
            if scores and (best := max(scores.values())) >= repeated * (len(parts) - 1 - shared):
                found[name] = sorted(file for file, score in scores.items() if score == best)
        return found

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        """Every file by its name, and every image also by its name without the extension."""
        files: dict[str, list[str]] = defaultdict(list)
        seen, count = set(), 0
        for folder, folders, names in os.walk(self.root, followlinks=True):
            real = os.path.realpath(folder)
            if real in seen or (count := count + len(names) + 1) > MAX_ROWS:
                folders.clear()
                continue
            seen.add(real)
            deepest = len(Path(folder).relative_to(self.root).parts) == MAX_DEPTH
            folders[:] = [] if deepest else sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
            for name in names:
                for spelling in (name, name.rpartition(".")[0]) if is_image_name(name) else (name,):
                    files[fold(spelling)].append(f"{folder}{os.sep}{name}")
        return files


def is_moved(name: str, file: str) -> bool:
    """Whether a relative path names another folder than the one in which its file was found."""
    parts = _parts(name)
    relative = not re.match(r"[/\\~]|\w+:", name)
    return relative and len(parts) > 1 and not _shared_folders(parts, _parts(file))


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]+", fold(path)) if part not in (".", "..")] or [""]


def _shared_folders(one: list[str], other: list[str]) -> int:
    return _shared_start([one[-2::-1], other[-2::-1]])


def _shared_start(lists: list[list[str]]) -> int:
    return sum(1 for _ in takewhile(lambda parts: len(set(parts)) == 1, zip(*lists, strict=False)))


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
