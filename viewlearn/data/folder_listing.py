"""A folder's images, with the labels and splits that its sub-folders or the tables in it give."""

import re
from collections.abc import Sequence
from pathlib import Path

from viewlearn.data.columns import split_column
from viewlearn.data.files import images_under
from viewlearn.data.group_paths import FORMS, path_rule
from viewlearn.data.groups import NO_GROUP
from viewlearn.data.listing import Choices, Entry, Listing
from viewlearn.data.paths import LocatedTable, locate
from viewlearn.data.picture import Unreadable
from viewlearn.data.splits import read_splits, split_named
from viewlearn.data.table_listing import list_table
from viewlearn.data.tables import TABLE_SUFFIXES, Column, Table, read_table
from viewlearn.errors import InputError

_LABEL_FILE = re.compile(r"_?(metadata|labels?|annotations?|classes)")


def list_folder(folder: Path, choices: Choices) -> Listing:
    listing = _list_layout(folder, (*choices.targets, *choices.known, "label")[0])
    named_by_folders = len({entry.labels for entry in listing.entries if entry.labels}) > 1
    tables = _label_tables(folder)
    # One folder of images for each split, such as train/images/, names no classes.
    if tables and (not named_by_folders or any(path.parent != folder for path in tables)):
        return list_table(_joined(folder, tables, listing.entries), choices)
    if len(choices.targets or choices.known) > 1:
        raise InputError(f"{folder} is a folder, which has one label for each image. Several targets need a table.")
    if (group := choices.group) and group.lower() != NO_GROUP and not path_rule(group):
        raise InputError(f"--group {group} names a column, but {folder} is a folder. For a folder, give {FORMS}.")
    if unread := [path.name for path in _tables_in(folder) if path.suffix.lower() != ".txt"]:
        listing.notes.append(f"Not read: {', '.join(unread)}. To use a table's labels, give it as the data.")
    return listing


def _list_layout(folder: Path, target_name: str) -> Listing:
    """Flat, a sub-folder per label, or either of those under train/, val/, test/ and unlabeled/."""
    images = [(name.split("/")[:-1], name, file) for name, file in images_under(folder)]
    tops = {parents[0] for parents, _, _ in images if parents}
    splits = {top: split for top, split in read_splits(tops).items() if split and split != "excluded"}
    nested = any(len(parents) > 1 and splits.get(parents[0], "unlabeled") != "unlabeled" for parents, _, _ in images)
    if not nested and splits.keys() != tops:  # Beside bus/ and car/, train/ is a class.
        splits = {top: split for top, split in splits.items() if split == "unlabeled"}
    listing = Listing(target_names=(target_name,), notes=[f"{folder}: {len(images):,} images."])
    others = tops - splits.keys() if nested else set()
    for parents, name, file in images:
        if parents and parents[0] in others:
            continue
        split = splits[parents.pop(0)] if parents and parents[0] in splits else ""
        labels, split = ((), "") if split == "unlabeled" else (tuple(parents[:1]), split)
        listing.entries.append(Entry(name, file, f"{folder}/{name}", labels, split))
    if others:
        listing.notes.append(f"Left out, as they are not train, val, test or unlabeled: {', '.join(sorted(others))}.")
    return listing


def _label_tables(folder: Path) -> dict[Path, str]:
    """The tables of labels, each with its split: `train/metadata.csv`, `train_labels.csv`, or just `labels.csv`."""
    tables: dict[Path, str] = {}
    for part in sorted(path for path in folder.iterdir() if path.is_dir() and split_named(path.name)):
        found = _tables_in(part)
        found = [path for path in found if _LABEL_FILE.fullmatch(path.stem.lower())] or [
            path for path in found if path.suffix.lower() != ".txt" or split_named(path.stem)
        ]
        if len(found) > 1:
            raise InputError(f"{part} has several tables ({', '.join(path.name for path in found)}). Keep one.")
        tables |= dict.fromkeys(found, part.name)
    beside = {path: _LABEL_FILE.sub("", path.stem.lower()) for path in _tables_in(folder)}
    tables = tables or {path: split for path, split in beside.items() if split_named(split)}
    whole = [path for path, split in beside.items() if not split and path.suffix.lower() != ".txt"]
    return tables or (dict.fromkeys(whole, "") if len(whole) == 1 else {})


def _tables_in(folder: Path) -> list[Path]:
    files = (path for path in folder.iterdir() if path.suffix.lower() in TABLE_SUFFIXES)
    return sorted(path for path in files if not path.name.startswith((".", "~$")))


def _joined(folder: Path, tables: dict[Path, str], images: Sequence[Entry]) -> LocatedTable:
    """One table of all the rows, and of the images in the splits that have no table."""
    root = folder.resolve()
    rows: list[dict[str, str]] = []
    headers = {"path": "path"}
    files: list[str | Unreadable] = []
    places: list[str] = []
    parts = [locate(read_table(path), _home(path, split)) for path, split in tables.items()]
    for part, split in zip(parts, tables.values(), strict=True):
        free = [column for column in part.table.columns if column is not part.paths]
        own_splits = split_column(part.table, free)
        cells = {column.key: column.cells for column in free if column is not own_splits or not split}
        headers = {column.key: column.name for column in free if column.key in cells} | headers
        for row, file in enumerate(part.files):
            name = part.paths.cells[row] if isinstance(file, Unreadable) else _relative(file, root)
            given = {"split": (own_splits and own_splits.cells[row]) or split} if split else {}
            rows.append({key: column[row] for key, column in cells.items()} | {"path": name} | given)
        files += part.files
        places += part.places
    if any(tables.values()):
        headers["split"] = "split"
        listed, taken = set(read_splits(set(tables.values())).values()), set(files)
        for image in images:
            if (image.split or "unlabeled") not in listed and image.source not in taken:
                rows.append({"path": image.name, "split": image.split or "unlabeled"})
                files.append(str(image.source))
                places.append(image.where)
    columns = {key: Column(name, [row.get(key, "") for row in rows]) for key, name in headers.items()}
    notes = [f"Read: {', '.join(str(path.relative_to(folder)) for path in tables)}."]
    notes += [note for part in parts for note in part.table.notes]
    table = Table(folder, list(columns.values()), list(range(1, len(rows) + 1)), parts[0].table.separator, [], notes)
    return LocatedTable(table, columns["path"], files, places)


def _home(table: Path, split: str) -> Path:
    """`train.csv` lists the images in `train/`, where there is such a folder."""
    folders = (path for path in sorted(table.parent.iterdir()) if path.is_dir())
    return next((path for path in folders if split and split_named(path.name) == split_named(split)), table.parent)


def _relative(file: str, root: Path) -> str:
    return Path(file).relative_to(root).as_posix() if Path(file).is_relative_to(root) else file
