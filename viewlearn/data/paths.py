"""Which of a table's columns names the images, and the file that each row means."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from viewlearn.data.columns import matching, quoted
from viewlearn.data.files import is_image_name
from viewlearn.data.locating import Locator, Search, is_moved
from viewlearn.data.picture import Unreadable
from viewlearn.data.tables import PATH_HEADER, TABLE_SUFFIXES, Column, Table, read_table
from viewlearn.errors import InputError

_ADVICE = "--images DIR says where the images are"


@dataclass(frozen=True)
class LocatedTable:
    table: Table
    paths: Column
    files: list[str | Unreadable]  # Of each row, or why it has none
    places: list[str]  # How a message points at each row


def open_table(path: Path, images: Path | None = None) -> LocatedTable:
    """Reads a table and finds its images: under `images`, or else near the table."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    if path.suffix.lower() not in TABLE_SUFFIXES:
        kind = "is one image" if is_image_name(path.name) else "is of an unknown kind"
        raise InputError(f"{path} {kind}. Give a table (CSV, TSV or xlsx) or a folder of images.")
    return locate(read_table(path), images or path.resolve().parent, chosen=bool(images))


def locate(table: Table, home: Path, chosen: bool = False) -> LocatedTable:
    """`chosen` says that the user named `home` as the folder of the images."""
    if not home.is_dir():
        raise InputError(f"--images {home}: no such folder.")
    finder = _Finder(home.resolve(), chosen)
    paths = _path_column(table, finder)
    if lost := _data_in_top(table, paths, finder):
        index, table = table.columns.index(paths), table.without_header(lost)
        paths = table.columns[index]
    places = [f"{table.path} row {row} ({name})" for row, name in zip(table.row_numbers, paths.cells, strict=True)]
    return LocatedTable(table, paths, finder.files(paths.cells), places)


class _Finder:
    """Paths start at the home folder. Failing that they start at its parent, or are searched for below it."""

    def __init__(self, home: Path, chosen: bool) -> None:
        self.home, self.chosen = home, chosen
        self.beside, self.search = Locator(home), Search(home)
        self.above = self.beside if chosen else Locator(home.parent)

    def finds(self, names: Sequence[str]) -> bool:
        return any(map(self.beside.finds, names)) or any(map(self.above.finds, names)) or self._searches(names)

    def files(self, names: Sequence[str]) -> list[str | Unreadable]:
        direct = [_find(self.beside, name) for name in names]
        if any(isinstance(file, str) for file in direct) and not self._overruled(direct):
            return direct
        above, below = [_find(self.above, name) for name in names], self.search.matches(names)
        if not self.chosen and any(isinstance(file, str) for file in above):
            for name, file in zip(names, above, strict=True):
                if isinstance(file, str) and not any(map(Path(file).samefile, below.get(name, [file]))):
                    raise InputError(f"{name} could be {file} or {below[name][0]}. {_ADVICE}.")
            return above
        for name in filter(below.__contains__, names):
            file, *others = below[name]
            if others and len({Path(match).parent for match in below[name]}) > 1:
                raise InputError(f"{name} could be {file} or {others[0]}. {_ADVICE}.")
            if not self.chosen and is_moved(name, file) and Path(file).parent != self.home:
                raise InputError(f"There is no {name} in {self.home}, but there is {file}. {_ADVICE}.")
        return [self._only(name, below.get(name, [])) for name in names]

    def _searches(self, names: Sequence[str]) -> bool:
        return bool(self.search.matches(names))

    def _overruled(self, files: Sequence[str | Unreadable]) -> bool:
        """The user's folder wins over absolute paths that lead elsewhere."""
        return self.chosen and not any(str(file).startswith(f"{self.home}{os.sep}") for file in files)

    def _only(self, name: str, files: list[str]) -> str | Unreadable:
        if len(files) > 1:
            return Unreadable(f"could be {' or '.join(Path(file).name for file in files)}; give the whole name")
        if not files:
            return Unreadable(f"no such file in or below {self.home}; {_ADVICE}" if name else "the path is blank")
        return files[0]


def _find(locator: Locator, name: str) -> str | Unreadable:
    try:
        return locator.find(name)
    except Unreadable as error:
        return error.with_traceback(None)


def _path_column(table: Table, finder: _Finder) -> Column:
    samples = {column: list(islice(filter(None, column.cells), 50)) for column in table.columns}
    candidates = [column for column in table.columns if any(map(is_image_name, samples[column]))]
    candidates = candidates or matching(PATH_HEADER, table.columns) or table.columns
    if len(candidates) > 1:
        candidates = [column for column in candidates if finder.finds(samples[column])] or candidates
    candidates = matching(PATH_HEADER, candidates) or candidates
    candidates = [column for column in candidates if column.key == "path"] or candidates
    # Where files are called 1, 2, 3, grades look like names too. But grades repeat, and other numbers miss.
    candidates = [column for column in candidates if len(set(column.cells)) == len(column.cells)] or candidates
    if len(candidates) > 1:
        candidates = [one for one in candidates if all(finder.finds([name]) for name in samples[one])] or candidates
    candidates = [column for column in candidates if column.key == "id"] or candidates
    if len(candidates) > 1:
        raise InputError(
            f"{table.path}: cannot tell which of {quoted(candidates)} names the images. "
            f"Call that column, and no other, 'path'. {_ADVICE}."
        )
    return candidates[0]


def _data_in_top(table: Table, paths: Column, finder: _Finder) -> list[tuple[int, list[str]]]:
    """The rows that were taken for a header or a title, but are data whose names lack an extension."""
    if not table.top or paths.name in paths.cells or any(map(is_image_name, paths.cells[:50])):
        return []
    index, digits = table.columns.index(paths), re.compile(r"\d+")
    patterns = {digits.sub("0", name) for name in paths.cells[:50]}
    # A name that is spelled like the others is a row of data, even if its file is missing.
    names = {row: cells[index] for row, cells in table.top if len(cells) > index and cells[index]}
    rows = {row for row, name in names.items() if digits.sub("0", name) in patterns or finder.finds([name])}
    return [row for row in table.top if row[0] in rows] if table.top[-1][0] in rows else []
