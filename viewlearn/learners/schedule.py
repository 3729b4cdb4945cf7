"""How a tuned network spends its time: on folds, on image size and on steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from viewlearn.learners.budget import Budget
from viewlearn.learners.problem import Problem

BATCH_SIZE = 32
PREDICTIONS_IN_A_STEP = 3  # Training on a batch takes as long as predicting so many.
# A run's length in steps and in epochs, whichever is more: the least that means anything, what is worth more than a
# larger image or another fold, and the most that does not overfit.
FEWEST, ENOUGH, MOST = (80, 3), (200, 12), (300, 30)
FROM_SCRATCH = 3  # Times as long
# Held-out labels to weigh and calibrate on: the least that will do, and enough to spend on detail and length instead.
FEWEST_SCORED, ENOUGH_SCORED = 130, 400
LAST_SHARE = 0.12  # A lone fold's network goes on for this share of its steps, with the fold's labels too.
SPARE = 1.3  # The few steps that are timed tend to be slow ones. So more are planned, and a run cuts what does not fit.
SECONDS_PER_FOLD = 1.0  # To start the trainer and write checkpoints


@dataclass(frozen=True)
class Schedule:
    """`folds` are masks over the labeled rows, in the order in which they are held out."""

    problem: Problem
    folds: Sequence[np.ndarray]
    pretrained: bool

    def length(self, steps_and_epochs: tuple[int, int]) -> float:
        steps, epochs = steps_and_epochs
        epoch = (len(self.problem.rows) - self.folds[0].sum()) / BATCH_SIZE
        return max(steps * (1 if self.pretrained else FROM_SCRATCH), epochs * epoch)

    def scores_enough(self, count: int) -> bool:
        """Whether so many folds will do. With fewer, chance would decide the whole ensemble's weights."""
        return count >= self._needed or (count > 0 and self._scored[count - 1] >= FEWEST_SCORED)

    def decide(self, name: str, budget: Budget, share: float, paces: Callable[[], list[float]]) -> tuple[int, int, int]:
        """How many folds, which size, and the steps of each. `paces` times a step at each size, from the least."""
        planned: list[float] = []

        def plan() -> list[float]:
            if not planned:
                worth_timing = share * budget.left > SECONDS_PER_FOLD * self._needed
                planned.extend(self._fitting(paces(), share * budget.left) if worth_timing else (0, 0, 0))
            return planned

        if not (count := budget.decide(f"{name}: folds", lambda: plan()[0])):
            return 0, 0, 0
        size, steps = (
            budget.decide(f"{name}: size", lambda: plan()[1]),
            budget.decide(f"{name}: steps", lambda: plan()[2]),
        )
        return min(count, len(self.folds)), size, max(steps, 1)

    def training_share(self, count: int, steps: int) -> float:
        """Of a fold's time. The rest predicts its held-out labels and the test images, and trains a lone fold on."""
        return steps / (steps * self._longer(count) + self._steps_predicting)

    def _fitting(self, paces: list[float], seconds: float) -> tuple[int, int, float]:
        def steps(size: int, count: int) -> float:
            return ((seconds / count - SECONDS_PER_FOLD) / paces[size] - self._steps_predicting) / self._longer(count)

        fewest, enough, most = map(self.length, (FEWEST, ENOUGH, MOST))
        size = max((size for size in range(len(paces)) if steps(size, self._needed) >= enough), default=0)
        full = [count for count in range(self._needed, len(self.folds) + 1) if steps(size, count) >= enough]
        brief = [count for count in range(1, self._needed + 1) if steps(size, count) >= fewest]
        count = max(full or filter(self.scores_enough, brief), default=0)
        return count, size, min(SPARE * steps(size, count or 1), most)

    @cached_property
    def _scored(self) -> np.ndarray:
        tasks = self.problem.tasks
        return np.cumsum([min(task.effective_count(np.flatnonzero(fold)) for task in tasks) for fold in self.folds])

    @cached_property
    def _needed(self) -> int:
        needed = int(np.searchsorted(self._scored, ENOUGH_SCORED)) + 1
        return needed if needed < len(self.folds) - 1 else len(self.folds)  # For one more, no label goes unscored.

    @property
    def _steps_predicting(self) -> float:
        return (self.folds[0].sum() + self.problem.test_images) / (PREDICTIONS_IN_A_STEP * BATCH_SIZE)

    @staticmethod
    def _longer(count: int) -> float:
        return 1 + LAST_SHARE * (count == 1)
