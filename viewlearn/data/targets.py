"""Labels, which are text, to targets: numbers, grades in a given order, or classes."""

from collections.abc import Sequence

import numpy as np

from viewlearn.data.dataset import Target
from viewlearn.data.listing import Listing
from viewlearn.data.locating import fold
from viewlearn.data.numbers import read_numbers
from viewlearn.errors import InputError

MAX_CLASSES = 10_000


def read_targets(listing: Listing, levels: Sequence[str]) -> tuple[Target | None, np.ndarray, list[str]]:
    """What the labels mean, a target per entry (NaN when it has none), and the labels that make no sense."""
    labels: dict[str, str] = {}  # Each label, and where it first stands
    for entry in listing.entries:
        if entry.label:
            labels.setdefault(entry.label, entry.where)
    if not labels:
        return None, np.full(len(listing.entries), np.nan), []
    numbers = read_numbers(labels, listing.separator)
    if levels:
        target, values = Target(listing.target_name, tuple(levels)), _as_grades(labels, numbers, levels)
        complaint = f"is not one of the levels {', '.join(levels)}"
    elif _are_numbers(listing, labels, numbers):
        target, values = Target(listing.target_name), numbers
        complaint = "is not a number like the others. Correct it, leave it blank, or list all grades in --levels"
    else:
        (target, values), complaint = _as_classes(listing.target_name, labels), ""
    problems = [
        f"{entry.where}: the {target.name} {entry.label!r} {complaint}."
        for entry in listing.entries
        if entry.label and entry.label not in values
    ]
    return target, np.array([values.get(entry.label, np.nan) for entry in listing.entries], float), problems


def _are_numbers(listing: Listing, labels: dict[str, str], numbers: dict[str, float]) -> bool:
    """Whether any words are strays among numbers, and not classes of which a few are named by numbers."""
    rows = [entry.label in numbers for entry in listing.entries if entry.label]
    return 2 * len(numbers) >= len(labels) or 2 * sum(rows) >= len(rows)


def _as_grades(labels: dict[str, str], numbers: dict[str, float], levels: Sequence[str]) -> dict[str, float]:
    by_text = {fold(level): index for index, level in enumerate(levels)}
    if len(by_text) < max(2, len(levels)) or "" in by_text:
        raise InputError(f"--levels needs two or more different grades, lowest first; got {', '.join(levels)}.")
    level_numbers = read_numbers(dict.fromkeys(levels, "--levels"), ",")
    by_number = {number: levels.index(level) for level, number in level_numbers.items()}
    found = {label: by_text.get(fold(label), by_number.get(numbers.get(label, np.nan))) for label in labels}
    return {label: index for label, index in found.items() if index is not None}


def _as_classes(name: str, labels: dict[str, str]) -> tuple[Target, dict[str, float]]:
    spellings = {fold(label): label for label in sorted(labels)}
    if len(spellings) > MAX_CLASSES:
        raise InputError(f"{name!r} has {len(spellings):,} different words; the limit is {MAX_CLASSES:,} classes.")
    indices = {key: index for index, key in enumerate(sorted(spellings))}
    target = Target(name, tuple(spellings[key] for key in indices), ordered=False)
    return target, {label: indices[fold(label)] for label in labels}
