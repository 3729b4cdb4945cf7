"""Calibrates a single model on its validation images."""

import numpy as np

from viewlearn.models.output import Output
from viewlearn.selection.task import Task

FEWEST_HELD_OUT = 20  # To tell what is familiar, and whether anything was learned
RARITIES = {"many": "common", "medium": "medium", "few": "rare"}


def calibrate(output: Output, task: Task, distributions: np.ndarray, values: np.ndarray, coverage: float) -> list[str]:
    """Fit the output's probabilities and intervals. Returns warnings."""
    rows = np.flatnonzero(task.known)
    distributions, values, labels = distributions[rows], values[rows], task.labels[rows]
    if not len(rows):
        return [f"No intervals for {task.target.name!r}: no validation image has a label for it."]
    held_out = output.calibrate(distributions, labels, values).predict(distributions, values)
    assert held_out.probabilities is not None
    output.learned = len(rows) < FEWEST_HELD_OUT or _knows_something(task, distributions, rows)
    warnings = output.fit_intervals(held_out, labels, coverage)
    if output.intervals and output.intervals.pooled:
        pooled = " or ".join(RARITIES[name] for name in output.intervals.pooled)
        warnings.append(
            f"Too few validation images have {pooled} labels to check their intervals, which may cover less."
        )
    return warnings


def _knows_something(task: Task, distributions: np.ndarray, rows: np.ndarray) -> bool:
    """Validation labels are often spread unlike the training labels, so the test is of agreement and not of loss."""
    return bool(task.agreement(distributions, rows) > 1.65 / np.sqrt(len(np.unique(task.groups[rows]))))
