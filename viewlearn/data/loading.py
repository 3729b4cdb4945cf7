"""From what the user names to a data set, finding on the way everything that is wrong with it."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from viewlearn.data import summary
from viewlearn.data.copies import find_copies
from viewlearn.data.dataset import Dataset, Target
from viewlearn.data.decoding import side_of
from viewlearn.data.groups import find_groups, name_groups
from viewlearn.data.listing import Choices, Entry, Listing
from viewlearn.data.pixels import MAX_SIZE
from viewlearn.data.preprocessing import Preprocessing, Size
from viewlearn.data.reading import list_images
from viewlearn.data.splits import assign_splits
from viewlearn.data.store import open_store
from viewlearn.data.targets import Labels, Levels, Period, read_labels
from viewlearn.errors import InputError, NoSuchColumn

# The stored size, or a function that chooses it from the files' typical size and their number
SizeRule = Size | Callable[[Size, int], Size]

_MOST_PROBLEMS = 100
_SAMPLED_HEADERS = 64


@dataclass(frozen=True)
class Findings:
    """What was read, what prevents training and what was left out. With problems there is no `dataset`."""

    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()
    dataset: Dataset | None = None


def load_dataset(data: str | Path, **options: Any) -> Dataset:
    """The data set that `check_dataset` finds, or an `InputError` that lists its problems."""
    findings = check_dataset(data, **options)
    if findings.dataset is None:
        lines = list(findings.problems[:_MOST_PROBLEMS])
        if more := len(findings.problems) - len(lines):
            lines.append(f"And {more:,} more: `viewlearn check` lists them all.")
        raise InputError("\n".join(lines))
    return findings.dataset


def check_dataset(
    data: str | Path,
    *,
    size: SizeRule | Preprocessing,
    target: str | Sequence[str] = (),
    group: str | None = None,
    levels: Levels = (),
    period: Period = None,
    unlabeled: str | Path | None = None,
    images: str | Path | None = None,
    split_seed: int = 0,
    draw_splits: bool = True,
    known: Sequence[Target] = (),
) -> Findings:
    """Reads a table, a folder or `stl10`, and returns its problems in place of raising them.

    `size` is that of the stored images, a function that chooses it, or a saved model's preprocessing. `target` names
    one or more columns, and `group` a column or a part of the paths. `levels` and `period` may be dictionaries by
    target. Without `draw_splits`, all that the data does not hold out itself is train. With `known`, the targets of
    a saved model, labels are read as that model's, and nothing is asked about groups.
    """
    names = (target,) if isinstance(target, str) else tuple(target)
    hints = known[0].levels if known else () if isinstance(levels, Mapping) else tuple(levels)
    try:
        if known and names and len(names) != len(known):
            raise InputError(f"--target must name a column for each of {', '.join(one.name for one in known)}.")
        choices = Choices(names, group, hints, tuple(one.name for one in known))
        own, extra = list_images(data, unlabeled, images, choices)
        if not own.entries:
            return Findings(tuple(own.notes), tuple(own.problems + extra.problems))
        labels = read_labels(own, levels, period, known)
        if not isinstance(size, Preprocessing):
            size = Preprocessing(_stored_size(size, own.entries))
        return _examine(own, extra, labels, size, split_seed if draw_splits else None)
    except NoSuchColumn:
        raise  # A fault of the settings, not a finding about the data
    except InputError as error:
        return Findings(problems=(str(error),))


def _examine(own: Listing, extra: Listing, read: Labels, preprocessing: Preprocessing, seed: int | None) -> Findings:
    entries, blanks = own.entries + extra.entries, [""] * len(extra.entries)
    labels = np.concatenate([read.values, np.full((len(extra.entries), len(read.targets)), np.nan)])
    labeled = ~np.isnan(labels).all(1)

    decoded, survey = open_store([entry.source for entry in entries], preprocessing)
    preprocessing = Preprocessing(preprocessing.size, survey.white)
    gray = survey.colorful <= 0.01 * len(entries)  # A few scans with colored marks do not make color data.
    # An unreadable file stands in as an image like no other, so that the remaining checks can go on.
    hashes = np.array([row if row in survey.errors else image for row, image in enumerate(survey.hashes)], np.uint64)
    copies = _copies(decoded.thumbnails, entries, labels) if decoded else np.empty((0, 2), int)

    splits, groups = _split(entries, len(own.entries), hashes, copies, labeled, seed)
    leaks = tuple(summary.find_leaks(entries, hashes, groups, splits))
    # Without labels nothing is held out, so groups make no difference.
    in_doubt = own.doubt and labeled.any() and not any(entry.group for entry in own.entries)
    problems = (
        *([str(own.doubt)] if in_doubt else []),
        *own.problems,
        *extra.problems,
        *read.problems,
        *(f"{entries[row].where}: {why}." for row, why in sorted(survey.errors.items())),
        *summary.find_starvation(entries, labeled, splits, leaks),
    )
    notes = (
        *own.notes,
        *extra.notes,
        *summary.describe_images(preprocessing, survey, gray),
        *summary.describe_targets(read.targets, labels),
        *read.notes,
        *summary.describe_conflicts(entries, hashes, labels),
        *summary.describe_groups(entries),
        *summary.describe_drawing(own.entries, labeled, groups, splits, seed),
        *summary.describe_splits(read.targets, labels, splits),
        *summary.describe_exclusions(entries, leaks, hashes, splits),
    )
    if problems or decoded is None:
        return Findings(notes, problems, leaks)
    names = [entry.name for entry in entries]
    files = [entry.source for entry in entries if isinstance(entry.source, str)]
    dataset = Dataset(
        pixels=decoded.pixels,
        names=names,
        hashes=hashes,
        labels=labels,
        targets=read.targets,
        groups=groups,
        splits=splits,
        preprocessing=preprocessing,
        gray=gray,
        notes=notes,
        files=files if len(files) == len(entries) else [],
        columns={name: cells + blanks for name, cells in own.columns.items()},
        group_names=name_groups(groups, [entry.group for entry in entries], names),
    )
    return Findings(notes, (), leaks, dataset)


def _split(
    entries: list[Entry], count: int, hashes: np.ndarray, copies: np.ndarray, labeled: np.ndarray, seed: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Every image's split and group.

    The first `count` images, the data's own, are split alone, so that the extra ones cannot move them.
    """
    names, given = [entry.group for entry in entries], [entry.split for entry in entries]
    groups = find_groups(hashes[:count], names[:count], copies[(copies < count).all(1)])
    splits = assign_splits(given[:count], labeled[:count], groups, seed)
    if len(entries) > count:
        groups = find_groups(hashes, names, copies)
        unwanted = np.isin(groups[count:], groups[:count][np.isin(splits, ("val", "test"))])
        unwanted |= ~np.isin(given[count:], ("", "train"))
        splits = np.concatenate([splits, np.where(unwanted, "excluded", "train")])
    repeated = np.isin(hashes, hashes[labeled])
    repeated[count:] |= np.isin(hashes[count:], hashes[:count])
    splits[repeated & ~labeled & (splits == "train")] = "excluded"
    return splits, groups


def _copies(thumbnails: np.ndarray, entries: list[Entry], labels: np.ndarray) -> np.ndarray:
    """(M, 2) pairs of rows that show one picture. Two labels or two groups tell pictures apart after all."""
    rows = np.arange(len(entries))
    halves = ((rows[(rows >> bit) % 2 == 0], rows[(rows >> bit) % 2 == 1]) for bit in range(len(rows).bit_length()))
    pairs = [
        (row, other)
        for half in halves
        for row, other in find_copies(thumbnails, *half).items()
        if not np.any(abs(labels[row] - labels[other]) > 0) and not (entries[row].group and entries[other].group)
    ]
    return np.array(pairs, int).reshape(-1, 2)


def _stored_size(size: SizeRule, entries: list[Entry]) -> Size:
    if callable(size):
        by_name = sorted(entries, key=lambda entry: entry.name)
        sample = by_name[:: -(-len(entries) // _SAMPLED_HEADERS)]
        sides = [side for entry in sample if (side := side_of(entry.source))]
        side = round(statistics.median(sides or [64]))
        size = size((side, side), len(entries))
    if not 1 <= min(size) <= max(size) <= MAX_SIZE:
        raise InputError(f"Images are stored at 1 to {MAX_SIZE} pixels a side, not {size}. Change --image-size.")
    return size
