"""`fit`'s choice of views: its first model judges them, on as many images as the time allows."""

from viewlearn.learners.budget import Budget
from viewlearn.learners.frozen import Frozen
from viewlearn.learners.problem import Problem
from viewlearn.learners.view_judge import FEWEST_IMAGES, ViewJudge
from viewlearn.selection.labeled import Labeled
from viewlearn.views.choice import LADDERS, ViewChoice

SHARE = 0.12  # Of the time left
MOST_IMAGES = 224
USUAL_TRIALS = 7


def choose_views(problem: Problem, frozen: Frozen, budget: Budget) -> ViewChoice:
    def affordable() -> float:
        return min(SHARE * budget.left / frozen.backbone.seconds / USUAL_TRIALS, MOST_IMAGES, len(frozen.places))

    if (count := budget.decide("choosing views: images", affordable)) < FEWEST_IMAGES:
        return ViewChoice()
    labeled = Labeled(problem.rows, problem.tasks, problem.folds)
    return ViewJudge(frozen.backbone, labeled, frozen.places, count, frozen.kinds).choose(LADDERS.values())
