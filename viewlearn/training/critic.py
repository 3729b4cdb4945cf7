"""The critic that scores pairs of views, and the information that it finds between them."""

import math

import numpy as np
import torch
from lightly.models.modules import SimCLRProjectionHead
from torch import Tensor, nn
from torch.nn import functional as F

from viewlearn import hardware
from viewlearn.models.clips import ClipAndImage
from viewlearn.models.encoders import Encoder
from viewlearn.training.batches import Store
from viewlearn.views.pairs import Pair, ViewMaker

EMBEDDING = 128
CANDIDATES = 256
ESTIMATE_BATCHES = 6


class Critic(nn.Module):
    """An encoder with a projection head for each of its towers: a pair of views → a pair of embeddings."""

    def __init__(self, encoder: Encoder | ClipAndImage) -> None:
        super().__init__()
        self.encoder = encoder
        widths = encoder.view_widths[:1] if encoder.shares_tower else encoder.view_widths
        self.heads = nn.ModuleList(SimCLRProjectionHead(width, max(width, 256), EMBEDDING) for width in widths)

    def forward(self, first: Tensor, second: Tensor) -> Pair:
        return self.project(*self.encoder.pair(first, second))

    def project(self, first: Tensor, second: Tensor) -> Pair:
        return self.heads[0](first).float(), self.heads[-1](second).float()


def info_nce(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """The loss of finding each embedding's partner among the other view's, averaged over both directions.

    Unlike NT-Xent it has no negatives from the same view, so that `log K − loss` bounds the information.
    """
    with hardware.float32(first.device):
        logits = F.normalize(first) @ F.normalize(second).T / temperature
        return -(logits.log_softmax(0).diagonal() + logits.log_softmax(1).diagonal()).mean() / 2


@torch.no_grad()
def shared_information(
    critic: Critic, views: ViewMaker, store: Store, rows: np.ndarray, temperature: float
) -> dict[str, float]:
    """I_NCE = log K − InfoNCE in nats on held-out `rows`, with K = 256 or as many as there are.

    The draws are the same for every critic. `spread` is the mean deviation of the unit embeddings, relative to
    that of random ones: near 0, they have collapsed.
    """
    count = min(CANDIDATES, len(rows))
    if count < 2:
        return {}
    critic.eval()
    hardware.seed(0)
    order = np.random.default_rng(0)
    losses, spreads = [], []
    for _ in range(ESTIMATE_BATCHES):
        with hardware.mixed_precision():
            parts = np.array_split(order.choice(rows, count, replace=False), -(-count // 64))
            first, second = map(torch.cat, zip(*(critic(*views(store[part])) for part in parts), strict=True))
        losses.append(info_nce(first, second, temperature).item())
        spreads.append(min(F.normalize(view).std(0).mean().item() for view in (first, second)))
    return {
        "i_nce": math.log(count) - float(np.mean(losses)),
        "candidates": count,
        "spread": float(np.mean(spreads)) * math.sqrt(EMBEDDING),
    }
