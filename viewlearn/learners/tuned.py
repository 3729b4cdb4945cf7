"""A network fine-tuned on the labels, once for each of as many folds as the time allows."""

import copy
import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

import ordinal
from viewlearn.learners.budget import Budget
from viewlearn.learners.pacing import seconds_per_step, train_within
from viewlearn.learners.problem import Problem
from viewlearn.models.encoders import Encoder
from viewlearn.models.heads import heads_for
from viewlearn.models.initialization import Initialization
from viewlearn.models.member import Member, Readout
from viewlearn.selection.candidate import Candidate
from viewlearn.settings import FinetuneSettings
from viewlearn.sizes import Size, large_enough, scaled, side_of
from viewlearn.training.batches import BatchSampler, Store
from viewlearn.training.supervised import Supervised
from viewlearn.training.trials import Trials
from viewlearn.views.augment import Augment

BATCH_SIZE = 32
# A run's length in steps and in epochs, whichever is more: the least that means anything, what is worth more than a
# larger image or another fold, and the most that does not overfit.
FEWEST, ENOUGH, MOST = (80, 3), (200, 12), (300, 30)
FROM_SCRATCH = 3  # Times as long
SCORED_LABELS = 400  # Enough to weigh and calibrate on. Time beyond their folds goes to detail and length first.
FEWEST_SCORED = 20
# A lone fold's network goes on for this share of its steps, at this share of its rate, with the fold's labels too.
LAST_SHARE, LAST_RATE = 0.12, 0.1
SECONDS_PER_FOLD = 1.0  # To start the trainer and write checkpoints


@dataclass(frozen=True)
class Tuned:
    """The folds' networks all become members, so each label is learned by some and predicted by one that was not.

    Attributes:
        sides: of squares with the areas that it may see, from the least. It takes the largest that it can afford.
        first_trained: the name of the first module that is tuned. Earlier ones stay frozen, which is faster.
        scorable: the labeled rows whose labels `start` has not seen, where that is not read off `start` itself.
    """

    name: str
    start: Initialization
    sides: tuple[float, ...]
    augment: Augment
    share: float
    rate: float | None = None
    first_trained: str | None = None
    stages: int | None = None
    scorable: np.ndarray | None = None

    def fit(self, problem: Problem, budget: Budget) -> list[Candidate]:
        scorable = problem.unknown_to(self.start) if self.scorable is None else self.scorable
        folds = [own for fold in np.unique(problem.folds) if (own := (problem.folds == fold) & scorable).any()]
        if scorable.sum() < min(FEWEST_SCORED, len(scorable) // 2) or not folds:
            return []
        side, count, steps = self._plan(problem, budget, folds)
        if not count:
            return []
        start, deadline = self._encoder(problem, self.sides[side]), budget.spent + self.share * budget.left
        out_of_fold = [np.full((len(problem.rows), len(task.scale)), np.nan, "f4") for task in problem.tasks]
        members, seconds, store = [], 0.0, Store(problem.dataset.pixels)
        for number, held_out in enumerate(folds[:count]):
            # What is left also pays for predicting: the held-out labels now, and the test images at the end.
            images = held_out.sum() + count * problem.test_images / (count - number)
            allowed = (deadline - budget.spent) / (count - number) - SECONDS_PER_FOLD
            allowed *= steps / (steps * (1 + LAST_SHARE * (count == 1)) + images / BATCH_SIZE / 3)
            encoder, readouts = copy.deepcopy(start), self._readouts(problem, start, number)
            loop = self._loop(problem, encoder, readouts, store, problem.rows[~held_out], steps, number)
            train_within(loop, f"{self.name}, fold {number + 1}", allowed, budget)

            member, began = self._member(encoder, number), time.monotonic()
            features = torch.from_numpy(member.features(problem.dataset.pixels, problem.rows[held_out]))
            seconds += (time.monotonic() - began) / held_out.sum()
            for readout, task, distributions in zip(readouts, problem.tasks, out_of_fold, strict=True):
                distributions[held_out] = readout.cpu()(features).detach().numpy()
                distributions[~task.known] = np.nan
            if count == 1:
                last = math.ceil(LAST_SHARE * loop.steps)
                loop = self._loop(problem, encoder, readouts, store, problem.rows, last, len(folds), LAST_RATE)
                train_within(loop, f"{self.name}, all labels", LAST_SHARE * allowed, budget)
                member = self._member(encoder, number)
            members.append((member.cpu(), readouts))
        seen = np.union1d(self.start.seen, problem.dataset.hashes[problem.rows])
        return [
            Candidate(self.name, target, tuple((m, own[target].cpu()) for m, own in members), found, seconds, seen)
            for target, found in enumerate(out_of_fold)
            if np.isfinite(found).any()
        ]

    def _plan(self, problem: Problem, budget: Budget, folds: list[np.ndarray]) -> tuple[int, int, int]:
        """Which of `sides`, how many folds, and the steps of each."""
        epoch = (len(problem.rows) - folds[0].sum()) / BATCH_SIZE
        longer = 1 if self.start.pretrained else FROM_SCRATCH
        fewest, enough, most = (max(longer * steps, epochs * epoch) for steps, epochs in (FEWEST, ENOUGH, MOST))
        scored = np.cumsum(
            [min(task.effective_count(np.flatnonzero(fold)) for task in problem.tasks) for fold in folds]
        )
        needed = min(int(np.searchsorted(scored, SCORED_LABELS)) + 1, len(folds))
        needed += needed == len(folds) - 1  # For a quarter more, no label goes unscored.
        planned: list[float] = []

        def plan() -> list[float]:
            if planned or budget.left < SECONDS_PER_FOLD * needed:
                return planned or [0, 0, 0]
            encoder = self._encoder(problem, self.sides[0])
            pace = seconds_per_step(encoder, problem.dataset, self._augment(encoder), BATCH_SIZE)

            def steps(side: int, count: int) -> float:
                """A step costs about as much as predicting three batches."""
                area = (side_of(self._size(problem, self.sides[side])) / side_of(encoder.config.image_size)) ** 2
                total = (self.share * budget.left / count - SECONDS_PER_FOLD) / (pace * area)
                total -= (folds[0].sum() + problem.test_images) / BATCH_SIZE / 3
                return total / (1 + LAST_SHARE * (count == 1))

            side = max((place for place in range(len(self.sides)) if steps(place, needed) >= enough), default=0)
            counts = [count for count in range(needed, len(folds) + 1) if steps(side, count) >= enough]
            brief = [count for count in range(1, needed + 1) if steps(side, count) >= fewest]
            count = max(counts or [c for c in brief if c == needed or scored[c - 1] >= SCORED_LABELS / 3], default=0)
            planned.extend([side, count, min(steps(side, count or 1), most)])
            return planned

        count = budget.decide(f"{self.name}: folds", lambda: plan()[1])
        if not count:
            return 0, 0, 0
        side = budget.decide(f"{self.name}: size", lambda: plan()[0])
        return min(side, len(self.sides) - 1), count, max(budget.decide(f"{self.name}: steps", lambda: plan()[2]), 1)

    def _size(self, problem: Problem, side: float) -> Size:
        size = self.start.image_size or scaled(problem.dataset.preprocessing.size, side, 16)
        return large_enough(size) if self.start.pretrained else size

    def _encoder(self, problem: Problem, side: float) -> Encoder:
        form: dict[str, Any] = {"stages": self.stages, "bicubic": True} if self.start.pretrained else {}
        start = replace(self.start, image_size=self._size(problem, side))
        encoder = start.encoder(problem.dataset, problem.settings.seed, **form)
        for name, module in encoder.tower.named_modules() if self.first_trained else ():  # type: ignore[union-attr]
            if name == self.first_trained:
                break
            nn.ParameterList(module.parameters(recurse=False)).requires_grad_(False)
        return encoder

    def _augment(self, encoder: Encoder) -> Augment:
        return replace(self.augment, size=encoder.config.image_size, bicubic=encoder.config.bicubic)

    def _readouts(self, problem: Problem, encoder: Encoder, number: int) -> list[Readout]:
        torch.default_generator.manual_seed(problem.settings.seed + number)
        heads = [
            head.model_copy(update={"options": {"distill": False}}) if head.head == "hca" else head
            for head in heads_for(problem.dataset, None, default="hca")
        ]
        return [Readout(head, encoder.width, task.scale) for head, task in zip(heads, problem.tasks, strict=True)]

    def _loop(
        self,
        problem: Problem,
        encoder: Encoder,
        readouts: list[Readout],
        store: Store,
        rows: np.ndarray,
        steps: int,
        number: int,
        slower: float = 1.0,
    ) -> Supervised:
        seed = (problem.settings.seed + number) % 2**32
        settings = FinetuneSettings(
            data="",
            seed=seed,
            steps=steps,
            learning_rate=self.rate or self.start.tuning_rate(),
            # A decay of 1 still gives the new head a rate of its own.
            layer_decay=1.0 if self.rate else self.start.layer_decay,
            tensorboard=problem.settings.tensorboard,
        )
        objectives = [
            ordinal.Objective(readout.head, reweight="sqrt-inverse" if task.favors_rare else "none")
            for readout, task in zip(readouts, problem.tasks, strict=True)
        ]
        sampler = BatchSampler(store, rows, BATCH_SIZE, seed)
        loop = Supervised(
            settings, [sampler], encoder, objectives, problem.dataset.labels, Trials(self._augment(encoder))
        )
        loop.rate_factor = slower
        return loop

    def _member(self, encoder: Encoder, number: int) -> Member:
        name = f"{self.name}, fold {number + 1}"
        return Member(copy.deepcopy(encoder), name=name, bfloat16=self.start.pretrained)
