"""What every learner is given, and what it promises."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.learners.budget import Budget
from viewlearn.models.initialization import Initialization
from viewlearn.models.towers import require_known
from viewlearn.selection.candidate import Candidate
from viewlearn.selection.labeled import Labeled
from viewlearn.selection.task import Task
from viewlearn.settings import FitSettings

LEARNED_FROM = ("train", "val")
FEWEST_LABELS, FEW_LABELS = 5, 500
FEWEST_SCORABLE = 20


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
        rows, tasks, folds = Labeled.of(dataset, LEARNED_FROM, settings.metric, settings.seed)
        groups = dataset.groups[rows]
        for task in tasks:
            if task.known.sum() < FEWEST_LABELS or len(np.unique(groups[task.known])) < 2:
                raise InputError(
                    f"`fit` cross-validates, so it needs {FEWEST_LABELS} or more labels of {task.target.name!r} in two "
                    f"or more groups: there are {task.known.sum()}, in {len(np.unique(groups[task.known]))}"
                )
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

    @property
    def scarcity(self) -> float:
        """1 or more where labels are few. What unlabeled images add falls with it, and so does their share of time."""
        return min((FEW_LABELS / len(self.rows)) ** 0.5, 2)

    def unknown_to(self, start: Initialization) -> np.ndarray:
        """Which labeled rows can be scored from these weights: those whose group's labels they cannot have seen."""
        groups = self.dataset.groups
        return ~np.isin(groups[self.rows], groups[np.isin(self.dataset.hashes, start.labels_seen)])


def enough_to_score(scorable: np.ndarray) -> bool:
    """Whether a network is worth training that can be scored on only these of the labeled rows."""
    return bool(scorable.sum() >= min(FEWEST_SCORABLE, len(scorable) // 2))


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
