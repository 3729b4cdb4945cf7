"""The learners that every `fit` begins with: a first model, at the size that pays, and its shared views."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

from viewlearn.learners.backbone import Backbone
from viewlearn.learners.budget import Budget
from viewlearn.learners.findings import Findings
from viewlearn.learners.frozen import Frozen
from viewlearn.learners.problem import Learner, Problem
from viewlearn.learners.shared import Shared
from viewlearn.learners.view_choice import choose_views
from viewlearn.models.initialization import Initialization
from viewlearn.sizes import side_of
from viewlearn.views.choice import ViewChoice

ZOOM = 1.5  # From one image size to the next
MOST_ENLARGED = 1.2  # Beyond the images' own size
LEAST_GAIN_FROM_ZOOM = 0.05  # Of the variance left unexplained. Every later learner pays for the larger size.
LEAST_SHARING_SECONDS = 12  # When time is short nothing dearer will run, so shared views may have most of it.


@dataclass
class Opening:
    """Each learner that it yields must have run, and its candidates be among those `found`, before it goes on.

    Attributes:
        untried: the backbones that are left for later.
        views: the changes that keep the label, once the first model has judged them.
        shared: its last learner.
    """

    problem: Problem
    budget: Budget
    found: Findings
    untried: list[Initialization] = field(init=False)
    views: ViewChoice = field(init=False)
    shared: Shared = field(init=False)

    def __iter__(self) -> Iterator[Learner]:
        self.untried = list(self.problem.backbones)
        first = yield from self._first_model()
        self.views = choose_views(self.problem, first, self.budget)
        share = max(0.2 * self.problem.scarcity, LEAST_SHARING_SECONDS / max(self.budget.left, 1e-9))
        self.shared = Shared(first, self.views.second_view, min(share, 0.9))
        yield self.shared

    def _first_model(self) -> Generator[Learner, None, Frozen]:
        """On the first backbone that can be had."""
        settings, dataset = self.problem.settings, self.problem.dataset
        untrained = Initialization("small", 32, settings.image_size)  # It needs no download, so it always works.
        while not self.found.candidates:
            yield (best := Frozen(Backbone(self.untried.pop(0) if self.untried else untrained, dataset), share=0.6))
        if len(best.places) < (labels := len(self.problem.rows)):
            self.found.warnings.append(
                f"The time let the first model learn from only {len(best.places):,} of the {labels:,} labels: "
                "give more --minutes."
            )
        largest = 0 if settings.image_size else MOST_ENLARGED * side_of(dataset.preprocessing.size)
        while ZOOM * side_of(best.backbone.size) < largest:
            yield (larger := best.followed_by(self.problem, best.backbone.start, share=0.35, zoom=ZOOM))
            if self.found.unexplained(larger.name) > (1 - LEAST_GAIN_FROM_ZOOM) * self.found.unexplained(best.name):
                break
            best = larger
        return best
