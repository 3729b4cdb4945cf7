"""`fit`'s algorithm: run one learner after another while time remains, and keep what they offer."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from viewlearn.console import say
from viewlearn.errors import Diverged, NoWeights
from viewlearn.learners.budget import Budget
from viewlearn.learners.findings import Findings
from viewlearn.learners.opening import Opening
from viewlearn.learners.problem import Learner, Problem
from viewlearn.selection.candidate import Candidate
from viewlearn.selection.weighing import choose, scored_rows

NO_SMALL_NETWORK = (
    "No small network could be trained, so this model holds a large frozen one. "
    "Give more --minutes, or `--init none` if the weights of --init cannot be had."
)


@dataclass
class Search:
    """Iterating runs the learners, and yields each that offered candidates.

    Attributes:
        seconds: what each of those learners took.
    """

    problem: Problem
    budget: Budget
    seconds: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.found = Findings(self.problem.tasks)
        self.opening = Opening(self.problem, self.budget, self.found)
        self._small: list[str] = []  # The learners whose one network `--small` may deliver

    def __iter__(self) -> Iterator[str]:
        self._reserve()
        for learner in self._learners():
            began = self.budget.spent
            try:
                offered = list(filter(self._can_be_judged, learner.fit(self.problem, self.budget)))
            except NoWeights as error:
                say(f"Going on without them: {error}")
                continue
            except Diverged:
                self.found.warnings.append(f"{learner.name}: its training diverged, so it was left out.")
                continue
            if offered:
                self.found.candidates += offered
                self.seconds[learner.name] = self.budget.seconds_of(learner.name, began)
                self._reserve()
                yield learner.name
        if self.problem.settings.small and not self._best_small():
            self.found.warnings.append(NO_SMALL_NETWORK)
        self.budget.complete()

    def deliverable(self, target: int) -> list[Candidate]:
        """The candidates that the model may be made of: all, or with `--small` those of the best small network."""
        return self.found.of_target(target, self._best_small())

    def _learners(self) -> Iterator[Learner]:
        yield from self.opening
        from viewlearn.learners.agenda import Agenda  # Lightning is slow to import, and the opening does without.

        for learner in Agenda(self.opening):
            if self.problem.settings.small:
                self._small.append(learner.name)
            yield learner

    def _best_small(self) -> str | None:
        targets = range(len(self.problem.tasks))
        whole = [name for name in self._small if all(self.found.of_target(target, name) for target in targets)]
        return min(whole, key=self.found.unexplained, default=None)

    def _can_be_judged(self, candidate: Candidate) -> bool:
        """The ensemble is cross-validated on the rows that all have scored, which takes two groups."""
        task, others = self.problem.tasks[candidate.target], self.found.of_target(candidate.target)
        return len(np.unique(task.groups[scored_rows(task, [candidate, *others])])) > 1

    def _reserve(self) -> None:
        """Keep back the time to cross-validate the ensemble, predict the test images, save and report."""
        tasks = self.problem.tasks
        kept = [choose(task, own) for target, task in enumerate(tasks) if (own := self.deliverable(target))]
        per_image = sum({candidate.network: candidate.seconds for weights in kept for candidate in weights}.values())
        scoring = len(tasks) * (1.5 + min(len(self.problem.rows), 3000) / 400)
        self.budget.reserved = 2 + scoring + per_image * self.problem.test_images
