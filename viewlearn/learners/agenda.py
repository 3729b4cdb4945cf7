"""The learners that follow `fit`'s opening, and their shares of the time, as the evidence favors them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from viewlearn.learners.backbone import title_of
from viewlearn.learners.chain import Chain, own_start
from viewlearn.learners.distilled import Distilled
from viewlearn.learners.frozen import Frozen
from viewlearn.learners.opening import Opening
from viewlearn.learners.problem import Learner
from viewlearn.learners.shared import Shared
from viewlearn.learners.trainable import Trainable
from viewlearn.learners.tuned import Tuned
from viewlearn.models.initialization import Initialization
from viewlearn.sizes import side_of

FEWEST_LABELS_TO_TUNE = 80  # With fewer, a trained network falls far behind frozen pretrained ones.


class Agenda:
    """As in the `opening`, which must be over, each learner that it yields must have run before it goes on."""

    def __init__(self, opening: Opening) -> None:
        self.opening, self.problem, self.found, self.views = opening, opening.problem, opening.found, opening.views

    def __iter__(self) -> Iterator[Learner]:
        if self.problem.settings.small:
            return self._for_a_small_network(self.opening.shared)
        return self._for_an_ensemble(self.opening.shared, self.opening.untried)

    def _for_an_ensemble(self, shared: Shared, others: list[Initialization]) -> Iterator[Learner]:
        first, init, few = shared.frozen, self.problem.init, self.problem.scarcity >= 1
        sharing_pays = few or self.found.unexplained(shared.name) < self.found.unexplained(first.name)
        pretrained = first.backbone.start.pretrained
        trains = not pretrained or len(self.problem.rows) >= FEWEST_LABELS_TO_TUNE
        tuned = self._tuned(first) if trains else []
        if first.in_details:
            yield from tuned[:1]
        elif few and pretrained and init:
            yield self._distilled(shared, init, share=0.6)
        for start in others:
            yield (frozen := first.followed_by(self.problem, start, share=0.3))
            if sharing_pays:
                yield Shared(frozen, self.views.second_view, share=0.12 * max(self.problem.scarcity, 1))
        yield from tuned[int(first.in_details) :]
        if not pretrained:
            yield from self._our_encoder()
        elif trains:
            yield Chain(self.views, share=1.0, fewest_seconds=180)

    def _for_a_small_network(self, shared: Shared) -> Iterator[Learner]:
        """With few labels and a target that the last layer knows, the student's closed-form heads need no tuning."""
        first, init = shared.frozen, self.problem.init
        tunes = first.in_details or self.problem.scarcity < 1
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


def _is_resnet18(start: Initialization) -> bool:
    return start.pretrained and start.architecture.startswith("resnet18")
