"""Cao, Mirjalili and Raschka's rank-consistent ordinal regression, and the older K-rank method."""

import torch
from torch import Tensor, nn

from ordinal.checks import Numbers
from ordinal.heads.base import Head
from ordinal.scale import Scale
from ordinal.thresholds import from_survival, threshold_losses, training_survival

# A model that has learned something is surer than the training histogram, so its cuts lie farther apart.
SHARPNESS = 2.0


class CORAL(Head):
    """P(y > k) = sigmoid(w·z − cₖ) with increasing cuts cₖ; the loss sums the K − 1 binary cross-entropies.

    Free biases would need thousands of steps to spread over a hundred ranks. So the cuts start at the
    quantiles of the training targets, and what is learned is a factor on each gap, which keeps their order.

    Args:
        shared: whether all thresholds share w. False is the K-rank method.
        decoding: "median" (the paper's count of thresholds passed), "argmax" or "expectation".
    """

    initial_cuts: Tensor

    def __init__(self, width: int, targets: Numbers | Scale, *, shared: bool = True, decoding: str = "median") -> None:
        super().__init__(width, targets, decoding=decoding)
        cuts = -training_survival(self.scale).logit().float()
        self.register_buffer("initial_cuts", cuts)
        self.log_stretch = nn.Parameter(torch.zeros(len(cuts)))
        self.linear = nn.Linear(width, 1 if shared else len(cuts))

    def logits(self, features: Tensor) -> Tensor:
        """The log-odds of y > k: (..., width) → (..., K − 1)."""
        gaps = torch.cat([self.initial_cuts[:1], self.initial_cuts[1:] - self.initial_cuts[:-1]])
        cuts = (gaps * self.log_stretch.exp()).cumsum(0)
        return SHARPNESS * (self.linear(features) - cuts)

    def _loss(self, features: Tensor, targets: Tensor) -> Tensor:
        return threshold_losses(self.logits(features), self.ranks.index(targets)).sum(-1)

    def _distribution(self, features: Tensor) -> Tensor:
        # K-rank's thresholds can contradict each other. Sorting keeps the number that are passed.
        return from_survival(self.logits(features).sigmoid().sort(-1, descending=True).values)
