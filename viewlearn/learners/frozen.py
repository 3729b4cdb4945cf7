"""The cheapest learner: closed-form heads on a frozen backbone."""

from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from viewlearn.learners.backbone import Backbone
from viewlearn.learners.budget import Budget
from viewlearn.learners.problem import Problem
from viewlearn.learners.ridge import SCREENED_LABELS, Kind, best_kinds, ridge_candidate
from viewlearn.selection.candidate import Candidate

FEWEST_IMAGES = 500  # However short the time, a first model gets so many of the labels.
BEST_KINDS = 3  # With many labels a head takes seconds, and only so many kinds get one.


@dataclass
class Frozen:
    """`expected` is the time for one image, as foreseen from another backbone. The first one has none, and always runs.

    Attributes:
        places: the labeled rows that it has used: all, unless the first backbone could not get through them.
        kinds: for each target, the kinds of features from best to worst.
    """

    backbone: Backbone
    share: float
    expected: float | None = None
    places: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    kinds: list[list[Kind]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.backbone.name}, frozen"

    @property
    def in_details(self) -> bool:
        """Whether, for half of the targets or more, some grid over a middle layer beats the last layer.

        The target then lies in details that the backbones were not trained to tell, and tuning gains most.
        """
        ahead = [takewhile(lambda kind: kind.cells > 0, kinds) for kinds in self.kinds]
        return 2 * sum(any(kind.cells > 1 for kind in kinds) for kinds in ahead) >= len(ahead)

    def fit(self, problem: Problem, budget: Budget) -> list[Candidate]:
        order = _by_need(problem)
        count = budget.decide(f"{self.name}: images", lambda: self._affordable(problem, budget, order))
        if not count:
            return []
        self.places = np.sort(order[:count])
        features = self.backbone.features(rows := problem.rows[self.places])
        kinds = Kind.all_of(self.backbone.member.encoder, features)
        self.kinds = [best_kinds(task, kinds, features, self.places) for task in problem.tasks]
        return [
            ridge_candidate(self.name, problem, target, self.backbone, kind, self.places, rows)
            for target, ranked in enumerate(self.kinds)
            for kind in (ranked if count <= SCREENED_LABELS else ranked[:BEST_KINDS])
        ]

    def _affordable(self, problem: Problem, budget: Budget, order: np.ndarray) -> int:
        images = self.backbone.missing(problem.rows[order]).cumsum() + problem.test_images
        heads = heads_seconds(problem) * np.arange(1, len(order) + 1) / len(order)
        fits = images * (self.expected or self.backbone.seconds) + heads < self.share * budget.left
        if self.expected is not None:
            return len(order) * bool(fits[-1])
        # The test images are encoded whatever the time, and deserve a model of as many labels.
        return min(max(int(fits.sum()), FEWEST_IMAGES, problem.test_images), len(order))


def _by_need(problem: Problem) -> np.ndarray:
    """The labeled rows in random order, but such that any first few hold every target, each in two groups."""
    order = np.random.default_rng(0).permutation(len(problem.rows))
    turns = np.full(len(order), np.inf)
    for task in problem.tasks:
        own = np.flatnonzero(task.known[order])
        turns[own] = np.minimum(turns[own], np.arange(len(own)))
        turns[own[np.argmax(task.groups[order[own]] != task.groups[order[own[0]]])]] = 0
    return order[np.argsort(turns, kind="stable")]


def heads_seconds(problem: Problem) -> float:
    """Loading a network and solving its heads, roughly."""
    return 2 + len(problem.tasks) * len(problem.rows) / 500
