"""Cross-validates the ensemble itself: no label is scored by weights, a calibration or intervals that have seen it."""

from collections.abc import Sequence

import numpy as np

from ordinal.indicators import prior
from viewlearn.models.output import Output, Predictions
from viewlearn.selection.candidate import Candidate
from viewlearn.selection.folds import deal_folds
from viewlearn.selection.task import Task
from viewlearn.selection.weighing import Weights, mixed, scored_rows, weigh

PARTS = 5
STANDARD_ERRORS = 1.65  # One-sided, at 5 %


def calibrated(task: Task, weights: Weights, rows: np.ndarray, coverage: float | None, learned: bool = True) -> Output:
    """The ensemble's output, fitted to its out-of-fold predictions for `rows`. Intervals need a `coverage`."""
    output, distributions = Output(task.target, task.scale, task.metric), mixed(weights, rows)
    output.learned = learned
    output.calibrate(distributions, task.labels[rows])
    if coverage:
        output.fit_intervals(output.predict(distributions), task.labels[rows], coverage)
    return output


def cross_validate(
    task: Task,
    candidates: Sequence[Candidate],
    wanted: np.ndarray,
    coverage: float | None = None,
    learned: bool = True,
) -> Predictions:
    """Predictions for every labeled row, NaN except in the `wanted` ones that a candidate has scored.

    A row is predicted by the candidates that have scored it, which need not be all: tuning every fold can be too dear.
    """
    count = len(task.labels)
    values, bounds = np.full(count, np.nan), np.full((2, count), np.nan)
    probabilities = np.full((count, len(task.scale)), np.nan, np.float32)
    patterns, kinds = np.unique([c.scored[wanted] for c in candidates], axis=1, return_inverse=True)
    for kind, pattern in enumerate(patterns.T):
        if not (available := [candidate for candidate, has in zip(candidates, pattern, strict=True) if has]):
            continue
        rows = scored_rows(task, available)
        parts = deal_folds(task.labels[rows], task.groups[rows], PARTS, seed=1)
        for part in np.unique(parts):
            training, held_out = rows[parts != part], np.intersect1d(rows[parts == part], wanted[kinds.ravel() == kind])
            if len(training) and len(held_out):
                weights = weigh(task, available, training)
                found = calibrated(task, weights, training, coverage, learned).predict(mixed(weights, held_out))
                values[held_out], probabilities[held_out] = found.values, found.probabilities
                bounds[:, held_out] = np.nan if found.bounds is None else found.bounds
    return Predictions(values, probabilities, bounds)


def beats_the_prior(task: Task, probabilities: np.ndarray, rows: np.ndarray) -> bool:
    """Whether these rows' probabilities are better than the labels' own distribution, beyond chance among groups."""
    gains = task.losses(prior(task.scale)[None], rows) - task.losses(probabilities, rows)
    groups = np.unique(task.groups[rows], return_inverse=True)[1]
    if groups.max() + 1 < PARTS:  # Too few to tell their spread
        groups = np.arange(len(rows))
    deviations = np.bincount(groups, gains - gains.mean())
    variance = deviations @ deviations * len(deviations) / max(len(deviations) - 1, 1)
    return bool(gains.sum() > STANDARD_ERRORS * np.sqrt(variance))


def constant(task: Task, count: int) -> Predictions:
    """The best guess that ignores the image."""
    return Output(task.target, task.scale, task.metric).predict(np.tile(prior(task.scale), (count, 1)))
