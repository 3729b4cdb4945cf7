"""A target's metrics, for all labels and for those that were common, less common and rare in training."""

from typing import Any

import numpy as np

import ordinal
from viewlearn.data import Target
from viewlearn.models.output import Predictions


def score(
    target: Target,
    scale: ordinal.Scale,
    predictions: Predictions,
    labels: np.ndarray,
    groups: np.ndarray | None = None,
    bootstrap: int = 1000,
) -> dict[str, Any]:
    """In the layout of `ordinal.score`, with the intervals' coverage where there are any. Ranges resample `groups`."""
    options: dict[str, Any] = {"groups": groups, "period": target.period, "bootstrap": bootstrap}
    scores = ordinal.score(predictions.values, labels, scale, **options)
    if not target.ordered:
        kept = ("count", "accuracy", "accuracy_interval")
        scores = {subset: {name: row[name] for name in kept if name in row} for subset, row in scores.items()}
    if scale.discrete:
        misses = ordinal.score(*as_misses(scale, predictions.values, labels), groups=groups, bootstrap=bootstrap)["all"]
        scores["all"]["balanced_accuracy"] = 1 - misses["balanced_mae"]
        if interval := misses.get("balanced_mae_interval"):
            scores["all"]["balanced_accuracy_interval"] = [1 - end for end in reversed(interval)]
    if predictions.bounds is not None and np.isfinite(predictions.bounds).all():
        lower, upper = predictions.bounds
        for subset, row in ordinal.coverage(lower, upper, labels, scale, **options).items():
            scores[subset] |= row
    return scores


def as_misses(
    scale: ordinal.Scale, values: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, ordinal.Scale]:
    """Predictions, labels and a scale on which each miss errs by one: their balanced MAE is 1 − balanced accuracy."""
    ranks = scale.index(labels)
    places = ordinal.Scale(np.arange(len(scale) + 1.0), np.append(scale.counts, 0), discrete=True)
    return ranks + (scale.index(values) != ranks), ranks, places
