"""A small network that learns, from unlabeled images, to give the directions that a large frozen one's views share.

It cannot follow its teacher's noise, so the two make different mistakes. No label shapes its weights, so closed-form
heads on it are scored on every label, with no network for each fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from viewlearn.learners.backbone import Backbone, title_of
from viewlearn.learners.budget import Budget
from viewlearn.learners.encoding import encode_within
from viewlearn.learners.frozen import heads_seconds
from viewlearn.learners.pacing import seconds_per_step, train_within
from viewlearn.learners.problem import Problem, enough_to_score
from viewlearn.learners.ridge import Kind, ridge_candidate
from viewlearn.learners.schedule import PREDICTIONS_IN_A_STEP
from viewlearn.learners.trainable import Trainable, as_seen_by
from viewlearn.models.encoders import Encoder
from viewlearn.models.member import Member, Readout, batches
from viewlearn.selection.candidate import Candidate
from viewlearn.settings import PretrainSettings
from viewlearn.sizes import side_of
from viewlearn.training.batches import BatchSampler, Store
from viewlearn.training.distillation import Distillation
from viewlearn.views.augment import Augment

BATCH_SIZE = 64
DIRECTIONS = 32  # Of each target's, the strongest
FEWEST_IMAGES, MOST_IMAGES = 500, 30_000
FEWEST_STEPS, MOST_EPOCHS = 300, 30
SMALLEST_SIDE = 64
TEACHING_SHARE = 0.25  # Of its time, for the teacher's features of more images
ROWS_AT_ONCE = 4096


@dataclass
class Distilled:
    """`lessons` are heads on the `teacher`, one for each target. What they read is what the student learns.

    Attributes:
        trained: the student, once it has learned, as a start for tuning.
    """

    student: Trainable
    teacher: Backbone
    lessons: Sequence[Readout]
    augment: Augment
    share: float
    trained: Trainable | None = None
    _seconds_per_step: float = 0.0

    @property
    def name(self) -> str:
        return f"{title_of(self.student.start)}, taught the shared views"

    def fit(self, problem: Problem, budget: Budget) -> list[Candidate]:
        rows, deadline = _strangers(problem), budget.spent + self.share * budget.left
        if len(rows) < FEWEST_IMAGES or not (self.lessons and enough_to_score(self.scorable(problem))):
            return []
        if not (count := budget.decide(f"{self.name}: images", lambda: self._affordable(problem, budget, rows))):
            return []
        deadline -= self._afterwards(problem)
        seconds = TEACHING_SHARE * (deadline - budget.spent)
        count = encode_within(self.teacher, rows[:count], [None], self.name, seconds, budget)
        encoder, rows = self._encoder(problem), np.sort(rows[:count])
        settings = PretrainSettings(
            data="",
            seed=problem.settings.seed,
            steps=budget.decide(f"{self.name}: steps", lambda: MOST_EPOCHS * count / BATCH_SIZE),
            learning_rate=self.student.learning_rate,
            tensorboard=problem.settings.tensorboard,
        )
        sampler = BatchSampler(Store(problem.dataset.pixels), rows, BATCH_SIZE, settings.seed)
        loop = Distillation(settings, sampler, encoder, as_seen_by(encoder, self.augment), self._wanted(rows))
        train_within(loop, self.name, deadline - budget.spent, budget)
        seen = np.union1d(self.teacher.start.seen, problem.dataset.hashes[rows])
        self.trained = self.student.after_pretraining(problem, encoder, seen)
        return self._candidates(problem, loop, rows)

    def _encoder(self, problem: Problem) -> Encoder:
        """It sees the images at their own size, since more steps teach it more than enlarging them would."""
        side = min(side_of(problem.dataset.preprocessing.size), side_of(self.teacher.size))
        return self.student.encoder(problem, max(side, SMALLEST_SIDE))

    def _affordable(self, problem: Problem, budget: Budget, rows: np.ndarray) -> int:
        seconds = self.share * budget.left - self._afterwards(problem)
        for_teacher = min(TEACHING_SHARE * seconds, seconds - FEWEST_STEPS * self._pace(problem))
        count = int(np.sum(self.teacher.missing(rows).cumsum() * self.teacher.seconds <= for_teacher))
        return count * (count >= FEWEST_IMAGES)

    def _afterwards(self, problem: Problem) -> float:
        """The seconds for its heads, and for the labeled and test images."""
        images = len(problem.rows) + problem.test_images
        return heads_seconds(problem) + images * self._pace(problem) / (PREDICTIONS_IN_A_STEP * BATCH_SIZE)

    def _pace(self, problem: Problem) -> float:
        if not self._seconds_per_step:
            encoder = self._encoder(problem)
            augment = as_seen_by(encoder, self.augment)
            self._seconds_per_step = seconds_per_step(encoder, problem.dataset, augment, BATCH_SIZE)
        return self._seconds_per_step

    def _wanted(self, rows: np.ndarray) -> np.ndarray:
        """Each target's directions count alike."""
        parts = [
            [lesson.inputs(features)[:, :DIRECTIONS] for lesson in self.lessons]
            for features in map(self.teacher.features, batches(rows, ROWS_AT_ONCE))
        ]
        columns = [torch.cat(own) for own in zip(*parts, strict=True)]
        return torch.cat([(own - own.mean(0)) / own.std().clamp_min(1e-12) for own in columns], 1).numpy()

    def _candidates(self, problem: Problem, loop: Distillation, rows: np.ndarray) -> list[Candidate]:
        """Heads on the student's own features, and on the directions that it has learned to give."""
        assert self.trained
        # It no longer has the published weights, whose features are cached.
        backbone = Backbone(replace(self.trained.start, pretrained=False), problem.dataset)
        backbone.member = Member(loop.encoder, name=self.name, bfloat16=self.student.start.pretrained)
        (own,) = Kind.all_of(loop.encoder, backbone.features(problem.rows))
        kinds = own, replace(own, projection=loop.head.weight.detach().cpu().T.contiguous())
        places = np.arange(len(problem.rows))
        found = [
            replace(ridge_candidate(self.name, problem, target, backbone, kind, places, rows), from_views=True)
            for target in range(len(problem.tasks))
            for kind in kinds
        ]
        for candidate in found:
            candidate.out_of_fold[~self.scorable(problem)] = np.nan
        return found

    def scorable(self, problem: Problem) -> np.ndarray:
        """The labeled rows whose labels neither the student's first weights nor its teacher can have seen."""
        return problem.unknown_to(self.student.start) & problem.unknown_to(self.teacher.start)


def _strangers(problem: Problem) -> np.ndarray:
    """The images of groups without a label. A student does better on images that it has seen than on new ones."""
    groups = problem.dataset.groups
    return problem.pool[~np.isin(groups[problem.pool], groups[problem.rows])][:MOST_IMAGES]
