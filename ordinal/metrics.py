"""Errors and coverage, overall and by how rare the target is."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ordinal.checks import Floats, Numbers, check_positive, finite_columns
from ordinal.circle import wrapped
from ordinal.figures import Sample, balancing_weights
from ordinal.rarity import shots
from ordinal.resampling import Groups, check_bootstrap, group_numbers, share_interval, summarize
from ordinal.scale import Scale


def score(
    predictions: Numbers,
    targets: Numbers,
    scale: Scale,
    *,
    groups: Groups = None,
    period: float | None = None,
    bootstrap: int = 1000,
    seed: int = 0,
) -> dict[str, dict[str, Any]]:
    """Figures for the subsets "all", "many", "medium" and "few", as plain JSON.

    A subset has its count and, unless it is empty: mae, rmse, gmean, bias, balanced_mae, pearson and spearman;
    for grades also accuracy, off_by_one and kappa (quadratic). Each has a 95 % `<name>_interval` from `bootstrap`
    resamples of the `groups` (N,), such as patients, unless that is 0. A figure that is undefined, such as a
    correlation with a constant, is None, and so is a range from fewer than five groups.
    """
    predictions, targets = finite_columns(predictions=predictions, targets=targets)
    check_positive(period=period)
    check_bootstrap(bootstrap)
    numbers, rarity = group_numbers(groups, len(targets)), balancing_weights(targets, scale)

    def figures(rows: np.ndarray) -> dict[str, Any]:
        sample = Sample(predictions[rows], targets[rows], scale, period, rarity)
        return summarize(sample, numbers[rows], bootstrap, seed)

    return _by_shot(figures, targets, scale)


def compare(
    predictions_a: Numbers,
    predictions_b: Numbers,
    targets: Numbers,
    scale: Scale,
    *,
    groups: Groups = None,
    period: float | None = None,
    bootstrap: int = 1000,
    seed: int = 0,
) -> dict[str, dict[str, Any]]:
    """Each figure of `score` for a, minus the same for b, in the same layout.

    Both are scored on the same resamples, so a difference can be clear though their own ranges overlap.
    """
    *models, targets = finite_columns(predictions_a=predictions_a, predictions_b=predictions_b, targets=targets)
    check_positive(period=period)
    check_bootstrap(bootstrap)
    numbers, rarity = group_numbers(groups, len(targets)), balancing_weights(targets, scale)

    def figures(rows: np.ndarray) -> dict[str, Any]:
        a, b = (Sample(predictions[rows], targets[rows], scale, period, rarity) for predictions in models)
        return summarize(partial(_differences, a, b), numbers[rows], bootstrap, seed)

    return _by_shot(figures, targets, scale)


def coverage(
    lower: Numbers,
    upper: Numbers,
    targets: Numbers,
    scale: Scale,
    *,
    groups: Groups = None,
    period: float | None = None,
    bootstrap: int = 1000,
    seed: int = 0,
) -> dict[str, dict[str, Any]]:
    """The count, the share of targets covered, and the mean width, with subsets and ranges as in `score`."""
    lower, upper, targets = finite_columns(lower=lower, upper=upper, targets=targets)
    check_bootstrap(bootstrap)
    numbers = group_numbers(groups, len(targets))
    widths, covered = upper - lower, covers(lower, upper, targets, scale, period)

    def figures(rows: np.ndarray) -> dict[str, Any]:
        share: dict[str, Any] = {"coverage": float(covered[rows].mean())}
        if bootstrap:
            share["coverage_interval"] = share_interval(covered[rows], numbers[rows])
        return share | summarize(lambda weights: {"width": weights @ widths[rows]}, numbers[rows], bootstrap, seed)

    return _by_shot(figures, targets, scale)


def covers(lower: Floats, upper: Floats, targets: Floats, scale: Scale, period: float | None) -> np.ndarray:
    """Whether each target lies in its interval, bounds included."""
    return np.abs(wrapped(targets - (lower + upper) / 2, period)) <= (upper - lower) / 2 + scale.tolerance


def _by_shot(
    figures: Callable[[np.ndarray], dict[str, Any]], targets: Floats, scale: Scale
) -> dict[str, dict[str, Any]]:
    subsets = {"all": np.ones(len(targets), dtype=bool), **shots(targets, scale)}
    return {name: {"count": int(rows.sum())} | (figures(rows) if rows.any() else {}) for name, rows in subsets.items()}


def _differences(a: Sample, b: Sample, weights: Floats) -> dict[str, Floats]:
    subtracted = b(weights)
    return {name: figure - subtracted[name] for name, figure in a(weights).items()}
