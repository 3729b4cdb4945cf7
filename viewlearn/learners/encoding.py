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
    deadline = budget.spent + min(OVERTIME * seconds, budget.left)
    for done in range(0, len(rows), IMAGES_BETWEEN_LOOKS):
        if done and done >= fewest and not budget.is_before(f"{name}: more than {done} images", deadline):
            return done
        for view in views:
            backbone.complete(rows[done : done + IMAGES_BETWEEN_LOOKS], view)
    return len(rows)
