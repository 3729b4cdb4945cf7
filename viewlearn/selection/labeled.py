"""A data set's labeled rows, as a task for each target and dealt into folds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

import ordinal
from viewlearn.data import Dataset
from viewlearn.models.scales import training_scales
from viewlearn.selection.folds import deal_folds
from viewlearn.selection.task import Task
from viewlearn.settings.shared import Metric

FEWEST_FOLDS, MOST_FOLDS, LABELS_IN_A_FOLD = 5, 10, 500
FEWEST_RANDOM_LABELS = 20


class Labeled(NamedTuple):
    """Rows of a data set. Tasks and folds have one entry for each."""

    rows: np.ndarray
    tasks: list[Task]
    folds: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset, splits: tuple[str, ...], metric: Metric | None = None, seed: int = 0) -> Self:
        """The folds are stratified by the target with the fewest labels."""
        scales, rows = training_scales(dataset, splits), dataset.rows(*splits, labeled=True)
        groups = dataset.groups[rows]
        tasks = [
            Task.of(target, _counted_on(scale, labels[~dataset.suggested[rows]]), metric, labels, groups)
            for target, scale, labels in zip(dataset.targets, scales, dataset.labels[rows].T, strict=True)
        ]
        count = int(np.clip(len(rows) // LABELS_IN_A_FOLD, FEWEST_FOLDS, MOST_FOLDS))
        sparsest = min(tasks, key=lambda task: task.known.sum())
        return cls(rows, tasks, deal_folds(sparsest.labels, groups, count, seed))


def by_need(tasks: Sequence[Task], places: np.ndarray) -> np.ndarray:
    """These places among the labeled rows, shuffled such that any first few hold every target, each in two groups."""
    order = np.random.default_rng(0).permutation(places)
    turns = np.full(len(order), np.inf)
    for task in tasks:
        if len(own := np.flatnonzero(task.known[order])):
            turns[own] = np.minimum(turns[own], np.arange(len(own)))
            turns[own[np.argmax(task.groups[order[own]] != task.groups[order[own[0]]])]] = 0
    return order[np.argsort(turns, kind="stable")]


def _counted_on(scale: ordinal.Scale, labels: np.ndarray) -> ordinal.Scale:
    """What is rare is judged by the `labels` drawn at random, if there are enough: `suggest` seeks rare values out."""
    labels = labels[~np.isnan(labels)]
    if not FEWEST_RANDOM_LABELS <= len(labels) < scale.counts.sum() or len(np.unique(labels)) < 2:
        return scale
    return replace(scale, counts=np.bincount(scale.index(labels), minlength=len(scale)))
