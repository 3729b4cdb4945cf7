"""What more labels would buy: the best closed-form head, fitted again to halves, quarters and eighths of them."""

from typing import Any, cast

import numpy as np

import ordinal
from viewlearn.models.output import Output
from viewlearn.report.charts import Axis, Chart, Series
from viewlearn.report.gains import gain
from viewlearn.report.page import Section
from viewlearn.report.tables import METRICS, SHARES, formatted, signed
from viewlearn.selection.candidate import Candidate
from viewlearn.selection.ensemble import Ensemble
from viewlearn.selection.folds import deal_folds
from viewlearn.selection.scoring import score
from viewlearn.selection.task import Task

FEWEST_GROUPS = 12  # In one part


def measure(ensemble: Ensemble) -> dict[str, Any] | None:
    """Each part predicts its own labels by leaving one group out, so every size is scored on the same labels."""
    task = ensemble.task
    heads = [candidate for candidate in ensemble.candidates if has_features(candidate)]
    if not heads or not ensemble.output.learned:
        return None
    best = max(heads, key=lambda c: task.agreement(c.out_of_fold[c.scored], np.flatnonzero(c.scored)))
    head = cast(ordinal.KernelRidge, best.parts[0][1].head)
    rows, features = np.flatnonzero(best.scored)[head.is_center], head.centers.cpu()
    labels, groups = task.labels[rows], task.groups[rows]

    left_out = {}
    for count in (8, 4, 2):
        parts = deal_folds(labels, groups, count, seed=0)
        if min(len(np.unique(groups[parts == part])) for part in range(count)) < FEWEST_GROUPS:
            continue
        found = left_out[len(rows) // count] = np.empty((len(rows), len(task.scale)), np.float32)
        for own in (parts == part for part in range(count)):
            options: dict[str, Any] = {"ordered": task.target.ordered, "period": task.target.period}
            smaller = ordinal.KernelRidge(features.shape[1], task.scale, centers=int(own.sum()), **options)
            found[own] = smaller.fit(features[own], labels[own], groups[own])
    if not left_out:
        return None
    left_out[int(best.scored.sum())] = best.out_of_fold[rows]
    return {"model": best.learner} | _scored(task, left_out, rows)


def section(curve: dict[str, Any], metric: str) -> Section:
    name, points = metric.replace("-", "_"), curve["points"]
    factor, unit = (100, " %") if name in SHARES else (1, "")
    sizes, values = [point["labels"] for point in points], [factor * point[name] for point in points]
    ranges = [(ends := point[f"{name}_interval"]) and [factor * end for end in ends] for point in points]
    x = Axis("labels", np.geomspace(sizes[0] / 1.2, sizes[-1] * 1.2).tolist(), {size: f"{size:,}" for size in sizes})
    y = Axis.around(METRICS[name], values, *filter(None, ranges), unit=unit)
    text = (
        f"One quick model ({curve['model']}) was fitted again to parts of the labels. {last_step(curve, metric)}, a "
        f"change of {signed(curve['last_step'], name)}. Each further doubling usually gains less than the one before."
    )
    chart = Chart("Learning curve", x, y, [Series(sizes, values, ranges=ranges)])
    return Section("What would more labels buy?", text, plots=[chart])


def last_step(curve: dict[str, Any], metric: str) -> str:
    name, (before, after) = metric.replace("-", "_"), curve["points"][-2:]
    return (
        f"Going from {before['labels']:,} to {after['labels']:,} labels took its {METRICS[name]} from "
        f"{formatted(before, name)} to {formatted(after, name)}"
    )


def has_features(candidate: Candidate) -> bool:
    """A kernel head keeps the features that it was fitted to, as its centers."""
    head = candidate.parts[0][1].head
    return isinstance(head, ordinal.KernelRidge) and len(head.is_center) == candidate.scored.sum()


def _scored(task: Task, left_out: dict[int, np.ndarray], rows: np.ndarray) -> dict[str, Any]:
    name, labels = task.metric.replace("-", "_"), task.labels[rows]
    points, values = [], []
    for size, distributions in left_out.items():
        found = Output(task.target, task.scale, task.metric).calibrate(distributions, labels).predict(distributions)
        scores = score(task.target, task.scale, found, labels, task.groups[rows], bootstrap=200)["all"]
        points.append({"labels": size} | {key: scores[key] for key in (name, f"{name}_interval")})
        values.append(found.values)
    last = gain(task, values[-1], values[-2], rows)
    # One doubling is seldom clear by itself. Two that are, with a fair part of the gain in the last, are a trend.
    both = gain(task, values[-1], values[-3], rows) if len(values) > 2 else last
    improving = last["better"] or (both["better"] and last["difference"] / both["difference"] > 0.25)
    return {"points": points, "last_step": last, "improving": improving}
