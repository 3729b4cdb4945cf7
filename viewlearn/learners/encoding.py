"""A frozen network's features, against the clock."""

from collections.abc import Sequence

import numpy as np

from viewlearn.learners.backbone import Backbone
from viewlearn.learners.budget import Budget
from viewlearn.views.augment import Augment

IMAGES_BETWEEN_LOOKS = 512
OVERTIME = 1.15  # A plan that is late by less than this factor is kept.


def encode_within(
    backbone: Backbone,
    rows: np.ndarray,
    views: Sequence[Augment | None],
    name: str,
    seconds: float,
    budget: Budget,
    fewest: int = 0,
) -> int:
    """Computes these views of the rows in turn, and returns how many it got through: all, unless the machine slows."""
    if (count := f"{name}: images encoded") not in budget.plan:
        deadline, done = budget.spent + min(OVERTIME * seconds, budget.left), 0
        while done < len(rows):
            if done and done >= fewest and not budget.is_before(f"{name}: more than {done} images", deadline):
                break
            for view in views:
                backbone.complete(rows[done : done + IMAGES_BETWEEN_LOOKS], view)
            done += IMAGES_BETWEEN_LOOKS
        budget.record({count: min(done, len(rows))})  # After a stop, the clock has no say on finished work.
    return min(budget.plan[count], len(rows))
