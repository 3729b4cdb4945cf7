"""Measures what a view keeps of the label, with closed-form heads on a frozen network.

The heads see only plain images. One that had also seen mirrored images would tell them by their look, turn its
answer around, and so pass the flips that ruin an angle.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

import ordinal
from viewlearn.learners.backbone import Backbone
from viewlearn.learners.ridge import Kind, best_kinds, new_head
from viewlearn.selection.labeled import Labeled, by_need
from viewlearn.selection.task import Task
from viewlearn.views.augment import DRAWS, Augment
from viewlearn.views.choice import Changes, Ladder, Trial, ViewChoice
from viewlearn.views.shared_directions import shared_directions

FEWEST_IMAGES, MOST_IMAGES = 40, 600
FEWEST_LABELS = 10  # Of one target among several
JUDGING_KINDS = 2
INFORMATION_COMPONENTS = 16

Heads = list[tuple[Kind, int, ordinal.KernelRidge]]  # Each with the features that it reads, and the fold that it scores


class ViewJudge:
    """Heads learn from some of the labeled rows `places`, and judge each view on `count` of those, out of fold.

    `kinds` are each target's kinds of features from best to worst, where those are known already.

    Attributes:
        skilled: for each target that plain images tell beyond chance, its heads and their agreement with its labels.
    """

    def __init__(
        self,
        backbone: Backbone,
        labeled: Labeled,
        places: np.ndarray,
        count: int = MOST_IMAGES,
        kinds: Sequence[Sequence[Kind]] = (),
    ) -> None:
        self.backbone, self.labeled = backbone, labeled
        known = by_need(labeled.tasks, places)[:MOST_IMAGES]
        features = backbone.features(labeled.rows[known])
        self.places, self.plain = known[:count], features[:count]
        every = Kind.all_of(backbone.member.encoder, features)
        self.pooled = every[0]
        self.skilled: list[tuple[Task, Heads, float]] = []
        for target, task in enumerate(labeled.tasks):
            if (labels := self._labels(task)) >= FEWEST_LABELS:
                ranked = kinds[target] if kinds else best_kinds(task, every, features, known)
                heads = [head for kind in ranked[:JUDGING_KINDS] for head in self._heads(task, kind, features, known)]
                if (agreement := self._agreement(task, heads, self.plain)) > 2 / np.sqrt(labels):
                    self.skilled.append((task, heads, agreement))

    @property
    def skill(self) -> float:
        return sum(agreement for *_, agreement in self.skilled)

    def choose(self, ladders: Iterable[Ladder]) -> ViewChoice:
        usable = [ladder for ladder in ladders if not (ladder.change == "gray" and self.backbone.dataset.gray)]
        return ViewChoice.of(self.trial, usable) if self.skilled else ViewChoice()

    def trial(self, changes: Changes) -> Trial:
        view = Augment(self.backbone.size, bicubic=True, **changes)

        def always(pixels: Tensor, rows: np.ndarray) -> Tensor:
            draws = torch.from_numpy(np.random.default_rng(rows).random((DRAWS, len(rows)), "f4"))
            return view(pixels, Augment.certain(draws).to(pixels.device))

        rows = self.labeled.rows[self.places]
        changed = torch.from_numpy(self.backbone.member.features(self.backbone.dataset.pixels, rows, always))
        # What a change does to all images alike tells nothing of the label.
        changed += self.plain.mean(0) - changed.mean(0)
        torch.default_generator.manual_seed(0)
        information = shared_directions(self.pooled(self.plain), self.pooled(changed), INFORMATION_COMPONENTS)[1]
        trials = [
            Trial(changes, information, self._agreement(task, heads, changed), plain, self._labels(task))
            for task, heads, plain in self.skilled
        ]
        return max(trials, key=lambda trial: trial.harm)

    def _labels(self, task: Task) -> int:
        return int(task.known[self.places].sum())

    def _heads(self, task: Task, kind: Kind, features: Tensor, places: np.ndarray) -> Heads:
        inputs, heads = kind(features), []
        for fold in np.unique(self.labeled.folds[self.places]):
            used = task.known[places] & (self.labeled.folds[places] != fold)
            if used.sum() > 1:
                head, groups = new_head(task, inputs.shape[1], used.sum()), task.groups[places[used]]
                head.fit(inputs[used], task.labels[places[used]], groups if len(set(groups)) > 1 else None)
                heads.append((kind, fold, head))
        return heads

    def _agreement(self, task: Task, heads: Heads, features: Tensor) -> float:
        distributions = np.zeros((len(features), len(task.scale)))
        for kind, fold, head in heads:
            own = self.labeled.folds[self.places] == fold
            distributions[own] += np.asarray(head.distribution(kind(features[own])))
        judged = task.known[self.places] & distributions.any(1)
        means = distributions[judged] / distributions[judged].sum(1, keepdims=True)
        return task.agreement(means, self.places[judged]) if judged.any() else 0.0
