"""InfoMin's rule for augmentation: change all that can be changed while the label is kept.

Flips ruin a steering angle, color jitter ruins ripeness, and crops ruin a position. So a head that has seen only
plain images predicts held-out ones under each change, and a change is used if the head still knows their labels.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from viewlearn.learners.budget import Budget
from viewlearn.learners.frozen import Frozen
from viewlearn.learners.problem import Problem
from viewlearn.learners.ridge import Kind, new_head
from viewlearn.selection.task import Task
from viewlearn.views.augment import DRAWS, Augment
from viewlearn.views.shared_directions import shared_directions

# Each ladder is climbed while the label is kept, so that the views share as little as it allows.
LADDERS: dict[str, tuple[Any, ...]] = {"flip": (True,), "crop_area": (0.9, 0.7, 0.4), "jitter": (0.5,), "gray": (0.5,)}
FEWEST_IMAGES, MOST_IMAGES, MOST_TRAINING_IMAGES = 40, 256, 600
SHARE = 0.12  # Of the time left
# Both must hold. The first catches the ruin of a weak signal, and the second the blurring of a precise one.
LEAST_AGREEMENT_KEPT, MOST_ERROR_ADDED = 0.7, 0.5
INFORMATION_COMPONENTS = 16


@dataclass(frozen=True)
class Trial:
    """One change: the information that it shares with the image, and its harm to the target that suffers most."""

    change: str
    value: Any
    information: float
    agreement_kept: float
    error_added: float

    @property
    def keeps_label(self) -> bool:
        return self.agreement_kept >= LEAST_AGREEMENT_KEPT and self.error_added <= MOST_ERROR_ADDED


@dataclass(frozen=True)
class ViewChoice:
    """Without trials, for lack of time or of any skill to judge by, images are only shifted a little."""

    trials: tuple[Trial, ...] = ()

    @classmethod
    def of(cls, problem: Problem, frozen: Frozen, budget: Budget) -> Self:
        def affordable() -> float:
            return SHARE * budget.left / frozen.backbone.seconds / sum(map(len, LADDERS.values()))

        count = budget.decide("choosing views: images", lambda: min(affordable(), MOST_IMAGES, len(frozen.places)))
        judge = _Judge(problem, frozen, count) if count >= FEWEST_IMAGES else None
        trials = []
        for change, ladder in LADDERS.items() if judge and judge.heads else ():
            for value in () if change == "gray" and problem.dataset.gray else ladder:
                assert judge is not None
                trials.append(judge.trial(change, value))
                if not trials[-1].keeps_label:
                    break
        return cls(tuple(trials))

    @property
    def changes(self) -> dict[str, Any]:
        """The strongest value of each change that keeps the label."""
        return {t.change: t.value for t in self.trials if t.keeps_label} if self.trials else {"crop_area": 0.9}

    @property
    def second_view(self) -> Augment:
        """For learning what two views share. If nothing else may change, it is blurred."""
        return Augment((0, 0), **self.changes or {"blur": 1.0})

    @property
    def for_tuning(self) -> Augment:
        """Milder, since a network that is tuned on changed images must predict on plain ones."""
        view = Augment((0, 0), **self.changes)
        return replace(view, crop_area=max(view.crop_area, 0.7), jitter=view.jitter / 2, gray=0.0)


class _Judge:
    """For each target with some skill, heads on plain images: one for each fold and each of the best kinds."""

    def __init__(self, problem: Problem, frozen: Frozen, count: int) -> None:
        self.problem, self.backbone = problem, frozen.backbone
        known = np.random.default_rng(0).permutation(frozen.places)[:MOST_TRAINING_IMAGES]
        self.places, features = known[:count], self.backbone.features(problem.rows[known])
        self.plain, self.pooled = features[:count], min(frozen.kinds[0], key=lambda kind: kind.cells)
        self.heads = []
        for task, kinds in zip(problem.tasks, frozen.kinds, strict=True):
            fitted = [(kind, self._by_fold(task, kind(features), known)) for kind in kinds[:2]]
            plain = self._agreement(task, fitted, self.plain)
            if plain > 2 / np.sqrt(max(task.known[self.places].sum(), 1)):
                self.heads.append((task, fitted, plain))

    def trial(self, change: str, value: Any) -> Trial:
        view = Augment(self.backbone.size, bicubic=True, **{change: value})

        def always(pixels: Tensor, rows: np.ndarray) -> Tensor:
            draws = torch.from_numpy(np.random.default_rng(rows).random((DRAWS, len(rows)), "f4"))
            return view(pixels, Augment.certain(draws).to(pixels.device))

        rows = self.problem.rows[self.places]
        changed = torch.from_numpy(self.backbone.member.features(self.problem.dataset.pixels, rows, always))
        # What a change does to all images alike tells nothing of the label.
        changed += self.plain.mean(0) - changed.mean(0)
        pairs = [(max(self._agreement(task, fitted, changed), 0), plain) for task, fitted, plain in self.heads]
        torch.default_generator.manual_seed(0)
        return Trial(
            change,
            value,
            shared_directions(self.pooled(self.plain), self.pooled(changed), INFORMATION_COMPONENTS)[1],
            min(now / plain for now, plain in pairs),
            max((1 - now**2) / max(1 - plain**2, 1e-6) - 1 for now, plain in pairs),
        )

    def _by_fold(self, task: Task, inputs: Tensor, places: np.ndarray) -> dict[int, Any]:
        heads = {}
        for fold in np.unique(self.problem.folds[self.places]):
            used = task.known[places] & (self.problem.folds[places] != fold)
            if used.sum() > 1:
                heads[fold] = new_head(task, inputs.shape[1], used.sum())
                groups = task.groups[places[used]]
                heads[fold].fit(inputs[used], task.labels[places[used]], groups if len(set(groups)) > 1 else None)
        return heads

    def _agreement(self, task: Task, fitted: list[tuple[Kind, dict[int, Any]]], features: Tensor) -> float:
        distributions = np.zeros((len(features), len(task.scale)))
        for kind, heads in fitted:
            for fold, head in heads.items():
                own = self.problem.folds[self.places] == fold
                distributions[own] += head.distribution(kind(features[own])).numpy() / len(fitted)
        judged = task.known[self.places] & distributions.any(1)
        return task.agreement(distributions[judged], self.places[judged]) if judged.any() else 0.0
