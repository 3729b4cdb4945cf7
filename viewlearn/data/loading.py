"""From what the user names to a data set, finding on the way everything that is wrong with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from viewlearn.data import summary
from viewlearn.data.dataset import Dataset, Target
from viewlearn.data.groups import NO_GROUP, find_groups, name_groups
from viewlearn.data.listing import Choices, Entry, Listing
from viewlearn.data.patients import with_patients
from viewlearn.data.pixels import SizeRule, choose_preprocessing
from viewlearn.data.preprocessing import Preprocessing
from viewlearn.data.reading import list_images
from viewlearn.data.splits import assign_splits
from viewlearn.data.store import open_store
from viewlearn.data.targets import Labels, Levels, Period, read_labels
from viewlearn.errors import InputError, NoSuchColumn

_MOST_PROBLEMS = 100


@dataclass(frozen=True)
class Findings:
    """What was read, what prevents training and what was left out. With problems there is no `dataset`."""

    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()
    dataset: Dataset | None = None


def load_dataset(data: str | Path | None, **options: Any) -> Dataset:
    """The data set that `check_dataset` finds, or an `InputError` that lists its problems."""
    findings = check_dataset(data, **options)
    if findings.dataset is None:
        lines = list(findings.problems[:_MOST_PROBLEMS])
        if more := len(findings.problems) - len(lines):
            lines.append(f"And {more:,} more: `viewlearn check` lists them all.")
        raise InputError("\n".join(lines))
    return findings.dataset


def check_dataset(
    data: str | Path | None,
    *,
    size: SizeRule | Preprocessing,
    more_labels: Sequence[Path] = (),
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
    target. Without `draw_splits`, all that the data does not hold out itself is train, and only test groups are kept
    apart. With `known`, the targets of a saved model, labels are read as that model's, and nothing is asked about
    groups. `more_labels` are further tables with the same targets. With no `data`, the `unlabeled` images are all there
    is.
    """
    names = (target,) if isinstance(target, str) else tuple(target)
    hints = known[0].levels if known else () if isinstance(levels, Mapping) else tuple(levels)
    try:
        if known and names and len(names) != len(known):
            raise InputError(f"--target must name a column for each of {', '.join(one.name for one in known)}.")
        choices = Choices(names, group, hints, tuple(one.name for one in known))
        own, extra = list_images(data, unlabeled, images, choices, more_labels)
        if not own.entries:
            return Findings(tuple(own.notes), tuple(own.problems + extra.problems))
        labels = read_labels(own, levels, period, known)
        if not isinstance(size, Preprocessing):
            size = choose_preprocessing(size, [entry.source for entry in own.entries])
        return _examine(own, extra, labels, size, split_seed if draw_splits else None, ungrouped=group == NO_GROUP)
    except NoSuchColumn:
        raise  # A fault of the settings, not a finding about the data
    except InputError as error:
        return Findings(problems=(str(error),))


def _examine(
    own: Listing, extra: Listing, read: Labels, preprocessing: Preprocessing, seed: int | None, *, ungrouped: bool
) -> Findings:
    entries, blanks = own.entries + extra.entries, [""] * len(extra.entries)
    labels = np.concatenate([read.values, np.full((len(extra.entries), len(read.targets)), np.nan)])
    labeled = ~np.isnan(labels).all(1)

    pixels, survey = open_store([entry.source for entry in entries], preprocessing)
    entries, same_patient, patient_notes = with_patients(entries, () if ungrouped else survey.patients)
    # An unreadable file stands in as an image like no other, so that the remaining checks can go on.
    hashes = np.array([row if row in survey.errors else image for row, image in enumerate(survey.hashes)], np.uint64)
    links = np.concatenate([same_patient, np.array(survey.copies, int).reshape(-1, 2)])

    splits, groups = _split(entries, len(own.entries), hashes, links, labeled, seed)
    leaks = tuple(summary.find_leaks(entries, hashes, groups, splits))
    # Without labels nothing is held out, so groups make no difference.
    in_doubt = own.doubt and labeled.any() and not any(entry.group for entry in entries[: len(own.entries)])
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
        *survey.notes,
        *summary.describe_targets(read.targets, labels),
        *read.notes,
        *summary.describe_conflicts(entries, hashes, labels),
        *patient_notes,
        *summary.describe_groups(entries),
        *summary.describe_drawing(own.entries, labeled, groups, splits, seed),
        *summary.describe_splits(read.targets, labels, splits),
        *summary.describe_exclusions(entries, leaks, hashes, splits),
    )
    if problems or pixels is None:
        return Findings(notes, problems, leaks)
    names = [entry.name for entry in entries]
    files = [entry.source for entry in entries if isinstance(entry.source, str)]
    dataset = Dataset(
        pixels=pixels,
        names=names,
        hashes=hashes,
        labels=labels,
        targets=read.targets,
        groups=groups,
        splits=splits,
        preprocessing=survey.preprocessing,
        gray=survey.gray,
        notes=notes,
        files=files if len(files) == len(entries) else [],
        columns={name: cells + blanks for name, cells in own.columns.items()},
        group_names=name_groups(groups, [entry.group for entry in entries], names),
        group_column=own.group_column,
        extra=len(extra.entries),
    )
    return Findings(notes, (), leaks, dataset)


def _split(
    entries: list[Entry], count: int, hashes: np.ndarray, links: np.ndarray, labeled: np.ndarray, seed: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Every image's split and group.

    The first `count` images, the data's own, are split alone, so that the extra ones cannot move them.
    """
    names, given = [entry.group for entry in entries], [entry.split for entry in entries]
    # Where nothing is drawn, train and val are cross-validated together, so they may share groups.
    pooled = np.equal(given, "val") & (seed is None)
    given = np.where(pooled, "train", given).tolist()
    groups = find_groups(hashes[:count], names[:count], links[(links < count).all(1)])
    splits = assign_splits(given[:count], labeled[:count], groups, seed)
    if len(entries) > count:
        groups = find_groups(hashes, names, links)
        unwanted = np.isin(groups[count:], groups[:count][np.isin(splits, ("val", "test"))])
        unwanted |= ~np.isin(given[count:], ("", "train"))
        splits = np.concatenate([splits, np.where(unwanted, "excluded", "train")])
    splits[pooled & (splits == "train")] = "val"
    repeated = np.isin(hashes, hashes[labeled])
    repeated[count:] |= np.isin(hashes[count:], hashes[:count])
    splits[repeated & ~labeled & (splits == "train")] = "excluded"
    return splits, groups
