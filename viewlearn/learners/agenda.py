"""The order of `fit`'s learners, and their shares of the time: cheapest first, and then as the evidence favors them."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from viewlearn.learners.backbone import Backbone, title_of
from viewlearn.learners.budget import Budget
from viewlearn.learners.chain import Chain, own_start
from viewlearn.learners.distilled import Distilled
from viewlearn.learners.findings import Findings
from viewlearn.learners.frozen import Frozen
from viewlearn.learners.problem import Learner, Problem
from viewlearn.learners.shared import Shared
from viewlearn.learners.trainable import Trainable
from viewlearn.learners.tuned import Tuned
from viewlearn.learners.view_choice import choose_views
from viewlearn.models.initialization import Initialization
from viewlearn.sizes import side_of
from viewlearn.views.choice import ViewChoice

FEW_LABELS = 500
FEWEST_LABELS_TO_TUNE = 80  # With fewer, a trained network falls far behind frozen pretrained ones.
ZOOM = 1.5  # From one image size to the next
MOST_ENLARGED = 1.2  # Beyond the images' own size
LEAST_GAIN_FROM_ZOOM = 0.05  # Of the variance left unexplained. Every later learner pays for the larger size.


@dataclass
class Agenda:
    """Each learner that it yields must have run, and its candidates be among those `found`, before it goes on.

    Attributes:
        views: the changes that keep the label, once the first model has judged them.
        small: the names of the learners whose one network `--small` may deliver.
    """

    problem: Problem
    budget: Budget
    found: Findings
    views: ViewChoice = field(default_factory=ViewChoice)
    small: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Learner]:
        others = list(self.problem.backbones)
        first = yield from self._first_model(others)
        self.views = choose_views(self.problem, first, self.budget)
        yield (shared := Shared(first, self.views.second_view, self._share(0.2 * self._scarcity, least_seconds=12)))
        if not self.problem.settings.small:
            yield from self._for_an_ensemble(shared, others)
            return
        for learner in self._for_a_small_network(shared):
            self.small.append(learner.name)
            yield learner

    def _first_model(self, starts: list[Initialization]) -> Generator[Learner, None, Frozen]:
        """The first of `starts` that can be had, at the size that pays. Those that it tries leave the list."""
        settings, dataset = self.problem.settings, self.problem.dataset
        untrained = Initialization("small", 32, settings.image_size)  # It needs no download, so it always works.
        while not self.found.candidates:
            yield (best := Frozen(Backbone(starts.pop(0) if starts else untrained, dataset), share=0.6))
        if len(best.places) < (labels := len(self.problem.rows)):
            self.found.warnings.append(
                f"The time let the first model learn from only {len(best.places):,} of the {labels:,} labels: "
                "give more --minutes."
            )
        largest = 0 if settings.image_size else MOST_ENLARGED * side_of(dataset.preprocessing.size)
        while ZOOM * side_of(best.backbone.size) < largest:
            yield (larger := self._like(best, best.backbone.start, ZOOM * best.backbone.zoom, share=0.35))
            if self.found.unexplained(larger.name) > (1 - LEAST_GAIN_FROM_ZOOM) * self.found.unexplained(best.name):
                break
            best = larger
        return best

    def _for_an_ensemble(self, shared: Shared, others: list[Initialization]) -> Iterator[Learner]:
        first, init, few = shared.frozen, self.problem.init, self._scarcity >= 1
        sharing_pays = few or self.found.unexplained(shared.name) < self.found.unexplained(first.name)
        pretrained = first.backbone.start.pretrained
        trains = not pretrained or len(self.problem.rows) >= FEWEST_LABELS_TO_TUNE
        tuned = self._tuned(first) if trains else []
        if first.in_details:
            yield from tuned[:1]
        elif few and pretrained and init:
            yield self._distilled(shared, init, share=0.6)
        for start in others:
            yield (frozen := self._like(first, start, first.backbone.zoom, share=0.3))
            if sharing_pays:
                yield Shared(frozen, self.views.second_view, share=0.12 * max(self._scarcity, 1))
        yield from tuned[int(first.in_details) :]
        if not pretrained:
            yield from self._our_encoder()
        elif trains:
            yield Chain(self.views, share=1.0, fewest_seconds=180)

    def _for_a_small_network(self, shared: Shared) -> Iterator[Learner]:
        """With few labels and a target that the last layer knows, the student's closed-form heads need no tuning."""
        first, init = shared.frozen, self.problem.init
        tunes = first.in_details or self._scarcity < 1
        if init:
            student = self._distilled(shared, init, share=0.4 if tunes else 1.0)
            if first.backbone.start.trained:
                yield student
            if not student.trained:
                yield replace(self._tuned_init(first, init, whole=False), single=True)
            elif tunes:
                network = replace(self._tuned_init(first, init, whole=False).network, start=student.trained.start)
                name, scorable = f"{student.name}, then tuned", student.scorable(self.problem)
                yield Tuned(name, network, (0,), self.views.for_tuning, 0.92, scorable, single=True, from_views=True)
        if not first.backbone.start.pretrained:
            yield from self._our_encoder()

    def _our_encoder(self) -> Iterator[Learner]:
        network, small = Trainable(own_start(self.problem)), self.problem.settings.small
        yield Tuned("Our encoder, from scratch", network, (0,), self.views.for_tuning, share=0.3, single=small)
        yield Chain(self.views, share=1.0, fewest_seconds=15)

    def _like(self, measured: Frozen, start: Initialization, zoom: float, share: float) -> Frozen:
        """Another frozen backbone, whose time is foreseen from a `measured` one."""
        old = measured.backbone
        new = Backbone(replace(start, image_size=self.problem.settings.image_size), old.dataset, zoom)
        return Frozen(new, share, old.seconds * new.cost / old.cost)

    def _distilled(self, shared: Shared, init: Initialization, share: float) -> Distilled:
        student = Trainable(init, rate=2e-3, stages=3) if _is_resnet18(init) else Trainable(init)
        lessons = [candidate.parts[0][1] for candidate in self.found.best_of(shared.name)]
        return Distilled(student, shared.frozen.backbone, lessons, self.views.for_tuning, share)

    def _tuned(self, first: Frozen) -> list[Tuned]:
        """The networks to tune, the most promising first."""
        if (init := self.problem.init) is None:
            return []
        given, start = self._tuned_init(first, init, whole=not first.in_details), first.backbone.start
        if not (start.pretrained and start.architecture.startswith("convnext_tiny")):
            return [given]
        network = Trainable(replace(start, image_size=self.problem.settings.image_size), 2e-4, "stages.2.blocks.6")
        sides = (0.75 * side_of(first.backbone.size), side_of(first.backbone.size))
        late = Tuned("ConvNeXt-tiny, last layers tuned", network, sides, self.views.for_tuning, share=0.92)
        return [given, late] if first.in_details or not _is_resnet18(init) else [late, given]

    def _tuned_init(self, first: Frozen, init: Initialization, whole: bool) -> Tuned:
        # Small images gain from being enlarged, since a network shrinks them fourfold at once.
        frozen_side = side_of(first.backbone.size)
        largest = max(
            min(2 * side_of(self.problem.dataset.preprocessing.size), 192),
            frozen_side if first.backbone.zoom > 1 else 96,
        )
        sides = tuple(np.arange(min(largest, 0.75 * frozen_side), largest + 1, 16))
        # Without its last stage and with its first one frozen, a ResNet trains twice as fast and overfits less.
        network = Trainable(init, 1.5e-3, "layer2", None if whole else 3) if _is_resnet18(init) else Trainable(init)
        return Tuned(f"{title_of(init)}, tuned", network, sides, self.views.for_tuning, share=0.92)

    @property
    def _scarcity(self) -> float:
        """What unlabeled images add falls as the labels grow in number, and so does their share of the time."""
        return min((FEW_LABELS / len(self.problem.rows)) ** 0.5, 2)

    def _share(self, share: float, least_seconds: float) -> float:
        """When time is short nothing dearer will run, so a cheap learner may have most of it."""
        return min(max(share, least_seconds / max(self.budget.left, 1e-9)), 0.9)


def _is_resnet18(start: Initialization) -> bool:
    return start.pretrained and start.architecture.startswith("resnet18")
