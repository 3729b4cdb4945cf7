"""How well a model tells the targets on one side of a threshold from the rest, such as grade 2 or worse."""

from functools import partial
from typing import Any

import numpy as np

from ordinal.checks import Floats, Numbers, finite_columns
from ordinal.resampling import MIN_GROUPS, Groups, check_bootstrap, group_numbers, share_interval, summarize


def threshold_score(
    scores: Numbers,
    predicted: Numbers,
    actual: Numbers,
    *,
    groups: Groups = None,
    bootstrap: int = 1000,
    seed: int = 0,
) -> dict[str, Any]:
    """The count, positives, auc, sensitivity and specificity as plain JSON, with ranges as in `score`.

    Args:
        scores: (N,) probabilities, or any numbers that are higher for a likelier positive. They give the AUC.
        predicted: (N,) whether the model calls each sample positive.
        actual: (N,) whether it is.
    """
    scores, predicted, actual = finite_columns(scores=scores, predicted=predicted, actual=actual)
    if not np.isin([predicted, actual], (0, 1)).all():
        raise ValueError("predicted and actual must be true or false for each sample, such as `grades >= 2`")
    check_bootstrap(bootstrap)
    numbers, positive = group_numbers(groups, len(scores)), actual == 1
    result: dict[str, Any] = {"count": len(scores), "positives": int(positive.sum())}
    if not len(scores):
        return result
    result |= summarize(partial(_auc, scores, positive), numbers, bootstrap, seed)
    for name, side in (("sensitivity", positive), ("specificity", ~positive)):
        hits = (predicted == actual)[side]
        result[name] = float(hits.mean()) if side.any() else None
        if bootstrap:
            result[f"{name}_interval"] = share_interval(hits, numbers[side])
            if len(np.unique(numbers[side])) < MIN_GROUPS:
                result["auc_interval"] = None
    return result


def _auc(scores: Floats, positive: np.ndarray, weights: Floats) -> dict[str, Floats]:
    """The chance that a positive scores above a negative, a tie counting half, for each row of weights (B, N)."""
    order = np.argsort(scores)
    starts = np.unique(scores[order], return_index=True)[1]
    weights = weights.take(order, axis=1)
    positives = np.add.reduceat(weights * positive[order], starts, axis=1)
    negatives = np.add.reduceat(weights * ~positive[order], starts, axis=1)
    wins = (positives * (negatives.cumsum(1) - negatives / 2)).sum(1)
    with np.errstate(invalid="ignore"):
        return {"auc": (wins / (positives.sum(1) * negatives.sum(1))).clip(0, 1)}
