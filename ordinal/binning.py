"""Choosing ranks from training targets. Every rule is a ratio, so the targets' units never matter."""

import numpy as np

from ordinal.checks import Floats

MAX_GRADES = 20
MAX_LATTICE = 256
DEFAULT_BINS = 100
MAX_BINS = 1024


def choose_ranks(targets: Floats) -> tuple[Floats, bool]:
    """The ranks, and whether they are grades: the values seen, else their lattice, else bins."""
    distinct = np.unique(targets)
    points = lattice(distinct)
    repeated = len(targets) >= 2 * len(distinct)
    if len(distinct) <= MAX_GRADES and (repeated or (points is not None and len(points) <= MAX_GRADES)):
        return distinct, True
    if points is not None:
        return points, False
    return bin_centers(targets, DEFAULT_BINS), False


def lattice(distinct: Floats) -> Floats | None:
    """The coarsest evenly spaced points that hold all the sorted values, if `MAX_LATTICE` are enough."""
    positions = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    for size in range(len(distinct), MAX_LATTICE + 1):
        steps = positions * (size - 1)
        # The tolerance admits targets that were rounded to float32.
        if np.abs(steps - steps.round()).max() < 1e-3 and np.diff(steps.round()).all():
            points = np.linspace(distinct[0], distinct[-1], size)
            points[steps.round().astype(int)] = distinct
            return points
    return None


def bin_centers(targets: Floats, bins: int) -> Floats:
    """Centers evenly spaced in asinh((y − median) / 2 IQR): even in the bulk, logarithmic in long tails.

    Targets that are both beyond 20 IQR and among the farthest 2 % get no bins of their own.
    """
    median = np.median(targets)
    # When most targets share one value, their own quartiles coincide.
    unit = 2 * (_interquartile_range(targets) or _interquartile_range(np.unique(targets)))
    warped = np.arcsinh((targets - median) / unit)
    fence = max(np.arcsinh(10), np.quantile(np.abs(warped), 0.98, method="lower"))
    inside = warped[np.abs(warped) <= fence]
    return median + unit * np.sinh(np.linspace(inside.min(), inside.max(), bins))


def _interquartile_range(values: Floats) -> float:
    return float(np.quantile(values, 0.75) - np.quantile(values, 0.25))
