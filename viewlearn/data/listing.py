"""What a table or a folder says about its images, before any of them is opened."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from viewlearn.data import columns
from viewlearn.data.decoding import Packed, Unreadable
from viewlearn.data.files import images_under, is_image_name
from viewlearn.data.locating import Locator, fold
from viewlearn.data.splits import split_named
from viewlearn.data.tables import TABLE_SUFFIXES, Column, Table, header_key, read_table
from viewlearn.errors import InputError

NO_GROUP = "none"  # As `group`, it turns the search for a group column off


@dataclass(slots=True)
class Entry:
    """One image. The text fields are blank where the data says nothing."""

    name: str
    source: str | Packed
    where: str  # How a message points at it
    label: str = ""
    split: str = ""  # "train", "val" or "test"
    group: str = ""


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    target_name: str = "label"
    separator: str = ","  # The table's, which hints at its decimal mark
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def list_data(path: Path, target: str | None, group: str | None, levels: Sequence[str]) -> Listing:
    """The images of a table or a folder, with their labels, splits and groups."""
    if path.is_dir():
        if group and group != NO_GROUP:
            raise InputError(f"--group {group} names a column, but {path} is a folder, not a table.")
        return _list_folder(path, target or "label")
    table = open_table(path)
    paths, locator = columns.path_column(table)
    labels = columns.named_column(table, target, "--target") if target else None
    groups = columns.named_column(table, group, "--group") if group and group != NO_GROUP else None

    def besides(*taken: Column | None) -> list[Column]:
        return [column for column in table.columns if column not in taken]

    splits = columns.split_column(table, besides(paths, labels, groups))
    if not group:
        groups = columns.group_column(table, besides(paths, labels, splits))
    labels = labels or columns.target_column(table, besides(paths, splits, groups), levels)
    return _list_rows(table, locator, paths, labels, splits, groups)


def list_unlabeled(path: Path, group: str | None) -> Listing:
    """The images of a folder or a table, whatever labels it may have."""
    if path.is_dir():
        entries = [Entry(name, file, f"{path}/{name}") for name, file in images_under(path)]
        return Listing(entries, notes=[f"{path}: {len(entries):,} unlabeled images."])
    table = open_table(path)
    paths, locator = columns.path_column(table)
    free = [column for column in table.columns if column is not paths]
    if group:  # The option is meant for the labeled table, so this one may lack the column.
        groups = next((column for column in free if column.key == header_key(group)), None)
    else:
        groups = columns.group_column(table, free)
    return _list_rows(table, locator, paths, None, columns.split_column(table, free), groups)


def open_table(path: Path) -> Table:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    if path.suffix.lower() not in TABLE_SUFFIXES:
        kind = "is one image" if is_image_name(path.name) else "is of an unknown kind"
        raise InputError(f"{path} {kind}. Give a table (CSV, TSV or xlsx) or a folder of images.")
    return read_table(path)


def _list_rows(
    table: Table,
    locator: Locator,
    paths: Column,
    labels: Column | None,
    splits: Column | None,
    groups: Column | None,
) -> Listing:
    roles = {"paths": paths, "target": labels, "split": splits, "group": groups}
    used = ", ".join(f"{role} from {column.name!r}" for role, column in roles.items() if column)
    listing = Listing(target_name=labels.name if labels else "", separator=table.separator)
    listing.notes.append(f"{table.path}: {len(paths.cells):,} rows; {used}; images under {locator.base}.")
    if unused := [repr(column.name) for column in table.columns if column.name and column not in roles.values()]:
        listing.notes.append(f"Columns not used: {', '.join(unused)}.")
    cells = [column.cells if column else [""] * len(paths.cells) for column in roles.values()]
    file = str(table.path)
    for number, name, label, split, group in zip(table.row_numbers, *cells, strict=True):
        where = f"{file} row {number} ({name})"
        if split and not split_named(split):
            listing.problems.append(f"{where}: the split {split!r} is not train, val, test or unlabeled.")
        try:
            listing.entries.append(_entry(name, locator.find(name), where, label, split, group))
        except Unreadable as error:
            listing.problems.append(f"{where}: {error}.")
    return listing


def _list_folder(folder: Path, target_name: str) -> Listing:
    """Flat, a sub-folder per label, or either of those under train/, val/, test/ and unlabeled/."""
    images = [(name.split("/")[:-1], name, file) for name, file in images_under(folder)]
    tops = {parents[0] for parents, _, _ in images if parents}
    split_tops = {top for top in tops if split_named(top)}
    nested = any(len(parents) > 1 and split_named(parents[0]) in ("train", "val", "test") for parents, _, _ in images)
    if not nested and split_tops != tops:  # Beside bus/ and car/, train/ is a class.
        split_tops = {top for top in split_tops if split_named(top) == "unlabeled"}
    listing = Listing(target_name=target_name, notes=[f"{folder}: {len(images):,} images."])
    strays = tops - split_tops if nested else set()
    for parents, name, file in images:
        if parents and parents[0] in strays:
            continue
        split = parents.pop(0) if parents and parents[0] in split_tops else ""
        listing.entries.append(_entry(name, file, f"{folder}/{name}", parents[0] if parents else "", split, ""))
    if strays:
        listing.notes.append(f"Left out, as they are not train, val, test or unlabeled: {', '.join(sorted(strays))}.")
    if tables := sorted(path.name for path in folder.iterdir() if path.suffix in (".csv", ".tsv", ".xlsx")):
        listing.notes.append(f"Not read: {', '.join(tables)}. To use a table's labels, give it as the data.")
    return listing


def _entry(name: str, file: str, where: str, label: str, split: str, group: str) -> Entry:
    split = split_named(split) or ""
    if split == "unlabeled":
        label = split = ""
    return Entry(name, file, where, label, split, group and fold(group))
