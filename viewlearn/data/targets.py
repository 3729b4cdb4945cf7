"""Labels, which are text, to targets: numbers, grades in a given order, or classes."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from ordinal import strays
from viewlearn.data.dataset import Target
from viewlearn.data.listing import Listing
from viewlearn.data.locating import fold
from viewlearn.data.numbers import NO_NUMBER, NO_VALUE, read_numbers, split_unit
from viewlearn.data.tables import header_key
from viewlearn.errors import InputError

MAX_CLASSES = 10_000

# One value for the target that it can mean, or a value for each target by name
Levels = Sequence[str] | Mapping[str, Sequence[str]]
Period = float | Mapping[str, float] | None

_Value = TypeVar("_Value")
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
_MOST_NAMED = 5
_MOST_CODES = 12  # Up to this many labels such as 1a, 1b and 2a are classes, not numbers in several units


@dataclass
class Labels:
    """The labels of a listing, read."""

    values: np.ndarray  # (N, targets), NaN where there is none
    targets: tuple[Target, ...] = ()
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def read_labels(listing: Listing, levels: Levels = (), period: Period = None, known: Sequence[Target] = ()) -> Labels:
    """What each column of labels means, and its values. `known` are a saved model's targets, one for each column."""
    texts = [_Texts(listing, index) for index in range(len(listing.target_names))]
    labels = Labels(np.full((len(listing.entries), len(texts)), np.nan))
    if not any(text.counts for text in texts):
        notes = [f"The column {text.name!r} is empty." for text in texts if listing.columns]
        return Labels(labels.values[:, :0], notes=notes)
    labels.targets = tuple(known) or _targets(texts, levels, period)
    for index, (text, target) in enumerate(zip(texts, labels.targets, strict=True)):
        labels.values[:, index] = _read_column(text, target, bool(known), labels)
        if not known and len(texts) > 1 and np.isnan(labels.values[:, index]).all():
            labels.problems.append(f"The column {text.name!r} has no labels. Fill it in, or leave out its --target.")
    if np.isnan(labels.values).all():
        labels.values, labels.targets = labels.values[:, :0], ()
    return labels


class _Texts:
    """One column of labels, and the numbers that they spell."""

    def __init__(self, listing: Listing, index: int) -> None:
        self.name, self.separator = listing.target_names[index], listing.separator
        self.cells = [entry.labels[index] if entry.labels else "" for entry in listing.entries]
        self.places = [entry.where for entry in listing.entries]
        self.counts = Counter(filter(None, self.cells))
        self.first = dict(zip(reversed(self.cells), reversed(self.places), strict=True))
        self.units = {label: split_unit(label) for label in self.counts}
        self.unit = self._usual_unit()

    def numbers(self) -> dict[str, float]:
        bare = {label: text if unit == self.unit else label for label, (text, unit) in self.units.items()}
        values = read_numbers({text: self.first[label] for label, text in bare.items()}, self.separator)
        return {label: values[text] for label, text in bare.items() if text in values}

    def are_numbers(self) -> bool:
        """Whether any words are mistakes among numbers, and not classes of which a few are named by numbers."""
        numbers = self.numbers()
        given = Counter({label: count for label, count in self.counts.items() if fold(label) not in NO_NUMBER})
        rows = sum(given[label] for label in numbers)
        measured = len(given) > _MOST_CODES and all(unit for label, (_, unit) in self.units.items() if label in given)
        return bool(numbers) and (measured or 2 * len(numbers) >= len(given) or 2 * rows >= given.total())

    def _usual_unit(self) -> str:
        """The unit of most labels. One letter on some of them is a sub-grade (2a) or a factor (5k) instead."""
        units = Counter(self.units[label][1] for label in self.counts.elements() if fold(label) not in NO_NUMBER)
        unit = max(sorted(units), key=units.__getitem__, default="")
        others = {label for label, (_, other) in self.units.items() if other != unit and fold(label) not in NO_NUMBER}
        if len(unit) == 1 and others - {"0"} and len(self.counts) <= _MOST_CODES:
            return ""
        if len(unit) == 1 and any(not self.units[label][1] for label in others - {"0"}):
            return ""
        coded = len(units.keys() - {""}) > 1 and len(self.counts) <= _MOST_CODES
        return "" if coded else unit


def _targets(texts: Sequence[_Texts], levels: Levels, period: Period) -> tuple[Target, ...]:
    names = [text.name for text in texts]
    if not isinstance(levels, Mapping):
        levels = dict.fromkeys(_graded(texts, levels), levels) if levels else {}
    grades = _by_target(levels, names, "--levels")
    targets = [_target(text, grades.get(text.name, ())) for text in texts]
    if not isinstance(period, Mapping):
        numeric = [target.name for target in targets if not target.levels or len(targets) == 1]
        if period and len(numeric) != 1:
            raise InputError(f"Say which target wraps around, as in --period {names[0]}={period:g}.")
        period = {numeric[0]: period} if period else {}
    periods = _by_target(period, names, "--period")
    return tuple(replace(target, period=periods.get(target.name)) for target in targets)


def _graded(texts: Sequence[_Texts], levels: Sequence[str]) -> list[str]:
    """The targets that levels without a name are meant for: those whose labels they list."""
    listed = set(map(fold, levels))
    names = [text.name for text in texts if len(texts) == 1 or set(map(fold, text.counts)) <= listed | NO_NUMBER]
    if not names:
        raise InputError(
            f"No target has just the levels {', '.join(levels)}. "
            f"Say which one they are for, as in --levels {texts[0].name}={','.join(levels)}."
        )
    return names


def _by_target(values: Mapping[str, _Value], names: Sequence[str], option: str) -> dict[str, _Value]:
    keys = {header_key(name): name for name in names}
    if unknown := [name for name in values if header_key(name) not in keys]:
        raise InputError(f"{option} names {unknown[0]!r}, which is no target. The targets are {', '.join(names)}.")
    return {name if name in names else keys[header_key(name)]: value for name, value in values.items()}


def _target(text: _Texts, levels: Sequence[str]) -> Target:
    if levels:
        if len(set(map(fold, levels)) - {""}) < max(2, len(levels)):
            raise InputError(f"--levels needs two or more different grades, lowest first; got {', '.join(levels)}.")
        return Target(text.name, tuple(levels))
    if text.are_numbers():
        return Target(text.name)
    missing = _missing_words(list(text.counts))
    words = [label for label in sorted(text.counts) if not _SPREADSHEET_ERROR.fullmatch(label)]
    spellings = {fold(label): label for label in words if fold(label) not in missing}
    if len(spellings) > MAX_CLASSES:
        raise InputError(f"{text.name!r} has {len(spellings):,} different words; the limit is {MAX_CLASSES:,} classes.")
    return Target(text.name, tuple(spellings[key] for key in sorted(spellings)), ordered=not spellings)


def _missing_words(words: Sequence[str]) -> frozenset[str]:
    """Beside `+` and `++`, a dash is a grade."""
    return NO_VALUE - {"-", "–", "—"} if any(set(word) == {"+"} for word in words) else NO_VALUE


def _read_column(text: _Texts, target: Target, saved: bool, labels: Labels) -> np.ndarray:
    """The values of one column. What there is to say about it is added to `labels`."""
    values = _as_levels(text, target.levels) if target.levels else text.numbers()
    missing = _missing_words(target.levels) if target.levels else NO_NUMBER
    blanks = {label for label in text.counts if label not in values and fold(label) in missing}
    if blanks:
        count, words = sum(text.counts[label] for label in blanks), ", ".join(map(repr, sorted(blanks)))
        labels.notes.append(
            f"Rows whose {text.name!r} is {words} count as unlabeled: {count:,}. "
            "If that is a grade, list it in --levels."
        )
    if text.unit and not target.levels:
        labels.notes.append(f"{text.name!r} is read as numbers, without the unit {text.unit!r}.")
    wrong, complaint = text.counts.keys() - values.keys() - blanks, _complaint(text, target, saved)
    labels.problems += [
        f"{place}: the {text.name} {cell!r} {complaint}."
        for cell, place in zip(text.cells, text.places, strict=True)
        if cell in wrong
    ]
    column = np.array([values.get(cell, np.nan) for cell in text.cells], float)
    if not target.levels and len(rows := _stray_rows(column)):
        named = "; ".join(f"{text.cells[row]!r} at {text.places[row]}" for row in rows[:_MOST_NAMED])
        labels.notes.append(
            f"Labels far from all others in {text.name!r} count as unlabeled: {len(rows):,}. "
            f"{'They are' if len(rows) <= _MOST_NAMED else 'The first are'} {named}."
        )
        column[rows] = np.nan
    return column


def _stray_rows(column: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(~np.isnan(column))
    return rows[strays(column[rows])] if len(rows) else rows


def _complaint(text: _Texts, target: Target, saved: bool) -> str:
    if target.levels:
        kind = "levels" if target.ordered else "classes"
        listed = ", ".join(target.levels[:20]) + (", …" if len(target.levels) > 20 else "")
        return f"is not one of the {'model’s ' * saved}{kind} {listed}"
    if saved:
        return "is not a number, and the model predicts numbers"
    like = f"in {text.unit!r} like the others" if text.unit else "like the others"
    return f"is not a number {like}. Correct it, leave it blank, or list all grades in --levels"


def _as_levels(text: _Texts, levels: Sequence[str]) -> dict[str, float]:
    """Labels match by their text or else by their number, so that `2.0` is the level `2`."""
    by_text = {fold(level): index for index, level in enumerate(levels)}
    found = {label: by_text.get(fold(label)) for label in text.counts}
    if None in found.values():
        level_numbers = read_numbers(dict.fromkeys(levels, "--levels"), ",")
        by_number = {number: levels.index(level) for level, number in level_numbers.items()}
        found |= {label: by_number.get(number) for label, number in text.numbers().items() if found[label] is None}
    return {label: index for label, index in found.items() if index is not None}
