"""The cheapest learner: closed-form heads on a frozen backbone."""

from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np

from viewlearn.learners.backbone import Backbone
from viewlearn.learners.budget import Budget
from viewlearn.learners.encoding import encode_within
from viewlearn.learners.problem import Problem
from viewlearn.learners.ridge import SCREENED_LABELS, Kind, best_kinds, ridge_candidate
from viewlearn.models.initialization import Initialization
from viewlearn.selection.candidate import Candidate
from viewlearn.selection.labeled import by_need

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

    def followed_by(self, problem: Problem, start: Initialization, share: float, zoom: float = 1.0) -> "Frozen":
        """On other weights or at `zoom` times the size, with its time foreseen from this one's."""
        old = self.backbone
        new = Backbone(replace(start, image_size=problem.settings.image_size), old.dataset, zoom * old.zoom)
        return Frozen(new, share, old.seconds * new.cost / old.cost)

    def fit(self, problem: Problem, budget: Budget) -> list[Candidate]:
        order, seconds = by_need(problem.tasks, np.arange(len(problem.rows))), self.share * budget.left
        count = budget.decide(f"{self.name}: images", lambda: self._affordable(problem, budget, order))
        if not count:
            return []
        encoder, fewest = self.backbone.member.encoder, 0 if self.expected else _fewest(problem)
        count = encode_within(self.backbone, problem.rows[order[:count]], [None], self.name, seconds, budget, fewest)
        if self.expected and count < len(order):
            return []
        self.places = np.sort(order[:count])
        features = self.backbone.features(rows := problem.rows[self.places])
        kinds = Kind.all_of(encoder, features)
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
        return min(max(int(fits.sum()), _fewest(problem)), len(order))


def _fewest(problem: Problem) -> int:
    """The test images are encoded whatever the time, and deserve a model of as many labels."""
    return max(FEWEST_IMAGES, problem.test_images)


def heads_seconds(problem: Problem) -> float:
    """Loading a network and solving its heads, roughly."""
    return 2 + len(problem.tasks) * len(problem.rows) / 800
