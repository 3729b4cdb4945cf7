"""Which of a table's columns hold the split and the targets."""

import re
from collections.abc import Sequence

from viewlearn.data.locating import fold
from viewlearn.data.splits import split_named
from viewlearn.data.tables import Column, Table, header_key
from viewlearn.errors import InputError, NoSuchColumn

TARGET_HEADER = re.compile(r"(target|label)s?")
BOOKKEEPING = re.compile(r"|#|id|idx|index|row|no|nr|unnamed:\d+|(note|comment|remark)s?|description|url|suggested")

_SPLIT = re.compile(r"(data)?split|partition")
_PERHAPS_SPLIT = re.compile(r".*(set|split|fold|partition|phase|usage|use|part|stage|mode)(name|type)?")
_SPLIT_FLAG = re.compile(r"is(train|test)(ing)?(image|set)?")
_YES, _NO = ("1", "1.0", "true", "yes", "y"), ("0", "0.0", "false", "no", "n")


def split_column(table: Table, free: Sequence[Column], strict: bool = True) -> Column | None:
    """Unless `strict`, a column that mixes names of splits with other words is passed over."""
    candidates = matching(_SPLIT, free) or [column for column in free if _holds_splits(column, strict)]
    return at_most_one(table, candidates, "the split", "Keep one, and call it 'split'.")


def split_cells(column: Column) -> list[str]:
    """The column's cells, or what they mean where it is a flag such as `is_test`."""
    if not (flag := _SPLIT_FLAG.fullmatch(column.key)):
        return column.cells
    meanings = dict.fromkeys(_YES, flag[1]) | dict.fromkeys(_NO, "train" if flag[1] == "test" else "test")
    return [meanings.get(fold(cell), cell) for cell in column.cells]


def target_column(table: Table, free: Sequence[Column], levels: Sequence[str]) -> Column | None:
    grades = set(map(fold, levels))
    candidates = [column for column in free if any(column.cells) and not BOOKKEEPING.fullmatch(column.key)]
    candidates = [column for column in candidates if grades & set(map(fold, set(column.cells)))] or candidates
    candidates = matching(TARGET_HEADER, candidates) or candidates
    if candidates and (named := matching(TARGET_HEADER, free)) and not any(any(one.cells) for one in named):
        raise InputError(
            f"{table.path}: the column {named[0].name!r} is empty. Fill it in, choose among {quoted(candidates)} "
            f"with --target, or pass --target {named[0].name} to read the images as unlabeled."
        )
    candidates = [column for column in candidates if len(set(column.cells)) > 1] or candidates
    if not candidates:  # pandas' index has no header, and neither has a column that someone forgot to name.
        candidates = [
            column for column in table.columns[1:] if column in free and not column.name and any(column.cells)
        ]
    return at_most_one(table, candidates, "the target", "Choose with --target.")


def find_column(table: Table, name: str, option: str) -> Column | None:
    matches = [column for column in table.columns if column.name == name]
    matches = matches or [column for column in table.columns if column.key == header_key(name)]
    return at_most_one(table, matches, f"{option} {name}", "Rename one.")


def named_column(table: Table, name: str, option: str) -> Column:
    if (column := find_column(table, name, option)) is None:
        raise NoSuchColumn(f"{table.path} has no column {name!r} for {option}. It has {quoted(table.columns)}.")
    return column


def matching(pattern: re.Pattern[str], columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if pattern.fullmatch(column.key)]


def at_most_one(table: Table, candidates: Sequence[Column], role: str, remedy: str) -> Column | None:
    if len(candidates) > 1:
        raise InputError(f"{table.path}: any of the columns {quoted(candidates)} could be {role}. {remedy}")
    return candidates[0] if candidates else None


def quoted(columns: Sequence[Column]) -> str:
    return ", ".join(repr(column.name) for column in columns)


def _holds_splits(column: Column, strict: bool) -> bool:
    words = set(filter(None, split_cells(column)))
    if not words or len(words) > 20:
        return False
    splits = set(map(split_named, words))
    if None not in splits:
        return True
    # A word that is not known must be asked about, or given test images would be drawn anew. But a train is also
    # a vehicle.
    named = splits - {None, "unlabeled"}
    likely = len(named) > 1 or _PERHAPS_SPLIT.fullmatch(column.key) or ("train" in named and len(words) == 2)
    return strict and bool(named and likely) and not TARGET_HEADER.fullmatch(column.key)
