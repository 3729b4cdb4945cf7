"""`fit`'s algorithm: run learners, cheapest first and then as the evidence favors them, while time remains."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from viewlearn.console import say
from viewlearn.errors import Diverged, NoWeights
from viewlearn.learners.backbone import Backbone, title_of
from viewlearn.learners.budget import Budget
from viewlearn.learners.chain import Chain, own_start
from viewlearn.learners.frozen import Frozen
from viewlearn.learners.problem import Learner, Problem
from viewlearn.learners.shared import Shared
from viewlearn.learners.tuned import Tuned
from viewlearn.learners.view_choice import choose_views
from viewlearn.models.initialization import Initialization
from viewlearn.selection.candidate import Candidate
from viewlearn.selection.weighing import choose, scored_rows
from viewlearn.sizes import side_of
from viewlearn.views.choice import ViewChoice

FEW_LABELS = 500
FEWEST_LABELS_TO_TUNE = 80  # With fewer, a trained network falls far behind frozen pretrained ones.
ZOOM = 1.5  # From one image size to the next
MOST_ENLARGED = 1.2  # Beyond the images' own size
LEAST_GAIN_FROM_ZOOM = 0.05  # Of the variance left unexplained. Every later learner pays for the larger size.


@dataclass
class Search:
    """Iterating runs one learner after another, and yields each that offered candidates.

    Attributes:
        seconds: what each of those learners took.
        views: the changes that keep the label, once the first model has judged them.
    """

    problem: Problem
    budget: Budget
    candidates: list[Candidate] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    views: ViewChoice = field(default_factory=ViewChoice)
    warnings: list[str] = field(default_factory=list)
    _unavailable: set[str] = field(default_factory=set)

    def __iter__(self) -> Iterator[str]:
        self._reserve()
        for learner in self._learners():
            began = self.budget.spent
            try:
                offered = list(filter(self._can_be_judged, learner.fit(self.problem, self.budget)))
            except NoWeights as error:
                say(f"Going on without them: {error}")
                self._unavailable.add(error.architecture)
                continue
            except Diverged:
                self.warnings.append(f"{learner.name}: its training diverged, so it was left out.")
                continue
            if offered:
                self.candidates += offered
                self.seconds[learner.name] = self.budget.spent - began
                self._reserve()
                yield learner.name
        self.budget.complete()

    def of_target(self, target: int) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.target == target]

    def _can_be_judged(self, candidate: Candidate) -> bool:
        """The ensemble is cross-validated on the rows that all have scored, which takes two groups."""
        task = self.problem.tasks[candidate.target]
        return len(np.unique(task.groups[scored_rows(task, [candidate, *self.of_target(candidate.target)])])) > 1

    def _learners(self) -> Iterator[Learner]:
        settings, dataset = self.problem.settings, self.problem.dataset
        untrained = Initialization("small", 32, settings.image_size)  # It needs no download, so it always works.
        others = [*self.problem.backbones, untrained]
        while not self.candidates:
            yield (best := Frozen(Backbone(others.pop(0), dataset), share=0.6))
        del others[-1:]
        if len(best.places) < (labels := len(self.problem.rows)):
            self.warnings.append(
                f"The time let the first model learn from only {len(best.places):,} of the {labels:,} labels: "
                "give more --minutes."
            )

        largest = 0 if settings.image_size else MOST_ENLARGED * side_of(dataset.preprocessing.size)
        while ZOOM * side_of(best.backbone.size) < largest:
            yield (larger := self._like(best, best.backbone.start, ZOOM * best.backbone.zoom, share=0.35))
            if self._unexplained(larger) > (1 - LEAST_GAIN_FROM_ZOOM) * self._unexplained(best):
                break
            best = larger
        self.views = choose_views(self.problem, best, self.budget)
        # What unlabeled images add falls as the labels grow in number, and so does their share of the time.
        scarcity = min((FEW_LABELS / len(self.problem.rows)) ** 0.5, 2)
        yield (shared := Shared(best, self.views.second_view, self._share_of_seconds(0.2 * scarcity, at_least=12)))
        sharing_pays = scarcity >= 1 or self._unexplained(shared) < self._unexplained(best)

        # Where grids of middle layers beat the last layer, the target is in details that the backbones were not
        # trained to tell, and tuning gains most. Otherwise more backbones do.
        in_details = 2 * sum(kinds[0].cells > 1 for kinds in best.kinds) >= len(best.kinds)
        pretrained = best.backbone.start.pretrained
        trains = not pretrained or len(self.problem.rows) >= FEWEST_LABELS_TO_TUNE
        tuned = self._tuned(best, in_details) if trains else []
        if in_details:
            yield from tuned[:1]
        for start in others:
            yield (frozen := self._like(best, start, best.backbone.zoom, share=0.3))
            if sharing_pays:
                yield Shared(frozen, self.views.second_view, share=0.12 * max(scarcity, 1))
        yield from tuned[int(in_details) :]
        if not pretrained:
            yield Tuned("Our encoder, from scratch", own_start(self.problem), (0,), self.views.for_tuning, share=0.3)
        if trains:
            yield Chain(self.views, share=1.0, fewest_seconds=180 if pretrained else 15)

    def _like(self, measured: Frozen, start: Initialization, zoom: float, share: float) -> Frozen:
        """Another frozen backbone, whose time is foreseen from a `measured` one."""
        old = measured.backbone
        new = Backbone(replace(start, image_size=self.problem.settings.image_size), old.dataset, zoom)
        return Frozen(new, share, old.seconds * new.cost / old.cost)

    def _tuned(self, best: Frozen, in_details: bool) -> list[Tuned]:
        """The networks to tune, the most promising first."""
        settings, augment, first = self.problem.settings, self.views.for_tuning, best.backbone.start
        if (start := self.problem.init) is None:
            return []
        # Small images gain from being enlarged, since a network shrinks them fourfold at once.
        frozen_side = side_of(best.backbone.size)
        largest = max(
            min(2 * side_of(self.problem.dataset.preprocessing.size), 192),
            frozen_side if best.backbone.zoom > 1 else 96,
        )
        sides = tuple(np.arange(min(largest, 0.75 * frozen_side), largest + 1, 16))
        given = Tuned(f"{title_of(start)}, tuned", start, sides, augment, share=0.92)
        if start.pretrained and start.architecture.startswith("resnet18"):
            # Without its last stage and with its first one frozen, it trains twice as fast and overfits less.
            given = replace(given, rate=1.5e-3, first_trained="layer2", stages=3 if in_details else None)
        if not first.architecture.startswith("convnext_tiny") or not first.pretrained:
            return [] if start.architecture in self._unavailable else [given]
        first = replace(first, image_size=settings.image_size)
        sides = (0.75 * frozen_side, frozen_side)
        late = Tuned(
            "ConvNeXt-tiny, last layers tuned",
            first,
            sides,
            augment,
            0.92,
            rate=2e-4,
            first_trained="stages.2.blocks.6",
        )
        return [given, late] if in_details or not given.rate else [late, given]

    def _unexplained(self, learner: Learner) -> float:
        """The share of the labels' variance that its best candidates leave, averaged over the targets."""
        shares = []
        for target, task in enumerate(self.problem.tasks):
            own = [(c, scored_rows(task, [c])) for c in self.of_target(target) if c.learner == learner.name]
            best = max([0, *(task.agreement(candidate.out_of_fold[rows], rows) for candidate, rows in own)])
            shares.append(1 - best**2)
        return float(np.mean(shares))

    def _share_of_seconds(self, share: float, at_least: float) -> float:
        """When time is short nothing dearer will run, so a cheap learner may have most of it."""
        return min(max(share, at_least / max(self.budget.left, 1e-9)), 0.9)

    def _reserve(self) -> None:
        """Keep back the time to cross-validate the ensemble, predict the test images, save and report."""
        tasks = self.problem.tasks
        kept = [choose(task, own) for target, task in enumerate(tasks) if (own := self.of_target(target))]
        per_image = sum({candidate.network: candidate.seconds for weights in kept for candidate in weights}.values())
        scoring = len(tasks) * (1.5 + min(len(self.problem.rows), 3000) / 400)
        self.budget.reserved = 2 + scoring + per_image * self.problem.test_images
