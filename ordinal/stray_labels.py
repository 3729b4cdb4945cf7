"""Labels that are plainly typos or codes for "missing". Every rule is a ratio, so the units never matter."""

import math

import numpy as np

from ordinal.checks import Floats, Numbers, finite_array

# More labels than this share, or more different ones than a few codes and typos, are a population of their own.
MAX_SHARE = 0.05
MAX_CODES = 3
MAX_TYPO_SHARE = 0.005
# A stray lies beyond a gap this many times as wide as all the other labels,
MIN_GAP = 3
# and a power law fitted to the last of those labels gives such a gap less than this chance.
MAX_CHANCE = 1e-3
TAIL_SIZE = 12
# A negative code stands beside at least this many zeros for each time it occurs.
MIN_CLIFF = 20


def strays(targets: Numbers) -> np.ndarray:
    """A mask, in the targets' shape, of the labels that cannot belong with the rest, such as 999 among grades.

    The longer the tail of the rest, the farther out a label must lie. In doubt, a label is real.
    """
    targets = finite_array("targets", targets)
    ordered = np.sort(targets, axis=None)
    if len(ordered) < TAIL_SIZE:
        return np.zeros(targets.shape, dtype=bool)
    lowest, highest = -_last_real(-ordered[::-1]), _last_real(ordered)
    if _starts_with_negative_code(ordered[(lowest <= ordered) & (ordered <= highest)]):
        lowest = 0
    return (targets < lowest) | (targets > highest)


def _last_real(ordered: Floats) -> float:
    """The label before the first gap near the upper end that is too wide to be part of the tail."""
    most = math.ceil(MAX_SHARE * len(ordered))
    # The lowest labels may be strays themselves, so widths are measured without them.
    gaps, widths = np.diff(ordered), ordered[:-1] - ordered[most]
    for last in np.flatnonzero((gaps > MIN_GAP * widths) & (widths > 0)):
        rest, beyond = ordered[: last + 1], ordered[last + 1 :]
        few = len(beyond) <= most and len(np.unique(beyond)) <= max(MAX_CODES, MAX_TYPO_SHARE * len(ordered))
        if few and _chance_of_reaching(beyond[0], rest) < MAX_CHANCE:
            return float(rest[-1])
    return float(ordered[-1])


def _chance_of_reaching(value: float, ordered: Floats) -> float:
    """The chance that a power law like the sorted labels' upper tail puts its next label at the value or beyond.

    Under any power law, i · log(xᵢ / xᵢ₊₁) for the i-th largest x are independent draws of one exponential
    distribution. One of them exceeds r times the sum of m others with probability (1 + r)^−m.
    """
    origin = ordered[len(ordered) // 4]
    tail = (_untied(ordered) - origin)[ordered > origin][::-1][: max(TAIL_SIZE, math.isqrt(len(ordered)))]
    if len(tail) < 2:
        return 1.0
    spacings = np.arange(2, len(tail) + 1) * -np.diff(np.log(tail))
    return float((1 + max(np.log((value - origin) / tail[0]), 0) / spacings.sum()) ** -len(spacings))


def _untied(ordered: Floats) -> Floats:
    """Equal labels spread evenly over the way from the next lower one, as if they had been rounded up."""
    distinct, counts = np.unique(ordered, return_counts=True)
    return np.interp(np.arange(1, len(ordered) + 1), counts.cumsum(), distinct)


def _starts_with_negative_code(ordered: Floats) -> bool:
    """Whether one rare negative value lies under grades or counts that start abruptly at zero, as −1 does.

    A real tail thins out toward its end, so zero would be rarer than the value above it.
    """
    distinct, counts = np.unique(ordered, return_counts=True)
    if len(distinct) < 4 or distinct[1] != 0:
        return False
    steps = distinct / distinct[2]
    whole = np.abs(steps - steps.round()).max() < 1e-3
    rare = counts[0] <= max(1, MAX_TYPO_SHARE * len(ordered))
    return bool(whole and rare and counts[1] >= max(MIN_CLIFF * counts[0], 2 * counts[2] / 3))
