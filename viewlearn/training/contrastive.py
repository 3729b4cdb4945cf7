"""Contrastive pretraining. The loop sees a pair of embeddings, and never asks what the views were."""

import copy

import torch
from lightly.loss import NTXentLoss
from lightly.models.utils import update_momentum
from torch import Tensor, nn

from viewlearn import hardware
from viewlearn.settings import PretrainSettings
from viewlearn.training.batches import BatchSampler
from viewlearn.training.critic import EMBEDDING, Critic
from viewlearn.training.loop import Loop
from viewlearn.views.pairs import Pair, ViewMaker


class Contrastive(Loop):
    """SimCLR's loss: the negatives are the other images of the batch, from all processes."""

    def __init__(self, settings: PretrainSettings, sampler: BatchSampler, critic: Critic, views: ViewMaker) -> None:
        super().__init__(settings, sampler)
        self.critic, self.views = critic, views
        self.loss = NTXentLoss(settings.temperature, gather_distributed=hardware.world_size() > 1)

    def embed(self, pixels: Tensor) -> Pair:
        return self.critic(*self.views(pixels))

    def metrics(self, step: int) -> dict[str, Tensor]:
        first, second = self.embed(self.sampler(step)[0])
        with hardware.float32(self.device):
            return {"loss": self.loss(first, second)}


class MoCo(Loop):
    """Each view is a query against the other view's keys, which come from a slowly moving copy of the critic."""

    def __init__(self, settings: PretrainSettings, sampler: BatchSampler, critic: Critic, views: ViewMaker) -> None:
        super().__init__(settings, sampler)
        self.critic, self.views = critic, views
        self.keys = copy.deepcopy(critic).requires_grad_(False)
        # At 0.999 the keys would still be their random start when a short run ends.
        self.momentum = min(max(1 - 20 / self.steps, 0.9), 0.999) if settings.momentum is None else settings.momentum
        # In a queue longer than the data, an image would meet its own older keys as negatives.
        length = max(min(settings.queue, len(sampler.rows) // 2), sampler.batch_size)
        self.losses = nn.ModuleList(_queue_loss(settings.temperature, length) for _ in range(2))

    def embed(self, pixels: Tensor) -> tuple[Pair, Pair]:
        first, second = self.views(pixels)
        with torch.no_grad():
            # Keys are normalized among other images than their queries, or batch norm would give them away.
            parts = torch.randperm(len(first), device=self.device).chunk(2 if len(first) >= 8 else 1)
            encoded = zip(*(self.keys(first[part], second[part]) for part in parts), strict=True)
            back = torch.cat(parts).argsort()
            first_keys, second_keys = (torch.cat(keys)[back] for keys in encoded)
        return self.critic(first, second), (second_keys, first_keys)

    def metrics(self, step: int) -> dict[str, Tensor]:
        update_momentum(self.critic, self.keys, self.momentum)
        queries, keys = self.embed(self.sampler(step)[0])
        with hardware.float32(self.device):
            first, second = (loss(q, k) for loss, q, k in zip(self.losses, queries, keys, strict=True))
        return {"loss": (first + second) / 2}


def _queue_loss(temperature: float | None, length: int) -> NTXentLoss:
    loss = NTXentLoss(temperature, (length, EMBEDDING), gather_distributed=hardware.world_size() > 1)
    # lightly leaves its queue out of checkpoints.
    for name, buffer in list(loss.memory_bank.named_buffers()):
        loss.memory_bank.register_buffer(name, buffer, persistent=True)
    return loss
