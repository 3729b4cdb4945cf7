"""The labeled and the unlabeled images that the user names, listed together with their groups."""

import os
from collections.abc import Sequence
from pathlib import Path

from viewlearn.data.columns import find_column
from viewlearn.data.files import images_under
from viewlearn.data.folder_listing import list_folder
from viewlearn.data.group_columns import is_attribute
from viewlearn.data.group_paths import PathRule, doubt_about_paths, groups_of_others, path_rule
from viewlearn.data.groups import NO_GROUP
from viewlearn.data.listing import Choices, Entry, Listing
from viewlearn.data.paths import LocatedTable, open_table
from viewlearn.data.stl10 import list_stl10
from viewlearn.data.table_listing import list_table, list_unlabeled_table
from viewlearn.data.tables import Column
from viewlearn.errors import InputError


def list_images(
    data: str | Path | None,
    unlabeled: str | Path | None,
    images: str | Path | None,
    choices: Choices,
    more_labels: Sequence[Path] = (),
) -> tuple[Listing, Listing]:
    """The listings of `data` and of `unlabeled`. `images` is the folder in which the table's images are."""
    folder = Path(images).expanduser() if images else None
    if data is None:
        assert unlabeled
        return _list_unlabeled(Path(unlabeled).expanduser(), folder, choices, Listing()), Listing()
    path = Path(data).expanduser()
    if str(data) == "stl10" and not path.exists():
        own = list_stl10()
    elif not path.is_dir():
        own = list_table(open_table(path, folder), choices)
    elif folder:
        raise InputError(f"--images says where a table's images are, but {path} is a folder. Give the table.")
    else:
        own = list_folder(path, choices)
    extra = _list_unlabeled(Path(unlabeled).expanduser(), folder, choices, own) if unlabeled else Listing()
    # Named as the data's own images are, so that one name means one file.
    home = f"{path.resolve() if path.is_dir() else path.resolve().parent}{os.sep}"
    added = [entry for table in more_labels for entry in _add_labels(own, table, folder, choices)]
    for entry in added + extra.entries:
        entry.name = str(entry.source).removeprefix(home)
    if own.group_column:
        _extend_groups(own, extra)
    elif choices.group and (rule := path_rule(choices.group)):
        _take_groups(rule, own, extra)
    if choices.group or choices.known or own.group_column:
        own.doubt = None
    elif not own.doubt and all(isinstance(entry.source, str) for entry in own.entries):
        own.doubt = doubt_about_paths(_files(own.entries), _files(extra.entries), _descriptions(own))
    return own, extra


def _add_labels(own: Listing, path: Path, images: Path | None, choices: Choices) -> list[Entry]:
    """Appends a further table to `own`, and returns its entries."""
    located = _open_beside_or_in(path, images)
    grouped = own.group_column and find_column(located.table, own.group_column, "--group")
    names = own.target_names
    if not names:
        raise InputError(f"--more-labels adds to labeled data, and this has no target. Give {path} as DATA instead.")
    more = list_table(located, Choices(names, own.group_column if grouped else NO_GROUP, choices.levels, names))
    blanks, more_blanks = [""] * len(own.entries), [""] * len(more.entries)
    own.columns = {
        name: own.columns.get(name, blanks) + more.columns.get(name, more_blanks) for name in own.columns | more.columns
    }
    own.entries += more.entries
    own.notes += more.notes
    own.problems += more.problems
    return more.entries


def _list_unlabeled(path: Path, images: Path | None, choices: Choices, own: Listing) -> Listing:
    if path.is_dir():
        entries = [Entry(name, file, f"{path}/{name}") for name, file in images_under(path)]
        return Listing(entries, notes=[f"{path}: {len(entries):,} unlabeled images."])
    return list_unlabeled_table(_open_beside_or_in(path, images), choices.group, own)


def _open_beside_or_in(path: Path, images: Path | None) -> LocatedTable:
    try:
        located = open_table(path)
    except InputError:
        if not images:
            raise
        located = None
    if not located or (images and not any(isinstance(file, str) for file in located.files)):
        located = open_table(path, images)
    return located


def _take_groups(rule: PathRule, own: Listing, extra: Listing) -> None:
    for entry in own.entries + extra.entries:
        entry.group = rule.read(str(entry.source))
    if without := [entry for entry in own.entries if not entry.group]:
        own.problems.append(f"--group {rule} finds no group in {len(without):,} paths, such as {without[0].source}.")
    elif own.entries:
        own.notes.append(f"Groups come from the paths: {own.entries[0].name} is in {own.entries[0].group!r}.")


def _extend_groups(own: Listing, extra: Listing) -> None:
    """Images without a group may still be a known patient's, and their paths may say so."""
    if not (without := [entry for entry in own.entries + extra.entries if not entry.group]):
        return
    groups, part = groups_of_others(_files(own.entries), [entry.group for entry in own.entries], _files(without))
    for entry, group in zip(without, groups, strict=True):
        entry.group = group
    if part:
        own.notes.append(f"Images whose {own.group_column!r} is told by the path's {part}: {sum(map(bool, groups)):,}.")
    elif not any(entry.group for entry in extra.entries) and extra.entries:
        extra.notes.append(
            f"Nothing tells the {own.group_column!r} of the unlabeled images. If held-out ones may be among them, "
            "list the images in a table with that column."
        )


def _files(entries: Sequence[Entry]) -> list[str]:
    return [str(entry.source) for entry in entries]


def _descriptions(listing: Listing) -> list[Sequence[str]]:
    """The labels, and the columns such as the site or the age, by which people sort and name their files."""
    labels = [
        [entry.labels[index] if entry.labels else "" for entry in listing.entries]
        for index in range(len(listing.target_names))
    ]
    return [*labels, *(cells for name, cells in listing.columns.items() if is_attribute(Column(name, cells)))]
