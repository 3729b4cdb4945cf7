"""The findings about a data set, in words: its scale, its splits, its duplicates and its leaks."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from viewlearn.data.dataset import Target
from viewlearn.data.groups import group_key
from viewlearn.data.listing import Entry
from viewlearn.data.splits import borrowed

_MOST_COUNTS = 12
_MOST_CONFLICTS = 20


def describe_targets(targets: Sequence[Target], labels: np.ndarray) -> list[str]:
    notes = []
    for target, column in zip(targets, labels.T, strict=True):
        known = column[~np.isnan(column)]
        if not len(known):
            scale = "no labels"
        elif not target.ordered:
            scale = f"{len(target.levels)} classes, in no order (--levels gives them one)"
        elif target.levels:
            scale = f"grades {' < '.join(target.levels)}"
        else:
            scale = f"numbers from {known.min():.10g} to {known.max():.10g}"
        notes.append(f"Target {target.name!r}: {scale}.")
    return notes or ["No target: all images are unlabeled."]


def describe_splits(targets: Sequence[Target], labels: np.ndarray, splits: np.ndarray) -> list[str]:
    """A line for each split that has images, and one for the grades that only held-out images have."""
    lines = []
    for split in ("train", "val", "test"):
        held = labels[splits == split]
        labeled = int((~np.isnan(held).all(1)).sum())
        parts = []
        if labeled:
            counts = _counts(targets, labels, held)
            parts.append(f"{labeled:,} labeled" + (f" ({counts})" if counts else ""))
        if labeled < len(held):
            parts.append(f"{len(held) - labeled:,} unlabeled")
        if parts:
            lines.append(f"{split}: {' and '.join(parts)}.")
    for target, column in zip(targets, labels.T, strict=True):
        grades, training = _grades(target, column), column[splits == "train"]
        unseen = [name for name, value in grades.items() if value in column and value not in training]
        if 0 < len(unseen) < len(grades) and not np.isnan(training).all():
            lines.append(f"No training image has the {target.name} {', '.join(unseen)}.")
    return lines


def _counts(targets: Sequence[Target], labels: np.ndarray, held: np.ndarray) -> str:
    """The labels of a split by target or, for one target with few grades, by grade."""
    if len(targets) > 1:
        counts = {target.name: np.sum(~np.isnan(column)) for target, column in zip(targets, held.T, strict=True)}
    else:
        counts = {name: np.sum(held == value) for name, value in _grades(targets[0], labels[:, 0]).items()}
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items())


def _grades(target: Target, column: np.ndarray) -> dict[str, float]:
    """The target's values by name, if they are few."""
    values = np.arange(len(target.levels)) if target.levels else np.unique(column[~np.isnan(column)])
    if len(values) > _MOST_COUNTS:
        return {}
    return dict(zip(target.levels or [f"{value:.10g}" for value in values], values.tolist(), strict=True))


def describe_groups(entries: Sequence[Entry]) -> list[str]:
    names = Counter(entry.group for entry in entries)
    if not (groups := set(map(group_key, names)) - {""}):
        return []
    alone = f" Images without one: {names['']:,}." if names[""] else ""
    return [f"Groups, each kept on one side of every split: {len(groups):,}.{alone}"]


def describe_drawing(
    entries: Sequence[Entry], labeled: np.ndarray, groups: np.ndarray, splits: np.ndarray, seed: int | None
) -> list[str]:
    """Which splits were drawn, as the data did not give them. `entries` are the first of the rows."""
    given = {entry.split for entry in entries}
    if seed is None or not labeled.any():
        return []
    blank = sum(bool(labeled[row]) and not entry.split for row, entry in enumerate(entries))
    notes = [f"Labeled images without a split count as train: {blank:,}."] if blank and any(given) else []
    drawn = labeled & np.isin(splits, ("train", "val"))
    if "val" in given or not np.any(labeled & np.isin(splits, ("val",) if any(given) else ("val", "test"))):
        return notes
    if any(given):
        notes.append(f"No val split is given: it was drawn from train with seed {seed}.")
    else:
        notes.append(f"No splits are given: they were drawn with seed {seed}.")
        if "test" not in splits:
            notes.append("The data is so small that nothing fell to test. Another --split-seed draws anew.")
    if borrowed(groups[drawn], splits[drawn], seed):
        notes.append("With so little data, a group was moved to fill train or val. More labels may undo that.")
    return notes


def describe_conflicts(entries: Sequence[Entry], hashes: np.ndarray, labels: np.ndarray) -> list[str]:
    """One picture with two labels, as from two raters or by mistake."""
    notes = []
    for index, column in enumerate(labels.T):
        first: dict[int, int] = {}
        for row in np.flatnonzero(~np.isnan(column)).tolist():
            other = first.setdefault(int(hashes[row]), row)
            if column[other] != column[row]:
                notes.append(
                    f"One picture has two labels, and counts as one group: {entries[other].labels[index]!r} at "
                    f"{entries[other].where} and {entries[row].labels[index]!r} at {entries[row].where}."
                )
    more = len(notes) - _MOST_CONFLICTS
    return notes[:_MOST_CONFLICTS] + ([f"And {more:,} more pictures have two labels."] if more > 0 else [])


def find_starvation(
    entries: Sequence[Entry], labeled: np.ndarray, splits: np.ndarray, leaks: Sequence[str]
) -> list[str]:
    """Leaks that leave no label to train on. Most often, the group column means something else."""
    training = labeled & np.array([entry.split in ("", "train") for entry in entries])
    if not training.any() or np.any(splits[training] != "excluded"):
        return []
    return [
        f"Every labeled training image leaks a held-out one: {leaks[0]} "
        "Correct the splits, or choose another --group (or 'none')."
    ]


def find_leaks(entries: Sequence[Entry], hashes: np.ndarray, groups: np.ndarray, splits: np.ndarray) -> list[str]:
    """A line for each image that was excluded because of a held-out one."""
    held_out = np.flatnonzero(np.isin(splits, ("val", "test"))).tolist()
    by_hash = {int(hashes[row]): row for row in held_out}
    by_group = {int(groups[row]): row for row in held_out}
    leaks = []
    for row in np.flatnonzero(splits == "excluded").tolist():
        other = by_hash.get(int(hashes[row]), by_group.get(int(groups[row])))
        if other is not None and entries[row].split != "excluded":
            link = "is linked by its group to" if entries[row].group else "looks like a copy of"
            link = "is identical to" if hashes[row] == hashes[other] else link
            leaks.append(f"{entries[row].where} {link} the {splits[other]} image {entries[other].where}.")
    return leaks


def describe_exclusions(
    entries: Sequence[Entry], leaks: Sequence[str], hashes: np.ndarray, splits: np.ndarray
) -> list[str]:
    notes = []
    if leaks:
        notes.append(f"Left out, so that no held-out image or group leaks: {len(leaks):,}. The first: {leaks[0]}")
    if marked := sum(entry.split == "excluded" for entry in entries):
        notes.append(f"Left out, as their split is 'excluded': {marked:,}.")
    if known := np.sum(splits == "excluded") - len(leaks) - marked:
        notes.append(f"Unlabeled images left out, as the data already holds them or holds them out: {known:,}.")
    if repeats := sum(count - 1 for count in Counter(hashes[splits != "excluded"].tolist()).values()):
        notes.append(f"Images that repeat another of the same split, and are kept: {repeats:,}.")
    return notes
