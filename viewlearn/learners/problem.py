"""What every learner is given, and what it promises."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

import numpy as np

import ordinal
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.learners.budget import Budget
from viewlearn.models.initialization import Initialization
from viewlearn.models.scales import training_scales
from viewlearn.models.towers import require_known
from viewlearn.selection.candidate import Candidate
from viewlearn.selection.folds import deal_folds
from viewlearn.selection.task import Task
from viewlearn.settings import FitSettings

LEARNED_FROM = ("train", "val")
FEWEST_LABELS, FEWEST_RANDOM_LABELS = 5, 20
FEWEST_SCORABLE = 20
FEWEST_FOLDS, MOST_FOLDS, LABELS_IN_A_FOLD = 5, 10, 500


@dataclass(frozen=True)
class Problem:
    """The data, and a task for each target. Test rows are in none of its lists.

    Attributes:
        rows: the data set's labeled rows. Tasks, folds and out-of-fold predictions have one entry for each.
        backbones: the weights to use frozen.
        init: the weights to tune.
    """

    settings: FitSettings
    dataset: Dataset
    rows: np.ndarray
    tasks: list[Task]
    folds: np.ndarray
    backbones: list[Initialization]
    init: Initialization | None

    @classmethod
    def of(cls, settings: FitSettings, dataset: Dataset) -> Self:
        scales, rows = training_scales(dataset, LEARNED_FROM), dataset.rows(*LEARNED_FROM, labeled=True)
        groups = dataset.groups[rows]
        tasks = [
            Task.of(target, _counted_on(scale, labels[~dataset.suggested[rows]]), settings.metric, labels, groups)
            for target, scale, labels in zip(dataset.targets, scales, dataset.labels[rows].T, strict=True)
        ]
        for task in tasks:
            if task.known.sum() < FEWEST_LABELS or len(np.unique(groups[task.known])) < 2:
                raise InputError(
                    f"`fit` cross-validates, so it needs {FEWEST_LABELS} or more labels of {task.target.name!r} in two "
                    f"or more groups: there are {task.known.sum()}, in {len(np.unique(groups[task.known]))}"
                )
        count = int(np.clip(len(rows) // LABELS_IN_A_FOLD, FEWEST_FOLDS, MOST_FOLDS))
        sparsest = min(tasks, key=lambda task: task.known.sum())
        folds = deal_folds(sparsest.labels, groups, count, settings.seed)
        backbones = [_start(name, settings) for name in settings.frozen_backbones]
        init = None if settings.init.lower() == "none" else _start(settings.init, settings)
        require_known(settings.encoder)  # A misspelled name is refused now, and not minutes into the run.
        return cls(settings, dataset, rows, tasks, folds, backbones, init)

    @cached_property
    def pool(self) -> np.ndarray:
        """The rows to learn from without labels, in an order that looks random and that new labels leave alone."""
        rows = self.dataset.rows(*LEARNED_FROM)
        return rows[np.argsort(self.dataset.hashes[rows], kind="stable")]

    @property
    def never_labeled(self) -> np.ndarray:
        """Hashes of the images whose labels neither this run nor the weights that it starts from can have seen."""
        earlier = [start.seen for start in (*self.backbones, self.init) if start]
        return np.setdiff1d(self.dataset.hashes, np.concatenate([self.dataset.hashes[self.rows], *earlier]))

    @property
    def test_images(self) -> int:
        return len(self.dataset.rows("test", labeled=True))

    def unknown_to(self, start: Initialization) -> np.ndarray:
        """Which labeled rows can be scored from these weights: those whose group's labels they cannot have seen."""
        groups = self.dataset.groups
        return ~np.isin(groups[self.rows], groups[np.isin(self.dataset.hashes, start.labels_seen)])


def enough_to_score(scorable: np.ndarray) -> bool:
    """Whether a network is worth training that can be scored on only these of the labeled rows."""
    return bool(scorable.sum() >= min(FEWEST_SCORABLE, len(scorable) // 2))


def _counted_on(scale: ordinal.Scale, labels: np.ndarray) -> ordinal.Scale:
    """What is rare is judged by the `labels` drawn at random, if there are enough: `suggest` seeks rare values out."""
    labels = labels[~np.isnan(labels)]
    if not FEWEST_RANDOM_LABELS <= len(labels) < scale.counts.sum() or len(np.unique(labels)) < 2:
        return scale
    return replace(scale, counts=np.bincount(scale.index(labels), minlength=len(scale)))


def _start(name: str, settings: FitSettings) -> Initialization:
    """A file of weights is of the architecture `--encoder`."""
    architecture = settings.encoder if Path(name).is_file() and settings.encoder != "small" else None
    start = Initialization.of(name, architecture, image_size=settings.image_size)
    require_known(start.architecture)
    return start


class Learner(Protocol):
    """It takes at most about its own share of the time left, and offers nothing if that is too little to matter."""

    @property
    def name(self) -> str: ...

    def fit(self, problem: Problem, budget: Budget) -> list[Candidate]: ...
