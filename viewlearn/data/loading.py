"""From what the user names to a data set, finding on the way everything that is wrong with it."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from viewlearn.data import summary
from viewlearn.data.copies import find_copies
from viewlearn.data.dataset import Dataset
from viewlearn.data.decoding import side_of
from viewlearn.data.listing import Entry, Listing, list_data, list_unlabeled
from viewlearn.data.pixels import MAX_SIZE
from viewlearn.data.preprocessing import Preprocessing, Size
from viewlearn.data.splits import assign_splits, find_kin
from viewlearn.data.stl10 import list_stl10
from viewlearn.data.store import open_store
from viewlearn.data.targets import read_targets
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
    target: Sequence[str] = (),
    group: str | None = None,
    levels: Sequence[str] = (),
    period: float | None = None,
    unlabeled: str | Path | None = None,
    split_seed: int = 0,
    draw_splits: bool = True,
) -> Findings:
    """Reads a table, a folder or `stl10`, and returns its problems in place of raising them.

    `size` is the side of the stored images, or a function from the files' typical side to it. `white` is
    found from the data unless given. `target` and `group` name columns, and `levels` lists grades from the
    lowest. Splits depend on `data` and `split_seed` alone, so that stages run one by one agree.
    """
    try:
        path = Path(data).expanduser()
        named = str(data) == "stl10" and not path.exists()
        listing = list_stl10() if named else list_data(path, target[0] if target else None, group, levels)
        extra = list_unlabeled(Path(unlabeled).expanduser(), group) if unlabeled else Listing()
        if not listing.entries:
            return Findings(tuple(listing.notes), tuple(listing.problems + extra.problems))
        if not isinstance(size, Preprocessing):
            size = Preprocessing(_stored_size(size, listing.entries))
        return _examine(listing, extra, size, levels, period, split_seed if draw_splits else None)
    except NoSuchColumn:
        raise  # A fault of the settings, not a finding about the data
    except InputError as error:
        return Findings(problems=(str(error),))


def _examine(
    listing: Listing,
    extra: Listing,
    preprocessing: Preprocessing,
    levels: Sequence[str],
    period: float | None,
    seed: int | None,
) -> Findings:
    entries = listing.entries + extra.entries
    target, targets, bad_labels = read_targets(listing, levels)
    targets = np.concatenate([targets, np.full(len(extra.entries), np.nan)])
    decoded, survey = open_store([entry.source for entry in entries], preprocessing)
    # An unreadable file stands in as an image like no other, so that the remaining checks can go on.
    hashes = np.array([row if row in survey.errors else image for row, image in enumerate(survey.hashes)], np.uint64)
    # Splits are drawn on the labels as read without levels: pretraining needs none, and must hold out the same images.
    _, plain, unclear = read_targets(listing, ()) if levels else (target, targets, [])
    strata = targets if unclear else np.concatenate([plain[: len(listing.entries)], targets[len(listing.entries) :]])
    splits, kin = _split(listing.entries, extra.entries, hashes, strata, seed)
    copies = _copies(decoded.thumbnails, entries, targets, splits) if decoded else {}
    splits[list(copies)] = "excluded"
    leaks = tuple(summary.find_leaks(entries, hashes, kin, splits, copies))
    problems = (
        *listing.problems,
        *extra.problems,
        *bad_labels,
        *(f"{entries[row].where}: {why}." for row, why in sorted(survey.errors.items())),
        *summary.find_conflicts(entries, hashes, targets),
        *summary.find_starvation(entries, splits, leaks),
    )
    preprocessing = Preprocessing(preprocessing.size, survey.white)
    gray = survey.colorful <= 0.01 * len(entries)  # A few scans with colored marks do not make color data.
    notes = (
        *listing.notes,
        *extra.notes,
        *summary.describe_images(preprocessing, survey, gray),
        *summary.describe_target(target, targets),
        *(summary.describe_drawing(listing.entries, seed) if seed is not None else ()),
        *summary.describe_splits(target, targets, splits),
        *summary.describe_exclusions(leaks, hashes, splits),
    )
    if problems or decoded is None:
        return Findings(notes, problems, leaks)
    names = [entry.name for entry in entries]
    kinds = (replace(target, period=period),) if target else ()
    labels = targets[:, None][:, : len(kinds)]
    files = [str(entry.source) for entry in entries]
    dataset = Dataset(decoded.pixels, names, hashes, labels, kinds, kin, splits, preprocessing, gray, notes, files)
    return Findings(notes, (), leaks, dataset)


def _split(
    own: list[Entry], extra: list[Entry], hashes: np.ndarray, targets: np.ndarray, seed: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Every image's split and kin. The data is split first and alone, so the extra images cannot move it."""
    count, groups = len(own), [entry.group for entry in own + extra]
    kin = find_kin(hashes[:count], groups[:count])
    splits = assign_splits([entry.split for entry in own], targets[:count], kin, seed)
    if extra:
        kin = find_kin(hashes, groups)
        unwanted = np.isin(kin[count:], kin[:count][splits != "train"])
        unwanted |= np.array([entry.split in ("val", "test") for entry in extra])
        splits = np.concatenate([splits, np.where(unwanted, "excluded", "train")])
    labeled = ~np.isnan(targets)
    repeated = np.isin(hashes, hashes[labeled])
    repeated[count:] |= np.isin(hashes[count:], hashes[:count])
    splits[repeated & ~labeled & (splits == "train")] = "excluded"
    return splits, kin


def _copies(thumbnails: np.ndarray, entries: list[Entry], targets: np.ndarray, splits: np.ndarray) -> dict[int, int]:
    """Training rows that look like a held-out row. Another label or group tells two pictures apart after all."""
    held_out, training = np.flatnonzero(np.isin(splits, ("val", "test"))), np.flatnonzero(splits == "train")
    alike = find_copies(thumbnails, held_out, training)
    return {
        row: other
        for row, other in alike.items()
        if not abs(targets[row] - targets[other]) > 0 and not (entries[row].group and entries[other].group)
    }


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
