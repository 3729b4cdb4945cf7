"""A table's rows as images with labels, splits and groups."""

import os
from collections.abc import Sequence

from viewlearn.data import columns, group_columns
from viewlearn.data.group_paths import FORMS, path_rule
from viewlearn.data.groups import NO_GROUP, group_key
from viewlearn.data.listing import Choices, Entry, Listing
from viewlearn.data.paths import LocatedTable
from viewlearn.data.picture import Unreadable
from viewlearn.data.splits import read_splits
from viewlearn.data.tables import Column, Table
from viewlearn.errors import InputError, NoSuchColumn


def list_table(located: LocatedTable, choices: Choices) -> Listing:
    table = located.table
    labels = _named_targets(table, choices)
    groups = _named_group(table, choices.group)

    def besides(*taken: Column | None) -> list[Column]:
        return [column for column in table.columns if column not in (located.paths, *labels, *taken)]

    splits = columns.split_column(table, besides(groups), strict=not choices.known)
    if not choices.group:
        groups = _found_group(table, besides(splits), lenient=bool(choices.known))
    if not labels:
        free = besides(splits, groups)
        measures = [column for column in free if not group_columns.is_identifier(column)]
        label = columns.target_column(table, measures, choices.levels)
        label = label or columns.target_column(table, free, choices.levels)
        labels = [label] if label else []
    listing = _list_rows(located, labels, splits, groups)
    if groups and not choices.known and (doubt := group_columns.doubt_about_blanks(table, groups)):
        listing.problems.append(doubt)
    if not groups:
        listing.doubt = group_columns.doubt_about_columns(table, besides(splits))
    return listing


def list_unlabeled_table(located: LocatedTable, group: str | None, labeled: Listing) -> Listing:
    """Whatever labels it may have are ignored. Its groups may have another header than the labeled table's."""
    table = located.table
    free = [column for column in table.columns if column is not located.paths]
    groups = columns.find_column(table, labeled.group_column, "--group") if labeled.group_column else None
    if not groups and (not group or labeled.group_column):
        groups = group_columns.group_column(table, free)
    listing = _list_rows(located, [], columns.split_column(table, free), groups)
    if labeled.group_column and not groups:
        known = {group_key(entry.group) for entry in labeled.entries} - {""}
        alike = [column for column in free if group_columns.is_identifier(column)]
        if alike := [column for column in alike if known & set(map(group_key, set(column.cells)))]:
            listing.problems.append(
                f"{table.path} has no column {labeled.group_column!r}, but {columns.quoted(alike)} names some of the "
                f"same groups. Call it {labeled.group_column!r}, or delete it if it means something else."
            )
    return listing


def _named_targets(table: Table, choices: Choices) -> list[Column]:
    """The columns that the user names, or else those that a saved model does."""
    if choices.targets:
        chosen = [columns.named_column(table, name, "--target") for name in choices.targets]
        if len(set(chosen)) < len(chosen):
            raise InputError(f"--target names a column twice: {', '.join(choices.targets)}.")
        return chosen
    found = {name: columns.find_column(table, name, "--target") for name in choices.known}
    if any(found.values()):
        return [column or Column(name, [""] * len(table.row_numbers)) for name, column in found.items()]
    if len(found) > 1:
        raise InputError(
            f"{table.path} has none of the model's targets, {', '.join(map(repr, found))}. "
            f"It has {columns.quoted(table.columns)}."
        )
    return []


def _named_group(table: Table, group: str | None) -> Column | None:
    if not group or group.lower() == NO_GROUP:
        return None
    column = columns.find_column(table, group, "--group")
    if not column and not path_rule(group):
        raise NoSuchColumn(
            f"{table.path} has no column {group!r} for --group. It has {columns.quoted(table.columns)}. "
            f"To take groups from the paths, give {FORMS}."
        )
    return column


def _found_group(table: Table, free: Sequence[Column], lenient: bool) -> Column | None:
    try:
        return group_columns.group_column(table, free)
    except InputError:
        if lenient:  # Evaluating trains on nothing, so nothing can leak.
            return None
        raise


def _list_rows(located: LocatedTable, labels: list[Column], splits: Column | None, groups: Column | None) -> Listing:
    table, blanks = located.table, [""] * len(located.files)
    listing = Listing(
        target_names=tuple(column.name for column in labels),
        columns={column.name: column.cells for column in table.columns if column.name},
        separator=table.separator,
        group_column=groups.name if groups else "",
        notes=[*_describe(located, labels, splits, groups), *table.notes],
    )
    words = columns.split_cells(splits) if splits else blanks
    meanings = read_splits(words)
    listing.notes += [
        f"The split {word!r} is read as {split}."
        for word, split in sorted(meanings.items())
        if split and word.lower().startswith("eval")
    ]
    for row, (name, file, where) in enumerate(zip(located.paths.cells, located.files, located.places, strict=True)):
        split = meanings[words[row]] or ""
        if splits and words[row] and not split:
            listing.problems.append(
                f"{where}: the split {words[row]!r} is not train, val, test or unlabeled. "
                f"Rename it; or, if {splits.name!r} holds no splits, delete that column or make it the --target."
            )
        if isinstance(file, Unreadable):
            listing.problems.append(f"{where}: {file}.")
            continue
        cells = () if split == "unlabeled" else tuple(column.cells[row] for column in labels)
        group = groups.cells[row] if groups and group_key(groups.cells[row]) else ""
        listing.entries.append(Entry(name, file, where, cells, "" if split == "unlabeled" else split, group))
    return listing


def _describe(located: LocatedTable, labels: list[Column], splits: Column | None, groups: Column | None) -> list[str]:
    roles: dict[str, Sequence[Column | None]]
    roles = {"paths": [located.paths], "target": labels, "split": [splits], "group": [groups]}
    chosen = {role: [column for column in given if column] for role, given in roles.items()}
    used = ", ".join(f"{role} from {columns.quoted(given)}" for role, given in chosen.items() if given)
    folders = {file.rpartition(os.sep)[0] + os.sep for file in located.files if isinstance(file, str)}
    one_drive = len({os.path.splitdrive(folder)[0] for folder in folders}) == 1
    under = f"; images under {os.path.commonpath(folders)}" if one_drive else ""
    notes = [f"{located.table.path}: {len(located.files):,} rows; {used}{under}."]
    taken = {column for given in chosen.values() for column in given}
    if unused := [column for column in located.table.columns if column.name and column not in taken]:
        notes.append(f"Columns not used: {columns.quoted(unused)}.")
    return notes
