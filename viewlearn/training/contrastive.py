"""Contrastive pretraining. The loop sees a pair of embeddings, and never asks what the views were."""

import copy

import torch
from lightly.models.utils import update_momentum
from torch import Tensor
from torch.nn import functional as F

from viewlearn import hardware
from viewlearn.settings import PretrainSettings
from viewlearn.training.batches import BatchSampler
from viewlearn.training.critic import EMBEDDING, Critic
from viewlearn.training.loop import Loop, gathered
from viewlearn.views.pairs import Pair, ViewMaker


class Contrastive(Loop):
    """SimCLR's loss: the negatives are the other images of the batch, from all processes."""

    def __init__(self, settings: PretrainSettings, sampler: BatchSampler, critic: Critic, views: ViewMaker) -> None:
        super().__init__(settings, sampler)
        self.critic, self.views = critic, views
        assert settings.temperature
        self.temperature = settings.temperature

    def embed(self, pixels: Tensor) -> Pair:
        return self.critic(*self.views(pixels))

    def metrics(self, step: int) -> dict[str, Tensor]:
        first, second = self.embed(self.sampler(step)[0])
        with hardware.float32(self.device):
            return {"loss": nt_xent(first, second, self.temperature)}


class MoCo(Loop):
    """Each view is a query against the other view's keys, which come from a slowly moving copy of the critic."""

    def __init__(self, settings: PretrainSettings, sampler: BatchSampler, critic: Critic, views: ViewMaker) -> None:
        super().__init__(settings, sampler)
        self.critic, self.views = critic, views
        assert settings.temperature
        self.temperature = settings.temperature
        self.keys = copy.deepcopy(critic).requires_grad_(False)
        # At 0.999 the keys would still be their random start when a short run ends.
        self.momentum = min(max(1 - 20 / self.steps, 0.9), 0.999) if settings.momentum is None else settings.momentum
        # In a queue longer than the data, an image would meet its own older keys as negatives.
        length = max(min(settings.queue, len(sampler.rows) // 2), sampler.batch_size)
        # One for each view. They are alike in all processes, and as buffers DDP would broadcast them at every step.
        start = torch.randn(2, length, EMBEDDING, generator=torch.Generator().manual_seed(settings.seed))
        self.queues = F.normalize(start, dim=2)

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
        queries, keys = (F.normalize(torch.stack(pair), dim=2) for pair in self.embed(self.sampler(step)[0]))
        queues = self.queues.to(self.device)
        with hardware.float32(self.device):
            logits = torch.cat([(queries * keys).sum(2, keepdim=True), queries @ queues.mT], 2) / self.temperature
        newest = gathered(keys.transpose(0, 1)).transpose(0, 1)
        self.queues = torch.cat([newest, queues], 1)[:, : queues.shape[1]]
        return {"loss": -logits.log_softmax(2)[..., 0].mean()}

    def get_extra_state(self) -> Tensor:
        return self.queues

    def set_extra_state(self, state: Tensor) -> None:
        self.queues = state


def nt_xent(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """The loss of finding each embedding's partner among all others, of both views and from all processes.

    lightly's drops the diagonal with a boolean index, for whose length the CPU waits on the GPU at every step.
    """
    pairs = F.normalize(torch.stack([first, second], 1), dim=2)
    logits = pairs.flatten(0, 1) @ gathered(pairs).flatten(0, 1).T / temperature
    own = torch.arange(len(logits), device=logits.device) + hardware.rank() * len(logits)
    return F.cross_entropy(logits.scatter(1, own[:, None], -torch.inf), own ^ 1)  # Partners are 2i and 2i + 1.
