"""The findings about a data set, in words: its scale, its splits, its duplicates and its leaks."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from viewlearn.data.dataset import Target
from viewlearn.data.listing import Entry
from viewlearn.data.preprocessing import Preprocessing
from viewlearn.data.store import Survey

_MOST_COUNTS = 12


def describe_target(target: Target | None, targets: np.ndarray) -> list[str]:
    if target is None:
        return ["No target: all images are unlabeled."]
    known = targets[~np.isnan(targets)]
    if not target.ordered:
        scale = f"{len(target.levels)} classes, in no order (--levels gives them one)"
    elif target.levels:
        scale = f"grades {' < '.join(target.levels)}"
    else:
        scale = f"numbers from {known.min():.10g} to {known.max():.10g}"
    return [f"Target {target.name!r}: {scale}."]


def describe_splits(target: Target | None, targets: np.ndarray, splits: np.ndarray) -> list[str]:
    """A line per split, with its images counted by grade when there are few grades."""
    values = np.arange(len(target.levels)) if target and target.levels else np.unique(targets[~np.isnan(targets)])
    names = target.levels if target and target.levels else [f"{value:.10g}" for value in values]
    lines = []
    for split in ("train", "val", "test"):
        held = targets[splits == split]
        known = held[~np.isnan(held)]
        parts = [f"{len(known):,} labeled"] if target else []
        if len(known) and len(values) <= _MOST_COUNTS:
            counts = (f"{name}: {np.sum(known == value):,}" for name, value in zip(names, values, strict=True))
            parts[0] += f" ({', '.join(counts)})"
        if len(known) < len(held):
            parts.append(f"{len(held) - len(known):,} unlabeled")
        if parts:
            lines.append(f"{split}: {' and '.join(parts)}.")
    return lines


def describe_drawing(entries: Sequence[Entry], seed: int) -> list[str]:
    """Which splits the data did not give."""
    given = {entry.split for entry in entries}
    blank = sum(bool(entry.label) and not entry.split for entry in entries)
    how = f"with seed {seed}, stratified by target, keeping groups and identical images together"
    if not any(given):
        return [f"No splits are given: they were drawn {how}."] if blank else []
    notes = [f"Labeled images without a split count as train: {blank:,}."] if blank else []
    if "val" not in given and any(entry.label and entry.split != "test" for entry in entries):
        notes.append(f"No val split is given: it was drawn from train {how}.")
    return notes


def describe_images(preprocessing: Preprocessing, survey: Survey, gray: bool) -> list[str]:
    notes = [
        f"Images are {'gray' if gray else 'in color'}, resized whole to {preprocessing.size[0]} × {preprocessing.size[1]}."
    ]
    if preprocessing.white:
        notes.append(f"In files deeper than 8 bits, 0 is black and {preprocessing.white:g} is white.")
    if survey.negative:
        notes.append(f"Images with values below 0, which become black: {survey.negative:,}.")
    return notes


def find_conflicts(entries: Sequence[Entry], hashes: np.ndarray, targets: np.ndarray) -> list[str]:
    """One image with two targets."""
    first: dict[int, int] = {}
    problems = []
    for row in np.flatnonzero(~np.isnan(targets)).tolist():
        other = first.setdefault(int(hashes[row]), row)
        if targets[other] != targets[row]:
            problems.append(
                f"{entries[row].where}: has the target {entries[row].label!r}, "
                f"but the same image has {entries[other].label!r} at {entries[other].where}."
            )
    return problems


def find_starvation(entries: Sequence[Entry], splits: np.ndarray, leaks: Sequence[str]) -> list[str]:
    """Leaks that leave no label to train on. Most often, the group column means something else."""
    labeled = np.array([bool(entry.label) and entry.split in ("", "train") for entry in entries])
    if not labeled.any() or np.any(splits[labeled] != "excluded"):
        return []
    return [
        f"Every labeled training image leaks a held-out one: {leaks[0]} "
        "Correct the splits, or choose another --group (or 'none')."
    ]


def find_leaks(
    entries: Sequence[Entry], hashes: np.ndarray, kin: np.ndarray, splits: np.ndarray, copies: dict[int, int]
) -> list[str]:
    """A line for each image that was excluded because of a held-out one."""
    held_out = np.flatnonzero(np.isin(splits, ("val", "test"))).tolist()
    by_hash = {int(hashes[row]): row for row in held_out}
    by_kin = {int(kin[row]): row for row in held_out}
    leaks = []
    for row in np.flatnonzero(splits == "excluded").tolist():
        other = by_hash.get(int(hashes[row]), by_kin.get(int(kin[row]), copies.get(row)))
        if other is not None:
            link = "is identical to" if hashes[row] == hashes[other] else "is linked by its group to"
            link = "looks like a copy of" if row in copies else link
            leaks.append(f"{entries[row].where} {link} the {splits[other]} image {entries[other].where}.")
    return leaks


def describe_exclusions(leaks: Sequence[str], hashes: np.ndarray, splits: np.ndarray) -> list[str]:
    notes = []
    if leaks:
        notes.append(f"Left out, so that no held-out image or group leaks: {len(leaks):,}. The first: {leaks[0]}")
    if known := np.sum(splits == "excluded") - len(leaks):
        notes.append(f"Unlabeled images left out, as the data already holds them or holds them out: {known:,}.")
    if repeats := sum(count - 1 for count in Counter(hashes[splits != "excluded"].tolist()).values()):
        notes.append(f"Images that repeat another of the same split, and are kept: {repeats:,}.")
    return notes
