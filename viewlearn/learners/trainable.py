"""A network that `fit` trains: where its weights come from, how much of it is kept, and how fast it learns."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from torch import nn

from viewlearn.learners.problem import Problem
from viewlearn.models.encoders import Encoder
from viewlearn.models.initialization import Initialization
from viewlearn.models.member import Member
from viewlearn.models.model import Model
from viewlearn.sizes import Size, large_enough, scaled
from viewlearn.views.augment import Augment


@dataclass(frozen=True)
class Trainable:
    """By default the whole network is trained, at the rates that suit its `start`.

    Attributes:
        rate: one learning rate for all layers.
        first_trained: the name of the first module that is trained. Earlier ones stay frozen, which is faster.
        stages: how many of a ResNet's four stages are kept.
    """

    start: Initialization
    rate: float | None = None
    first_trained: str | None = None
    stages: int | None = None

    @property
    def learning_rate(self) -> float:
        return self.rate or self.start.tuning_rate()

    def size(self, problem: Problem, side: float) -> Size:
        """What it sees when given the area of a square with this side."""
        size = self.start.image_size or scaled(problem.dataset.preprocessing.size, side, 16)
        return large_enough(size) if self.start.pretrained else size

    def encoder(self, problem: Problem, side: float) -> Encoder:
        form: dict[str, Any] = {"stages": self.stages, "bicubic": True} if self.start.pretrained else {}
        start = replace(self.start, image_size=self.size(problem, side))
        encoder = start.encoder(problem.dataset, problem.settings.seed, **form)
        for name, module in encoder.tower.named_modules() if self.first_trained else ():  # type: ignore[union-attr]
            if name == self.first_trained:
                break
            nn.ParameterList(module.parameters(recurse=False)).requires_grad_(False)
        return encoder

    def after_pretraining(self, problem: Problem, encoder: Encoder, seen: np.ndarray) -> Self:
        """Starting from an encoder that has learned without labels, from the images with the hashes `seen`."""
        earlier = Model(problem.dataset.preprocessing, [Member(encoder.cpu())])
        earlier.seen = np.union1d(self.start.seen, seen)
        return replace(self, start=replace(self.start, image_size=encoder.config.image_size, earlier=earlier))


def as_seen_by(encoder: Encoder, augment: Augment) -> Augment:
    return replace(augment, size=encoder.config.image_size, bicubic=encoder.config.bicubic)
