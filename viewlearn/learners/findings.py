"""What the learners have offered so far, and how good it is."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from viewlearn.selection.candidate import Candidate
from viewlearn.selection.task import Task
from viewlearn.selection.weighing import scored_rows


@dataclass
class Findings:
    tasks: Sequence[Task]
    candidates: list[Candidate] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def of_target(self, target: int, learner: str | None = None) -> list[Candidate]:
        return [c for c in self.candidates if c.target == target and learner in (None, c.learner)]

    def best_of(self, learner: str) -> list[Candidate]:
        """Its best candidate for each target that it has one for."""
        offered = (self.of_target(target, learner) for target in range(len(self.tasks)))
        return [max(own, key=self._agreement) for own in offered if own]

    def unexplained(self, learner: str) -> float:
        """The share of the labels' variance that its best candidates leave, averaged over the targets."""
        return 1 - float(np.sum([max(self._agreement(c), 0) ** 2 for c in self.best_of(learner)])) / len(self.tasks)

    def _agreement(self, candidate: Candidate) -> float:
        rows = scored_rows(task := self.tasks[candidate.target], [candidate])
        return task.agreement(candidate.out_of_fold[rows], rows)
