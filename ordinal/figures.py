"""Every figure as a function of weighted means, so that B resamples cost a few matrix products."""

from dataclasses import replace

import numpy as np

from ordinal.binning import MAX_GRADES
from ordinal.checks import Floats
from ordinal.circle import wrapped
from ordinal.scale import Scale
from ordinal.weights import rarity_weights


class Sample:
    """Predictions and targets (N,). Calling it with weights (B, N), in rows that sum to 1, gives each figure (B,).

    `rarity` is the result of `balancing_weights`. A figure is NaN where it is undefined.
    """

    def __init__(
        self, predictions: Floats, targets: Floats, scale: Scale, period: float | None, rarity: Floats | None
    ) -> None:
        signed = wrapped(predictions - targets, period)
        errors = np.abs(signed)
        predicted, actual = scale.index(predictions), scale.index(targets)
        self.errors, self.rarity = errors, None if rarity is None else rarity[actual]
        self.by_bin = np.argsort(actual, kind="stable")
        self.bin_starts = np.unique(actual[self.by_bin], return_index=True)[1]

        # The floor keeps one exact hit from zeroing the geometric mean.
        logs = np.log(np.maximum(errors, scale.step / 10))
        self.terms = {"mae": errors, "rmse": errors**2, "gmean": logs, "bias": signed}
        self.pairs = {
            "pearson": _moments(predictions, targets),
            "spearman": _moments(_average_ranks(predictions), _average_ranks(targets)),
        }
        if scale.discrete:
            apart = np.abs(wrapped((predicted - actual).astype(float), len(scale) if period else None))
            self.terms |= {"accuracy": 1.0 * (apart == 0), "off_by_one": 1.0 * (apart <= 1)}
            self.pairs["kappa"] = _moments(predicted, actual)
        if period is not None:
            # Agreement along a line says nothing on a circle.
            self.pairs = {name: np.full_like(moments, np.nan) for name, moments in self.pairs.items()}

    def __call__(self, weights: Floats) -> dict[str, Floats]:
        figures = {name: weights @ term for name, term in self.terms.items()}
        figures["rmse"], figures["gmean"] = np.sqrt(figures["rmse"]), np.exp(figures["gmean"])
        with np.errstate(divide="ignore", invalid="ignore"):
            figures["balanced_mae"] = self._balanced_mae(weights)
            for name, moments in self.pairs.items():
                figures[name] = (_kappa if name == "kappa" else _correlation)(weights @ moments)
        return figures

    def _balanced_mae(self, weights: Floats) -> Floats:
        if self.rarity is not None:
            return (weights @ (self.rarity * self.errors)) / (weights @ self.rarity)
        weights = weights.take(self.by_bin, axis=1)
        totals = np.add.reduceat(weights * self.errors[self.by_bin], self.bin_starts, axis=1)
        return np.nanmean(totals / np.add.reduceat(weights, self.bin_starts, axis=1), axis=1)


def balancing_weights(targets: Floats, scale: Scale) -> Floats | None:
    """(K,) weights that make the targets even along the scale, or None where each bin's mean error will do.

    On a fine scale most bins hold one target or none, and a mean over bins is little else than the plain mean.
    """
    if scale.discrete or len(scale) <= MAX_GRADES or not len(targets):
        return None
    return rarity_weights(replace(scale, counts=np.bincount(scale.index(targets), minlength=len(scale))), 1)


def _average_ranks(values: Floats) -> Floats:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[inverse]


def _moments(x: np.ndarray, y: np.ndarray) -> Floats:
    """(N, 5) columns x, y, x², y², xy, after a common shift that keeps the squares small."""
    x, y = x - y.mean(), y - y.mean()
    return np.stack([x, y, x * x, y * y, x * y], axis=1)


def _correlation(moments: Floats) -> Floats:
    x, y, xx, yy, xy = moments.T
    varies = (xx - x * x > 1e-10 * xx) & (yy - y * y > 1e-10 * yy)
    return np.where(varies, (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y)), np.nan).clip(-1, 1)


def _kappa(moments: Floats) -> Floats:
    """1 − E(x − y)² / the same if x and y were independent. Against one target value that is 0 for any x."""
    x, y, xx, yy, xy = moments.T
    by_chance = xx + yy - 2 * x * y
    return np.where(yy - y * y > 1e-10, 1 - (xx + yy - 2 * xy) / by_chance, np.nan)
