"""Conformal prediction intervals that also hold for rare targets."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from ordinal.checks import Floats, Integers, Numbers, check_positive, finite_array, finite_columns
from ordinal.circle import wrapped
from ordinal.metrics import covers
from ordinal.rarity import shots
from ordinal.scale import Scale

# The rarest bins are calibrated in groups of this many samples; commoner groups double in size.
GROUP_SIZE = 50
# A small group's threshold is raised until its coverage is, with this confidence, at most SLACK too low.
CONFIDENCE = 0.9
SLACK = 0.03


class TooFewToCalibrate(ValueError):
    """There are not enough held-out samples for the coverage that was asked for."""


@dataclass(frozen=True)
class Intervals:
    """Label-conditional conformal intervals.

    One threshold for all targets would spend its misses on the rare ones, where the model is worst. Here
    bins are grouped by rarity, and each group has the threshold that covers its own calibration samples. An
    interval spans the prediction and every value that is no more surprising than its own group allows.

    Surprise is −log of the smaller tail probability at a value or, without distributions, the absolute error.

    Attributes:
        thresholds: (K,) the surprise allowed in each bin.
        limits: the lowest and the highest target seen, at which intervals stop.
        pooled: the shot groups that had too few calibration samples for a promise of their own.
    """

    scale: Scale
    coverage: float
    thresholds: tuple[float, ...]
    limits: tuple[float, float]
    uses_distributions: bool
    period: float | None
    pooled: tuple[str, ...]

    @classmethod
    def calibrate(
        cls,
        predictions: Numbers,
        targets: Numbers,
        scale: Scale,
        distributions: Numbers | None = None,
        coverage: float = 0.9,
        period: float | None = None,
    ) -> Self:
        """Calibrate on samples that were not trained on: predictions and targets (N,), distributions (N, K).

        A circle has no tails, so with a period the distributions are not used.
        """
        predictions, targets = finite_columns(predictions=predictions, targets=targets)
        check_positive(period=period)
        fewest = _fewest_samples(coverage)
        if len(targets) < 2 * fewest:
            raise TooFewToCalibrate(
                f"{100 * coverage:g} % intervals need at least {2 * fewest} labeled samples "
                f"that were not trained on, got {len(targets)}"
            )
        limits = (float(min(scale.values[0], targets.min())), float(max(scale.values[-1], targets.max())))
        uses_distributions = distributions is not None and period is None
        pooled = _pooled_shots(targets, scale, fewest)
        empty = cls(scale, coverage, (0.0,) * len(scale), limits, uses_distributions, period, pooled)
        return empty._widened_to_cover(predictions, targets, distributions)

    def _widened_to_cover(self, predictions: Floats, targets: Floats, distributions: Numbers | None) -> Self:
        """Set the thresholds one group after another, from the rarest."""
        index = self.scale.index(targets)
        tails = self._tail_surprises(distributions, len(targets))
        if self.uses_distributions:
            surprises = tails[np.arange(len(targets)), index]
        else:
            surprises = np.abs(wrapped(targets - predictions, self.period))

        thresholds = np.array(self.thresholds)
        samples = np.bincount(index, minlength=len(self.scale))
        for bins in _rarity_groups(self.scale, samples, _fewest_samples(self.coverage)):
            rows = np.isin(index, bins)
            # An interval that reaches out to a rare value covers the common ones on its way for free.
            lower, upper = self._bounds(predictions[rows], tails[rows], thresholds)
            free = covers(lower, upper, targets[rows], self.scale, self.period)
            thresholds[bins] = _threshold(np.where(free, 0, surprises[rows]), self.coverage)
        return replace(self, thresholds=tuple(thresholds.tolist()))

    def __call__(self, predictions: Numbers, distributions: Numbers | None = None) -> tuple[Floats, Floats]:
        """Lower and upper bounds (N,) around the predictions; on a scale of grades, both are grades.

        With a period the bounds are not wrapped: 350° to 10° comes as −10° to 10°, or as 350° to 370°.
        """
        (predictions,) = finite_columns(predictions=predictions)
        tails = self._tail_surprises(distributions, len(predictions))
        return self._bounds(predictions, tails, np.array(self.thresholds))

    def _tail_surprises(self, distributions: Numbers | None, count: int) -> Floats:
        """−log min(P(Y ≤ k), P(Y ≥ k)) for every bin k: (N, K), or (N, 0) if distributions are not used."""
        if not self.uses_distributions:
            return np.empty((count, 0))
        if distributions is None:
            raise ValueError("these intervals were calibrated with distributions, so they need distributions")
        probabilities, shape = finite_array("distributions", distributions), (count, len(self.scale))
        if probabilities.shape != shape:
            raise ValueError(f"distributions must have shape {shape}, got {probabilities.shape}")
        tails = np.minimum(probabilities.cumsum(1), probabilities[:, ::-1].cumsum(1)[:, ::-1])
        return -np.log(np.clip(tails, 1e-300, 1))

    def _bounds(self, predictions: Floats, tails: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
        starts, stops = self._bins_around(predictions)
        if self.uses_distributions:
            allowed = tails <= thresholds
        else:
            reach = thresholds + (self.scale.tolerance if self.scale.discrete else 0)
            starts = np.maximum(starts, predictions[:, None] - reach)
            stops = np.minimum(stops, predictions[:, None] + reach)
            allowed = starts <= stops
        lower, upper = self._tightest(predictions)
        return (
            np.minimum(lower, np.where(allowed, starts, np.inf).min(1)),
            np.maximum(upper, np.where(allowed, stops, -np.inf).max(1)),
        )

    def _bins_around(self, predictions: Floats) -> tuple[Floats, Floats]:
        """Where each bin starts and stops; on a circle (N, K), in the turn nearest to each prediction."""
        starts = stops = self.scale.values
        if not self.scale.discrete:
            edges = self.scale.edges
            if self.period is None:
                edges[[0, -1]] = self.limits
            starts, stops = edges[:-1], edges[1:]
        if self.period is None:
            return starts, stops
        turns = self.period * np.round((predictions[:, None] - self.scale.values) / self.period)
        return starts + turns, stops + turns

    def _tightest(self, predictions: Floats) -> tuple[Floats, Floats]:
        """The smallest interval around each prediction: itself, or the grades on either side."""
        if not self.scale.discrete:
            return predictions, predictions
        grades, tolerance = self.scale.values, self.scale.tolerance
        below = np.searchsorted(grades, predictions + tolerance) - 1
        above = np.searchsorted(grades, predictions - tolerance)
        return grades.take(below, mode="clip"), grades.take(above, mode="clip")

    def to_dict(self) -> dict[str, Any]:
        plain = {name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()}
        return plain | {"scale": self.scale.to_dict()}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in saved.items()
        }
        fields["scale"] = Scale.from_dict(saved["scale"])
        return cls(**fields)


def _fewest_samples(coverage: float) -> int:
    """The largest of n surprises bounds the next with probability n / (n + 1)."""
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage!r}")
    return max(math.ceil(coverage / (1 - coverage) - 1e-9), 1)


def _pooled_shots(targets: Floats, scale: Scale, fewest: int) -> tuple[str, ...]:
    bins, samples = shots(scale.values, scale), shots(targets, scale)
    return tuple(name for name in bins if bins[name].any() and samples[name].sum() < fewest)


def _rarity_groups(scale: Scale, samples: Integers, fewest: int) -> list[list[int]]:
    """Bins from rarest to commonest, in groups of at least `fewest` calibration samples.

    Once it has those, a group ends with its grade, with its shot group, or when it is large enough.
    """
    order = np.lexsort((-np.abs(scale.values - scale.mean), scale.counts))
    shot = np.argmax(list(shots(scale.values, scale).values()), axis=0)
    groups: list[list[int]] = [[]]
    size = done = 0
    for candidate in order:
        if size >= fewest and samples.sum() - done - size >= fewest:
            large = size >= max(GROUP_SIZE, done)
            if large or scale.discrete or shot[candidate] != shot[groups[-1][0]]:
                groups.append([])
                size, done = 0, done + size
        groups[-1].append(candidate)
        size += samples[candidate]
    return groups


def _threshold(surprises: Floats, coverage: float) -> float:
    """The k-th smallest of n surprises covers a share that follows Beta(k, n + 1 − k)."""
    count = len(surprises)
    conformal = math.ceil((count + 1) * coverage - 1e-9)
    cautious = int(scipy.stats.binom.ppf(CONFIDENCE, count, max(coverage - SLACK, 0))) + 1
    return float(np.sort(surprises)[min(max(conformal, cautious), count) - 1])
