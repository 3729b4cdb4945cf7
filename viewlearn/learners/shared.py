"""InfoMin in closed form: of a frozen backbone's features, keep what two views of the unlabeled images share."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from viewlearn.learners.budget import Budget
from viewlearn.learners.encoding import encode_within
from viewlearn.learners.frozen import BEST_KINDS, Frozen, heads_seconds
from viewlearn.learners.problem import Problem
from viewlearn.learners.ridge import ridge_candidate
from viewlearn.selection.candidate import Candidate
from viewlearn.views.augment import Augment
from viewlearn.views.shared_directions import shared_directions

FEWEST_IMAGES, MOST_IMAGES = 400, 4000


@dataclass(frozen=True)
class Shared:
    """The first view is the image itself, and the second is `view` of it. No label shapes the projection."""

    frozen: Frozen
    view: Augment
    share: float

    @property
    def name(self) -> str:
        return f"{self.frozen.backbone.name}, shared views"

    def fit(self, problem: Problem, budget: Budget) -> list[Candidate]:
        backbone, pool = self.frozen.backbone, problem.pool[:MOST_IMAGES]
        view = replace(self.view, size=backbone.size, bicubic=True)
        seconds = self.share * budget.left - heads_seconds(problem)

        def affordable() -> int:
            passes = (backbone.missing(pool).astype(int) + backbone.missing(pool, view)).cumsum()
            return int(np.sum(passes * backbone.seconds < seconds))

        if not self.frozen.kinds or (count := budget.decide(f"{self.name}: images", affordable)) < FEWEST_IMAGES:
            return []
        pool = pool[: encode_within(backbone, pool[:count], [None, view], self.name, seconds, budget)]
        first, second = backbone.features(pool), backbone.features(pool, view)
        wanted = [ranked[:BEST_KINDS] for ranked in self.frozen.kinds]
        torch.default_generator.manual_seed(problem.settings.seed)
        projected = {
            columns: replace(kind, projection=shared_directions(kind(first), kind(second))[0])
            for columns, kind in {kind.columns: kind for kinds in wanted for kind in kinds}.items()
        }
        found = [
            ridge_candidate(self.name, problem, target, backbone, projected[kind.columns], self.frozen.places, pool)
            for target, kinds in enumerate(wanted)
            for kind in kinds
        ]
        return [replace(candidate, from_views=True) for candidate in found]
