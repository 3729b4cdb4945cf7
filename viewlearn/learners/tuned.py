"""A network fine-tuned on the labels, once for each of as many folds as the time allows."""

import copy
import math
import time
from dataclasses import dataclass

import numpy as np
import torch

import ordinal
from viewlearn.learners.budget import Budget
from viewlearn.learners.pacing import seconds_per_step, train_within
from viewlearn.learners.problem import Problem, enough_to_score
from viewlearn.learners.schedule import BATCH_SIZE, FEWEST, LAST_SHARE, SECONDS_PER_FOLD, Schedule
from viewlearn.learners.trainable import Trainable, as_seen_by
from viewlearn.models.encoders import Encoder
from viewlearn.models.heads import heads_for
from viewlearn.models.initialization import Initialization
from viewlearn.models.member import Member, Readout
from viewlearn.selection.candidate import Candidate
from viewlearn.settings import FinetuneSettings
from viewlearn.sizes import side_of
from viewlearn.training.batches import BatchSampler, Store
from viewlearn.training.supervised import Supervised
from viewlearn.views.augment import Augment

LAST_RATE = 0.1  # Of the peak rate, while a lone fold's network goes on with all labels


@dataclass(frozen=True)
class Tuned:
    """The folds' networks all become members, so each label is learned by some and predicted by one that was not.

    Attributes:
        sides: of squares with the areas that it may see, from the least. It takes the largest that it can afford.
        scorable: the labeled rows whose labels the network has not seen, where that is not read off its start.
        single: whether only the last fold's network is offered. The others then serve to score it.
    """

    name: str
    network: Trainable
    sides: tuple[float, ...]
    augment: Augment
    share: float
    scorable: np.ndarray | None = None
    single: bool = False
    from_views: bool = False  # As in `Candidate`

    @property
    def start(self) -> Initialization:
        return self.network.start

    def fit(self, problem: Problem, budget: Budget) -> list[Candidate]:
        scorable = problem.unknown_to(self.start) if self.scorable is None else self.scorable
        folds = [own for fold in np.unique(problem.folds) if (own := (problem.folds == fold) & scorable).any()]
        if not (folds and enough_to_score(scorable)):
            return []
        schedule = Schedule(problem, folds, self.start.pretrained or bool(self.start.weights))
        count, size, steps = schedule.decide(self.name, budget, self.share, lambda: self._paces(problem))
        if not count:
            return []
        start = self.network.encoder(problem, self.sides[min(size, len(self.sides) - 1)])
        deadline, fewest = budget.spent + self.share * budget.left, min(schedule.length(FEWEST), steps)
        share, store = schedule.training_share(count, steps), Store(problem.dataset.pixels)
        out_of_fold = [np.full((len(problem.rows), len(task.scale)), np.nan, "f4") for task in problem.tasks]
        members, seconds = [], 0.0
        for number, held_out in enumerate(folds[:count]):
            name, began = f"{self.name}, fold {number + 1}", budget.spent
            left = deadline - began - seconds * problem.test_images
            allowed = share * (left / (count - number) - SECONDS_PER_FOLD)
            encoder, readouts = copy.deepcopy(start), self._readouts(problem, start, number)
            loop = self._loop(problem, encoder, readouts, store, problem.rows[~held_out], steps, number)
            train_within(loop, name, allowed, budget, fewest=fewest, overtime=share * left - allowed)
            pace = (budget.spent - began) / loop.steps

            member, began = self._member(encoder, name), time.monotonic()
            features = torch.from_numpy(member.features(problem.dataset.pixels, problem.rows[held_out]))
            seconds += (time.monotonic() - began) / held_out.sum()
            for readout, task, distributions in zip(readouts, problem.tasks, out_of_fold, strict=True):
                distributions[held_out] = readout.cpu()(features).detach().numpy()
                distributions[~task.known] = np.nan
            if number + 1 == count and (self.single or count == 1):
                last = math.ceil(LAST_SHARE * loop.steps)
                loop = self._loop(problem, encoder, readouts, store, problem.rows, last, len(folds), LAST_RATE)
                train_within(loop, f"{self.name}, all labels", LAST_SHARE * allowed, budget)
                member = self._member(encoder, name)
            members.append((member.cpu(), readouts))
            # On a machine that has slowed down, fewer folds are better than folds too short to learn.
            if number + 1 < count and not budget.is_before(f"{name}: followed by more", deadline - fewest * pace):
                if not schedule.scores_enough(number + 1):
                    return []
                break
        if self.single:
            members, seconds = members[-1:], seconds / len(members)
        seen = np.union1d(self.start.seen, problem.dataset.hashes[problem.rows])
        return [
            Candidate(
                self.name,
                target,
                tuple((member, readouts[target].cpu()) for member, readouts in members),
                found,
                seconds,
                seen,
                self.from_views,
            )
            for target, found in enumerate(out_of_fold)
            if np.isfinite(found).any()
        ]

    def _paces(self, problem: Problem) -> list[float]:
        """The seconds of a step at each size, which grow with its area."""
        encoder = self.network.encoder(problem, self.sides[0])
        pace = seconds_per_step(encoder, problem.dataset, as_seen_by(encoder, self.augment), BATCH_SIZE)
        return [
            pace * (side_of(self.network.size(problem, side)) / side_of(encoder.config.image_size)) ** 2
            for side in self.sides
        ]

    def _readouts(self, problem: Problem, encoder: Encoder, number: int) -> list[Readout]:
        torch.default_generator.manual_seed(problem.settings.seed + number)
        heads = [
            head.model_copy(update={"options": {"distill": False}}) if head.head == "hca" else head
            for head in heads_for(problem.dataset, None, default="hca")
        ]
        readouts = [Readout(head, encoder.width, task.scale) for head, task in zip(heads, problem.tasks, strict=True)]
        for readout in readouts:
            if isinstance(readout.head, ordinal.HCA):
                # Its product counts the same evidence once for each level, and so sharp a score averages badly.
                readout.config = readout.config.model_copy(
                    update={"temperature": max(len(readout.head.sizes) - 1.0, 1.0)}
                )
        return readouts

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
            learning_rate=self.network.learning_rate,
            # A decay of 1 still gives the new head a rate of its own.
            layer_decay=1.0 if self.network.rate else self.start.layer_decay,
            tensorboard=problem.settings.tensorboard,
        )
        objectives = [
            ordinal.Objective(readout.head, reweight="sqrt-inverse" if task.favors_rare else "none")
            for readout, task in zip(readouts, problem.tasks, strict=True)
        ]
        sampler = BatchSampler(store, rows, BATCH_SIZE, seed)
        loop = Supervised(
            settings, [sampler], encoder, objectives, problem.dataset.labels, as_seen_by(encoder, self.augment)
        )
        loop.rate_factor = slower
        return loop

    def _member(self, encoder: Encoder, name: str) -> Member:
        return Member(copy.deepcopy(encoder), name=name, bfloat16=self.start.pretrained)
