"""Shi, Cao and Raschka's ordinal regression by conditional probabilities."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ordinal.checks import Numbers
from ordinal.heads.base import Head
from ordinal.scale import Scale
from ordinal.thresholds import from_survival, threshold_losses, training_survival


class CORN(Head):
    """Logit k gives P(y > k | y ≥ k) and trains only on samples with y ≥ k; P(y > k) is their product.

    A sample's loss is the sum over its thresholds, which is −log P(y). The authors divide by the batch's
    number of such terms, which would make one sample's loss depend on the others.

    Args:
        decoding: "median" (the paper's count of thresholds passed), "argmax" or "expectation".
    """

    def __init__(self, width: int, targets: Numbers | Scale, *, decoding: str = "median") -> None:
        super().__init__(width, targets, decoding=decoding)
        self.linear = nn.Linear(width, len(self.scale) - 1)
        # Even odds at every threshold would start rank k at probability 2⁻ᵏ: start at the histogram.
        survival = training_survival(self.scale)
        with torch.no_grad():
            self.linear.bias.copy_((survival / functional.pad(survival[:-1], (1, 0), value=1.0)).logit())

    def _loss(self, features: Tensor, targets: Tensor) -> Tensor:
        index = self.ranks.index(targets)
        reached = index.unsqueeze(-1) >= torch.arange(len(self.scale) - 1, device=index.device)
        return (threshold_losses(self.linear(features), index) * reached).sum(-1)

    def _distribution(self, features: Tensor) -> Tensor:
        return from_survival((-functional.softplus(-self.linear(features))).cumsum(-1).exp())
