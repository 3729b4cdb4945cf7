"""How much better one set of predictions is than another, on the same labels and the same resamples of groups."""

from typing import Any

import numpy as np

import ordinal
from viewlearn.report.tables import LOWER_IS_BETTER
from viewlearn.selection.scoring import as_misses
from viewlearn.selection.task import Task

RESAMPLES = 400


def gain(task: Task, new: np.ndarray, old: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    """For predictions of the task's `rows`: the metric of `new` minus that of `old`, and whether that is clear."""
    name, scale, labels, sign = task.metric.replace("-", "_"), task.scale, task.labels[rows], 1
    period, better = task.target.period, -1 if name in LOWER_IS_BETTER else 1
    if name == "balanced_accuracy":
        old = as_misses(scale, old, labels)[0]
        new, labels, scale = as_misses(scale, new, labels)
        name, sign, period = "balanced_mae", -1, None
    found = ordinal.compare(new, old, labels, scale, groups=task.groups[rows], period=period, bootstrap=RESAMPLES)[
        "all"
    ]
    ends = sorted(sign * end for end in found[f"{name}_interval"] or ())
    return {
        "difference": found[name] and sign * found[name],
        "difference_interval": ends or None,
        "better": bool(ends) and all(better * end > 0 for end in ends),
        "worse": bool(ends) and all(better * end < 0 for end in ends),
    }
