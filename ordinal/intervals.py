"""Conformal prediction intervals that also hold for rare targets."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ordinal.checks import Floats, Numbers, check_positive, finite_array, finite_columns
from ordinal.metrics import covers
from ordinal.rarity import shots
from ordinal.scale import Scale
from ordinal.weights import rarity_weights

# How much more surprise a rarer bin is allowed, as powers of its rarity.
SLOPES = (0.0, 0.25, 0.5, 0.75, 1.0)
# With every value counting alike, coverage may fall this far short: that figure rests on few samples.
SLACK = 0.02
STANDARD_ERRORS = 1.0
LEAST_TAIL = 1e-300
MOST_SAMPLES = 3000


class TooFewToCalibrate(ValueError):
    """There are not enough held-out samples for the coverage that was asked for."""


@dataclass(frozen=True)
class Intervals:
    """Conformal intervals, each spanning the prediction and every value that is no more surprising than allowed.

    Surprise is −log of the smaller tail probability at a value or, without distributions, the absolute error.
    One threshold for all values would spend its misses on the rare ones, where the model is worst. Here it rises
    with a value's rarity. Its level and slope give the narrowest intervals that cover the calibration samples:
    overall, when every value counts alike, and in each grade or shot group.

    Attributes:
        thresholds: (K,) the surprise allowed in each bin.
        limits: the lowest and the highest target seen, at which intervals stop.
        pooled: the shot groups that had too few calibration samples to check their coverage on.
        on_ranks: whether every target was a rank, as whole years are, so that bounds need not reach between ranks.
    """

    scale: Scale
    coverage: float
    thresholds: tuple[float, ...]
    limits: tuple[float, float]
    uses_distributions: bool
    period: float | None
    pooled: tuple[str, ...]
    on_ranks: bool = False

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
        on_ranks = bool(np.abs(scale.values[scale.index(targets)] - targets).max() <= scale.tolerance)
        empty = cls(scale, coverage, (0.0,) * len(scale), limits, uses_distributions, period, pooled, on_ranks)
        rows = np.random.default_rng(0).permutation(len(targets))[:MOST_SAMPLES]
        tails = empty._surprises(empty._checked(distributions, len(targets)))
        return empty._widened_to_cover(torch.from_numpy(predictions[rows]), tails[rows], targets[rows])

    def _widened_to_cover(self, predictions: Tensor, tails: Tensor, targets: Floats) -> Self:
        rarity, holds = np.log(rarity_weights(self.scale, 1)), _promise(targets, self.scale, self.coverage)

        def tried(level: float, slope: float) -> tuple[bool, float, Floats]:
            """Whether these thresholds keep the promise, the mean width, and the thresholds."""
            thresholds = level + slope * rarity
            if not self.uses_distributions:
                thresholds = self.scale.spread * np.exp(thresholds)
            lower, upper = (bound.numpy() for bound in self._bounds(predictions, tails, torch.from_numpy(thresholds)))
            return holds(covers(lower, upper, targets, self.scale, self.period)), (upper - lower).mean(), thresholds

        def lowest(slope: float) -> tuple[bool, float, Floats]:
            low, high = -20.0, 10 - math.log(LEAST_TAIL)
            while high - low > 0.005:
                middle = (low + high) / 2
                low, high = (low, middle) if tried(middle, slope)[0] else (middle, high)
            return tried(high, slope)

        narrowest = min(map(lowest, SLOPES), key=lambda found: found[1])
        return replace(self, thresholds=tuple(narrowest[2].tolist()))

    def __call__(self, predictions: Numbers, distributions: Numbers | None = None) -> tuple[Floats, Floats]:
        """Lower and upper bounds (N,) around the predictions; on a scale of grades, both are grades.

        With a period the bounds are not wrapped: 350° to 10° comes as −10° to 10°, or as 350° to 370°.
        """
        (predictions,) = finite_columns(predictions=predictions)
        lower, upper = self.bounds(torch.from_numpy(predictions), self._checked(distributions, len(predictions)))
        return lower.numpy(), upper.numpy()

    def bounds(self, predictions: Tensor, distributions: Tensor) -> tuple[Tensor, Tensor]:
        """The same for tensors, in their type and on their device. It exports to ONNX."""
        return self._bounds(predictions, self._surprises(distributions), predictions.new_tensor(self.thresholds))

    def _checked(self, distributions: Numbers | None, count: int) -> Tensor:
        if not self.uses_distributions:
            return torch.empty(count, 0)
        if distributions is None:
            raise ValueError("these intervals were calibrated with distributions, so they need distributions")
        probabilities, shape = finite_array("distributions", distributions), (count, len(self.scale))
        if probabilities.shape != shape:
            raise ValueError(f"distributions must have shape {shape}, got {probabilities.shape}")
        return torch.from_numpy(probabilities)

    @staticmethod
    def _surprises(distributions: Tensor) -> Tensor:
        """−log min(P(Y ≤ k), P(Y ≥ k)) for every bin k."""
        tails = distributions.cumsum(1).minimum(distributions.flip(1).cumsum(1).flip(1))
        return -tails.clamp(LEAST_TAIL, 1).log()

    def _bounds(self, predictions: Tensor, tails: Tensor, thresholds: Tensor) -> tuple[Tensor, Tensor]:
        starts, stops = self._bins_around(predictions)
        if self.uses_distributions:
            allowed = tails <= thresholds
        else:
            reach = thresholds + (self.scale.tolerance if self.scale.discrete else 0)
            starts, stops = starts.maximum(predictions[:, None] - reach), stops.minimum(predictions[:, None] + reach)
            allowed = starts <= stops
        lower, upper = self._tightest(predictions)
        return starts.where(allowed, lower).minimum(lower).amin(1), stops.where(allowed, upper).maximum(upper).amax(1)

    def _bins_around(self, predictions: Tensor) -> tuple[Tensor, Tensor]:
        """Where each bin starts and stops; on a circle (N, K), in the turn nearest to each prediction."""
        ranks = starts = stops = predictions.new_tensor(self.scale.values.tolist())
        if not (self.scale.discrete or self.on_ranks):
            edges = self.scale.edges
            if self.period is None:
                edges[[0, -1]] = self.limits
            starts, stops = predictions.new_tensor(edges[:-1].tolist()), predictions.new_tensor(edges[1:].tolist())
        if self.period is None:
            return starts, stops
        turns = self.period * ((predictions[:, None] - ranks) / self.period).round()
        return starts + turns, stops + turns

    def _tightest(self, predictions: Tensor) -> tuple[Tensor, Tensor]:
        """The smallest interval (N, 1) around each prediction: itself, or the grades on either side."""
        predictions = predictions[:, None]
        if not self.scale.discrete:
            return predictions, predictions
        grades, tolerance = predictions.new_tensor(self.scale.values.tolist()), self.scale.tolerance
        below = grades.where(grades < predictions + tolerance, grades[0])
        above = grades.where(grades >= predictions - tolerance, grades[-1])
        return below.amax(1, keepdim=True), above.amin(1, keepdim=True)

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


def _promise(targets: Floats, scale: Scale, coverage: float) -> Callable[[np.ndarray], bool]:
    """A test of which samples are covered: enough of all, enough by rarity, and no subset short beyond chance."""
    index = scale.index(targets)
    weights = rarity_weights(scale, 1)[index]
    subsets = np.stack(
        [index == grade for grade in np.unique(index)] if scale.discrete else [*shots(targets, scale).values()]
    )
    sizes = subsets.sum(1)
    fewest = coverage * sizes - STANDARD_ERRORS * np.sqrt(sizes * coverage * (1 - coverage)) - 0.5
    # The conformal rank, and one more for the slope, which is chosen on the same samples.
    needed = min(math.ceil((len(targets) + 1) * coverage - 1e-9) + 1, len(targets))
    return lambda covered: bool(
        covered.sum() >= needed
        and np.average(covered, weights=weights) >= coverage - SLACK
        and (subsets[:, covered].sum(1) >= fewest).all()
    )


def _fewest_samples(coverage: float) -> int:
    """The largest of n surprises bounds the next with probability n / (n + 1)."""
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage!r}")
    return max(math.ceil(coverage / (1 - coverage) - 1e-9), 1)


def _pooled_shots(targets: Floats, scale: Scale, fewest: int) -> tuple[str, ...]:
    bins, samples = shots(scale.values, scale), shots(targets, scale)
    return tuple(name for name in bins if bins[name].any() and samples[name].sum() < fewest)
