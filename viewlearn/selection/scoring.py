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
        # An error of one rank for each miss makes the balanced MAE the mean share of misses.
        ranks, count = scale.index(labels), len(scale)
        missed = ranks + (scale.index(predictions.values) != ranks)
        places = ordinal.Scale(np.arange(count + 1.0), np.append(scale.counts, 0), discrete=True)
        misses = ordinal.score(missed, ranks, places, groups=groups, bootstrap=bootstrap)["all"]
        scores["all"]["balanced_accuracy"] = 1 - misses["balanced_mae"]
        if interval := misses.get("balanced_mae_interval"):
            scores["all"]["balanced_accuracy_interval"] = [1 - end for end in reversed(interval)]
    if predictions.bounds is not None and np.isfinite(predictions.bounds).all():
        lower, upper = predictions.bounds
        for subset, row in ordinal.coverage(lower, upper, labels, scale, **options).items():
            scores[subset] |= row
    return scores
