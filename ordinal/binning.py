"""Choosing ranks from training targets. Every rule is a ratio, so the targets' units never matter."""

import numpy as np

from ordinal.checks import Floats
from ordinal.tails import Warp, long_tail, spike_values

MAX_GRADES = 20
MAX_LATTICE = 256
DEFAULT_BINS = 100
MAX_BINS = 1024


def choose_ranks(targets: Floats, bins: int | None = None) -> tuple[Floats, bool, bool]:
    """The ranks, whether they are grades, and whether they follow a long tail.

    They are the values seen, else their lattice, else bins.
    """
    distinct, counts = np.unique(targets, return_counts=True)
    points = None if bins else lattice(distinct)
    if points is not None and len(points) <= MAX_GRADES:
        return distinct, True, False
    warp = long_tail(targets)
    # Many zeros beside a few measurements do not make those grades.
    repeated = len(targets) >= 2 * len(distinct) and np.median(counts) > 1
    if not bins and len(distinct) <= MAX_GRADES and repeated:
        return distinct, True, warp is not None
    if points is not None and warp is None:
        return points, False, False
    centers = bin_centers(targets, bins or DEFAULT_BINS, warp)
    return _with_spikes(_on_whole_steps(centers, distinct), spike_values(targets)), False, warp is not None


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


def bin_centers(targets: Floats, bins: int, warp: Warp | None) -> Floats:
    """Centers evenly spaced along a long tail's axis or, without one, in asinh((y − median) / 2 IQR)."""
    if warp is None:
        # When most targets share one value, their own quartiles coincide.
        unit = 2 * (_interquartile_range(targets) or _interquartile_range(np.unique(targets)))
        warp = Warp(float(np.median(targets)), unit)
    ends = np.array([targets.min(), targets.max()])
    first, last = warp(ends)
    centers = warp.inverse(np.linspace(first, last, bins))
    centers[[0, -1]] = ends
    return centers


def _on_whole_steps(centers: Floats, distinct: Floats) -> Floats:
    """If the targets are multiples of one step, as counts are, so are the ranks: none lies between 1 and 2."""
    step = np.diff(distinct).min()
    multiples = distinct / step
    # The tolerance admits targets that were rounded to float32.
    if not np.allclose(multiples, multiples.round(), rtol=1e-5, atol=1e-3):
        return centers
    inner = step * np.unique((centers / step).round())[1:-1]
    return np.concatenate([centers[:1], inner, centers[-1:]])


def _with_spikes(centers: Floats, spikes: Floats) -> Floats:
    """Each spike takes the place of the center nearest to it."""
    return np.union1d(np.delete(centers, np.abs(centers[:, None] - spikes).argmin(0)), spikes)


def _interquartile_range(values: Floats) -> float:
    return float(np.quantile(values, 0.75) - np.quantile(values, 0.25))
