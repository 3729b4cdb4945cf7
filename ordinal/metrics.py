"""Errors and coverage, overall and by how rare the target is."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from ordinal.checks import Floats, Numbers, check_positive, finite_columns
from ordinal.circle import wrapped
from ordinal.rarity import shots
from ordinal.scale import Scale

# Resamples are drawn in blocks of about this many cells, which bounds the memory.
BLOCK_CELLS = 2_000_000


def score(
    predictions: Numbers,
    targets: Numbers,
    scale: Scale,
    *,
    period: float | None = None,
    bootstrap: int = 1000,
    seed: int = 0,
) -> dict[str, dict[str, Any]]:
    """Figures for the groups "all", "many", "medium" and "few", as plain JSON.

    A group has its count and, unless it is empty: mae, rmse, gmean, balanced_mae, pearson and spearman; for
    grades also accuracy, off_by_one and kappa (quadratic). Each has a 95 % `<name>_interval` from `bootstrap`
    resamples, unless that is 0. A figure that is undefined, such as a correlation with a constant, is None.
    """
    predictions, targets = finite_columns(predictions=predictions, targets=targets)
    check_positive(period=period)
    if bootstrap < 0:
        raise ValueError(f"bootstrap must be a number of resamples, or 0 for none; got {bootstrap}")
    result: dict[str, dict[str, Any]] = {}
    for name, mask in _groups(targets, scale).items():
        result[name] = {"count": int(mask.sum())}
        if mask.any():
            result[name] |= _summary(_Sample(predictions[mask], targets[mask], scale, period), bootstrap, seed)
    return result


def coverage(
    lower: Numbers, upper: Numbers, targets: Numbers, scale: Scale, *, period: float | None = None
) -> dict[str, dict[str, Any]]:
    """For the same groups as `score`: the count, the share of targets covered, and the mean width."""
    lower, upper, targets = finite_columns(lower=lower, upper=upper, targets=targets)
    widths, covered = upper - lower, covers(lower, upper, targets, scale, period)
    result: dict[str, dict[str, Any]] = {}
    for name, mask in _groups(targets, scale).items():
        result[name] = {"count": int(mask.sum())}
        if mask.any():
            result[name] |= {"coverage": float(covered[mask].mean()), "width": float(widths[mask].mean())}
    return result


def covers(lower: Floats, upper: Floats, targets: Floats, scale: Scale, period: float | None) -> np.ndarray:
    """Whether each target lies in its interval, bounds included."""
    return np.abs(wrapped(targets - (lower + upper) / 2, period)) <= (upper - lower) / 2 + scale.tolerance


def _groups(targets: Floats, scale: Scale) -> dict[str, np.ndarray]:
    return {"all": np.ones(len(targets), dtype=bool), **shots(targets, scale)}


class _Sample:
    """Every figure as a function of weighted means, so that B resamples cost a few matrix products."""

    def __init__(self, predictions: Floats, targets: Floats, scale: Scale, period: float | None) -> None:
        self.size = len(targets)
        errors = np.abs(wrapped(predictions - targets, period))
        predicted, actual = scale.index(predictions), scale.index(targets)
        self.bins = scipy.sparse.csr_array((np.ones(self.size), (np.arange(self.size), actual)))
        self.bin_errors = scipy.sparse.csr_array((errors, (np.arange(self.size), actual)))

        # The floor keeps one exact hit from zeroing the geometric mean.
        self.terms = {"mae": errors, "rmse": errors**2, "gmean": np.log(np.maximum(errors, scale.step / 10))}
        self.pairs = {
            "pearson": _moments(predictions, targets),
            "spearman": _moments(scipy.stats.rankdata(predictions), scipy.stats.rankdata(targets)),
        }
        if scale.discrete:
            apart = np.abs(wrapped((predicted - actual).astype(float), len(scale) if period else None))
            self.terms |= {"accuracy": 1.0 * (apart == 0), "off_by_one": 1.0 * (apart <= 1)}
            self.pairs["kappa"] = _moments(predicted, actual)
        if period is not None:
            # Agreement along a line says nothing on a circle.
            self.pairs = {name: np.full_like(moments, np.nan) for name, moments in self.pairs.items()}

    def figures(self, weights: Floats) -> dict[str, Floats]:
        """Sample weights (B, N), in rows that sum to 1 → each figure (B,), NaN where it is undefined."""
        figures = {name: weights @ term for name, term in self.terms.items()}
        figures["rmse"], figures["gmean"] = np.sqrt(figures["rmse"]), np.exp(figures["gmean"])
        with np.errstate(divide="ignore", invalid="ignore"):
            figures["balanced_mae"] = np.nanmean((weights @ self.bin_errors) / (weights @ self.bins), axis=1)
            for name, moments in self.pairs.items():
                figures[name] = (_kappa if name == "kappa" else _correlation)(weights @ moments)
        return figures


def _moments(x: np.ndarray, y: np.ndarray) -> Floats:
    """(N, 5) columns x, y, x², y², xy, after a common shift that keeps the squares small."""
    x, y = x - y.mean(), y - y.mean()
    return np.stack([x, y, x * x, y * y, x * y], axis=1)


def _correlation(moments: Floats) -> Floats:
    x, y, xx, yy, xy = moments.T
    varies = (xx - x * x > 1e-10 * xx) & (yy - y * y > 1e-10 * yy)
    return np.where(varies, (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y)), np.nan).clip(-1, 1)


def _kappa(moments: Floats) -> Floats:
    """1 − E(x − y)² / the same if x and y were independent."""
    x, y, xx, yy, xy = moments.T
    by_chance = xx + yy - 2 * x * y
    return np.where(by_chance > 1e-10, 1 - (xx + yy - 2 * xy) / by_chance, np.nan)


def _summary(sample: _Sample, bootstrap: int, seed: int) -> dict[str, Any]:
    blocks = [sample.figures(weights) for weights in _resamples(sample.size, bootstrap, seed)]
    summary: dict[str, Any] = {}
    for name, (value,) in sample.figures(np.full((1, sample.size), 1 / sample.size)).items():
        summary[name] = float(value) if np.isfinite(value) else None
        if blocks:
            draws = np.concatenate([block[name] for block in blocks])
            draws = draws[np.isfinite(draws)]
            known = draws.size > 0 and sample.size > 1
            summary[f"{name}_interval"] = np.quantile(draws, [0.025, 0.975]).tolist() if known else None
    return summary


def _resamples(size: int, count: int, seed: int) -> Iterator[Floats]:
    """Blocks (B, size) of weights: how often each sample was drawn, over the size."""
    random = np.random.default_rng(seed)
    block = max(BLOCK_CELLS // size, 1)
    for start in range(0, count, block):
        draws = random.integers(size, size=(min(block, count - start), size))
        yield np.stack([np.bincount(row, minlength=size) for row in draws]) / size
