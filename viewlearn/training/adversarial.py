"""InfoMin's view learning: critics find what two views share, and a flow learns to take it away."""

import math
from collections.abc import Sequence
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

import ordinal
from viewlearn import hardware
from viewlearn.data import Dataset
from viewlearn.models.encoders import SplitEncoder
from viewlearn.models.heads import build_head, heads_for
from viewlearn.settings import ViewsSettings
from viewlearn.training.batches import BatchSampler, Store
from viewlearn.training.critic import Critic, info_nce
from viewlearn.training.loop import Loop, gathered
from viewlearn.training.supervised import Objectives
from viewlearn.views.augment import Augment
from viewlearn.views.pairs import Pair, TwoCrops, ViewMaker

BETAS = (0.5, 0.999)


class Adversarial(Loop):
    """min over the flow and the label heads, max over the critics: I_NCE(v₁; v₂) + L(v₁, y) + L(v₂, y).

    One backward pass serves both players: InfoNCE's gradient changes sign between the towers and the flow.
    For the supervised objective it stops there, and the critics only watch.
    """

    def __init__(
        self,
        settings: ViewsSettings,
        sampler: BatchSampler,
        encoder: SplitEncoder,
        views: ViewMaker,
        labeled: BatchSampler | None = None,
        labels: np.ndarray | None = None,
        objectives: Sequence[Objectives] = (),
    ) -> None:
        super().__init__(settings, sampler)
        self.critic, self.views = Critic(encoder), views
        self.labeled, self.labels, self.objectives = labeled, labels, nn.ModuleList(objectives)
        self.reversal = 0.0 if settings.objective == "supervised" else -1.0
        self.temperature, self.flow_rate = settings.temperature, settings.flow_rate
        # The contest lasts only a few epochs, and its course is worth seeing.
        self.steps_between_records = min(self.steps_between_records, max(self.steps // 16, 10))
        encoder.color.learn()

    @classmethod
    def of(
        cls,
        settings: ViewsSettings,
        dataset: Dataset,
        encoder: SplitEncoder,
        store: Store,
        rows: np.ndarray,
        labeled: np.ndarray,
        scales: Sequence[ordinal.Scale],
    ) -> Self:
        """The contest on `rows`, in which the labels of the rows `labeled` take part unless it is unsupervised."""
        assert settings.batch_size
        crops = TwoCrops(Augment(encoder.config.image_size, crop_area=0.2, flip=True))
        sampler = BatchSampler(store, rows, settings.batch_size, settings.seed)
        if settings.objective == "unsupervised":
            return cls(settings, sampler, encoder, crops)
        heads = list(zip(heads_for(dataset, settings.head), scales, strict=True))
        objectives = [
            Objectives(ordinal.Objective(build_head(head, width, scale)) for head, scale in heads)
            for width in encoder.view_widths
        ]
        size = max(settings.batch_size // 2, 2 * hardware.world_size())
        with_labels = BatchSampler(store, labeled, size, settings.seed + 1)
        return cls(settings, sampler, encoder, crops, with_labels, dataset.labels, objectives)

    def embed(self, pixels: Tensor, gradient_to_flow: float) -> Pair:
        """Both towers' features, of two crops."""
        encoder = cast(SplitEncoder, self.critic.encoder)
        channels = encoder.color(torch.cat(self.views(pixels)))
        return encoder.encode(*_ScaledGradient.apply(channels, gradient_to_flow).chunk(2))

    def metrics(self, step: int) -> dict[str, Tensor]:
        embeddings = self.critic.project(*self.embed(self.sampler(step)[0], self.reversal))
        contrast = info_nce(gathered(embeddings[0]), gathered(embeddings[1]), self.temperature)
        metrics = {"loss": contrast, "i_nce": math.log(self.sampler.batch_size) - contrast.detach()}
        if self.labeled is None or self.labels is None:
            return metrics
        pixels, rows = self.labeled(step)
        first, second = (
            objective(gathered(features), self.labels[rows])
            for objective, features in zip(self.objectives, self.embed(pixels, 1.0), strict=True)
        )
        return metrics | {"loss": contrast + first + second, "label_loss": (first + second).detach() / 2}

    def parameter_groups(self) -> list[dict[str, Any]]:
        flow = list(cast(SplitEncoder, self.critic.encoder).color.parameters())
        others = self.groups_of(p for p in self.parameters() if not any(p is q for q in flow))
        groups = [*others, {"params": flow, "peak": self.flow_rate, "weight_decay": 0.0}]
        return [group | {"betas": BETAS} for group in groups]


class _ScaledGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, factor: float) -> Tensor:
        ctx.factor = factor
        return values.view_as(values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.factor, None
