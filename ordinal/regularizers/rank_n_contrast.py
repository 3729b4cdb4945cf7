"""Zha et al., "Rank-N-Contrast: Learning Continuous Representations for Regression", NeurIPS 2023."""

import torch
from torch import Tensor, nn

from ordinal.checks import check_batch, check_positive
from ordinal.precision import widened, without_autocast
from ordinal.regularizers.neighbors import label_neighbors

# Leaves a term out of a sum of exponentials. −∞ would do so too, but with NaN gradients.
EXCLUDED = -1e30


class RankNContrast(nn.Module):
    """Sample j should be closer to i than all those whose labels are at least as far from i's.

        loss = mean over j ≠ i of −log(exp sᵢⱼ / Σₖ exp sᵢₖ),   sᵢⱼ = −‖zᵢ − zⱼ‖ / temperature

    where k ≠ i and |yᵢ − yₖ| ≥ |yᵢ − yⱼ|. In label order those k are a row's tail, so one running sum gives
    every denominator, in O(N²) memory.

    Args:
        period: one full turn, for targets that wrap around.
    """

    def __init__(self, temperature: float = 2.0, *, period: float | None = None) -> None:
        super().__init__()
        check_positive(temperature=temperature, period=period)
        self.temperature, self.period = temperature, period

    def forward(self, features: Tensor, targets: Tensor) -> Tensor:
        """Features (..., width) and targets (...) → a scalar."""
        check_batch(features, targets)
        features, targets = widened(features).flatten(0, -2), targets.flatten()
        count = len(targets)
        with without_autocast(features):
            order, first, _ = label_neighbors(targets, self.period)
            itself = order == torch.arange(count, device=order.device).unsqueeze(1)
            centered = features - features.mean(0)  # cdist subtracts squared norms: keep them small.
            scores = -torch.cdist(centered, centered).gather(1, order) / self.temperature
            tails = scores.masked_fill(itself, EXCLUDED).flip(1).logcumsumexp(1).flip(1)
            losses = (tails.gather(1, first) - scores).masked_fill(itself, 0)
            return losses.sum() / max(count * (count - 1), 1)
