"""Nested groupings of a scale's bins, for HCA. A level is a list of cuts: cut c parts bins c − 1 and c."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ordinal.checks import Floats, Integers, check_choice
from ordinal.scale import Scale


def hierarchy(scale: Scale, split: str = "mass", sizes: Sequence[int] | None = None) -> Integers:
    """The class of each bin at each level, (levels, K), from coarse to fine. The last level is the bins.

    Classes have about equal mass √count, or equal width. Without `sizes` there are 2, 4, 8, … of them.
    """
    check_choice("split", split, ("mass", "width"))
    mass = np.sqrt(scale.counts) if split == "mass" else np.diff(scale.axis.edges) / scale.axis.step
    levels = _halvings(mass) if sizes is None else _sized_levels(mass, sizes)
    bins = np.arange(len(scale))
    return np.stack([*(np.searchsorted(cuts, bins, side="right") for cuts in levels), bins])


def _halvings(mass: Floats) -> list[list[int]]:
    levels: list[list[int]] = []
    cuts: list[int] = []
    while 2 ** (len(levels) + 1) < len(mass):
        classes = [start + np.flatnonzero(mass[start:stop]) for start, stop in pairwise([0, *cuts, len(mass)])]
        new = [int(bins[1 + _nearest_share(mass[bins], 0.5)]) for bins in classes if len(bins) > 1]
        if not new:
            break
        cuts = sorted(cuts + new)
        levels.append(cuts)
    return levels


def _nearest_share(mass: Floats, share: float) -> int:
    """The item, not the last, at whose end the running mass comes closest to a share of the total."""
    # Rounding settles exact ties in the same way whatever the units.
    return int(np.abs(mass.cumsum()[:-1] / mass.sum() - share).round(5).argmin())


def _sized_levels(mass: Floats, sizes: Sequence[int]) -> list[list[int]]:
    """Each level picks its cuts among those of the next finer one, so that even 2 and 5 classes nest."""
    if any(coarse >= fine for coarse, fine in pairwise([1, *sizes, len(mass)])):
        raise ValueError(f"sizes must increase from 2 and stay below the {len(mass)} bins, got {list(sizes)}")
    levels = [list(range(1, len(mass)))]
    for size in reversed(sizes):
        finer = levels[0]
        class_mass = np.add.reduceat(mass, [0, *finer])
        chosen = [-1]
        for part in range(1, size):
            room = len(finer) - (size - part)  # The cuts still to come need a place each.
            chosen.append(min(max(_nearest_share(class_mass, part / size), chosen[-1] + 1), room))
        levels.insert(0, [finer[position] for position in chosen[1:]])
    return levels[:-1]
