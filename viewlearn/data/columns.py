"""Which of a table's columns holds the paths, the split, the group and the target."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from viewlearn.data.files import is_image_name
from viewlearn.data.locating import Locator, fold
from viewlearn.data.splits import split_named
from viewlearn.data.tables import PATH_HEADER, Column, Table, header_key
from viewlearn.errors import InputError, NoSuchColumn

_SPLIT = re.compile(r"(data)?split|partition")
_GROUP = re.compile(r"(patient|subject|participant|person|group)(id|no|nr|number|code|name)?")
_TARGET = re.compile(r"(target|label)s?")
_BOOKKEEPING = re.compile(r"|#|id|idx|index|row|no|nr|unnamed:\d+|(note|comment|remark)s?|description|url")


def path_column(table: Table) -> tuple[Column, Locator]:
    """The column that names the images, and what finds them."""
    candidates = [column for column in table.columns if any(map(is_image_name, _sample(column)))]
    candidates = candidates or _matching(PATH_HEADER, table.columns) or table.columns
    locators = {column: _locator(table.path.resolve().parent, _sample(column)) for column in candidates}
    candidates = [column for column in candidates if locators[column]] or candidates
    candidates = _matching(PATH_HEADER, candidates) or candidates
    # Where files are called 1, 2, 3, grades look like names too. But grades repeat.
    candidates = [column for column in candidates if len(set(column.cells)) == len(column.cells)] or candidates
    if len(candidates) > 1:
        raise InputError(
            f"{table.path}: cannot tell which of {_names(candidates)} names the images. "
            "Call that column, and no other, 'path'."
        )
    return candidates[0], locators[candidates[0]] or Locator(table.path.resolve().parent)


def split_column(table: Table, free: Sequence[Column]) -> Column | None:
    candidates = _matching(_SPLIT, free) or [column for column in free if _holds_splits(column)]
    return _at_most_one(table, candidates, "the split", "Keep one, and call it 'split'.")


def group_column(table: Table, free: Sequence[Column]) -> Column | None:
    candidates = _matching(_GROUP, free)
    # Beside a patient, a "group" is more likely an arm of the study.
    candidates = [column for column in candidates if column.key != "group"] or candidates
    return _at_most_one(table, candidates, "the group", "Choose with --group.")


def target_column(table: Table, free: Sequence[Column], levels: Sequence[str]) -> Column | None:
    grades = set(map(fold, levels))
    candidates = [column for column in free if any(column.cells) and not _BOOKKEEPING.fullmatch(column.key)]
    candidates = [column for column in candidates if len(set(column.cells)) > 1] or candidates
    candidates = [column for column in candidates if grades & set(map(fold, _sample(column)))] or candidates
    candidates = _matching(_TARGET, candidates) or candidates
    if not candidates:  # pandas' index has no header, and neither has a column that someone forgot to name.
        candidates = [
            column for column in table.columns[1:] if column in free and not column.name and any(column.cells)
        ]
    return _at_most_one(table, candidates, "the target", "Choose with --target.")


def named_column(table: Table, name: str, option: str) -> Column:
    matches = [column for column in table.columns if column.name == name]
    matches = matches or [column for column in table.columns if column.key == header_key(name)]
    column = _at_most_one(table, matches, f"{option} {name}", "Rename one.")
    if column is None:
        raise NoSuchColumn(f"{table.path} has no column {name!r} for {option}. It has {_names(table.columns)}.")
    return column


def _locator(home: Path, names: list[str]) -> Locator | None:
    """Paths start at the table's folder or else at its parent or a sub-folder, if only one has them."""
    if any(map((beside := Locator(home)).finds, names)):
        return beside
    nearby = [Locator(folder) for folder in (home.parent, *sorted(home.iterdir())) if folder.is_dir()]
    found = [locator for locator in nearby if any(map(locator.finds, names))]
    if len(found) > 1:
        folders = " and in ".join(str(locator.base) for locator in found)
        raise InputError(f"Images such as {names[0]} are in {folders}. Put the folder into the table's paths.")
    return found[0] if found else None


def _holds_splits(column: Column) -> bool:
    splits = {split_named(cell) for cell in set(column.cells) if cell}
    return bool(splits) and None not in splits


def _sample(column: Column) -> list[str]:
    return list(islice(filter(None, column.cells), 50))


def _matching(pattern: re.Pattern[str], columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if pattern.fullmatch(column.key)]


def _at_most_one(table: Table, candidates: Sequence[Column], role: str, remedy: str) -> Column | None:
    if len(candidates) > 1:
        raise InputError(f"{table.path}: any of the columns {_names(candidates)} could be {role}. {remedy}")
    return candidates[0] if candidates else None


def _names(columns: Sequence[Column]) -> str:
    return ", ".join(repr(column.name) for column in columns)
