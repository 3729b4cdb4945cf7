"""Metrics for each site or sex, and for telling one grade or worse from the rest."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

import ordinal
from viewlearn.data import Target
from viewlearn.data.locating import fold
from viewlearn.errors import InputError
from viewlearn.models.output import Output, Predictions
from viewlearn.selection.scoring import score

BLANK = "(blank)"


def threshold_value(target: Target, grade: str) -> float:
    """A grade as the user writes it, in the labels' numbers."""
    if not target.ordered or target.period:
        raise InputError(f"--threshold needs a target that runs from low to high, and {target.name!r} does not")
    if target.levels:
        if fold(grade) not in (levels := list(map(fold, target.levels)))[1:]:
            raise InputError(f"--threshold is {grade!r}: give one of {', '.join(target.levels[1:])}")
        return levels.index(fold(grade))
    with suppress(ValueError):
        if np.isfinite(value := float(grade)):
            return value
    raise InputError(f"--threshold is {grade!r}, and {target.name!r} holds numbers")


def detection(
    output: Output, predictions: Predictions, labels: np.ndarray, groups: np.ndarray, threshold: float
) -> dict[str, Any]:
    """Figures for "the threshold or above". The AUC ranks by probability, and the others count the predictions."""
    scale, least = output.scale, threshold - output.scale.tolerance
    ranking = predictions.values
    inside = scale.values[0] < least <= scale.values[-1]
    if predictions.probabilities is not None and output.calibration and output.metric and inside:
        ranking = predictions.probabilities[:, scale.values >= least].sum(1, dtype=np.float64)
    elif predictions.probabilities is not None and scale.discrete:
        ranking = predictions.probabilities @ scale.values  # One head's grades would tie.
    return ordinal.threshold_score(ranking, predictions.values >= least, labels >= least, groups=groups)


def subset_scores(
    output: Output,
    predictions: Predictions,
    labels: np.ndarray,
    groups: np.ndarray,
    cells: np.ndarray,
    threshold: float | None = None,
) -> dict[str, dict[str, Any]]:
    """The figures of `score` for each value among `cells` (N,), and under "threshold" those of `detection`."""
    found = {}
    for value, rows in sorted(pd.Series(cells).groupby(cells).indices.items(), key=lambda item: _order(str(item[0]))):
        scores = score(output.target, output.scale, predictions[rows], labels[rows], groups[rows])
        if threshold is not None:
            scores["threshold"] = detection(output, predictions[rows], labels[rows], groups[rows], threshold)
        found[str(value) or BLANK] = scores
    return found


def _order(cell: str) -> tuple[bool, int, str]:
    """Site 2 before site 10, and blanks last."""
    return not cell, int(cell) if cell.isdecimal() else -1, fold(cell)
