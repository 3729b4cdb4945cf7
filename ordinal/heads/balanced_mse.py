"""Ren et al., "Balanced MSE for Imbalanced Visual Regression", CVPR 2022."""

import math

import torch
from torch import Tensor, nn

from ordinal.checks import Numbers, check_positive
from ordinal.heads.regression import Regression
from ordinal.scale import Scale


class BalancedMSE(Regression):
    """Each prediction pᵢ must pick its own target out of the batch's, so its loss depends on the batch.

        lossᵢ = −2σ² · log softmaxⱼ(−(pᵢ − yⱼ)² / 2σ²)ᵢ,   the leading 2σ² held constant

    The output p is the center of a Gaussian that the ends of the scale cut off, and for targets near an end
    it runs far past it. So the prediction is the median of that Gaussian over the ranks. A spike gets
    its share of the training targets back, since it is one value that is common, and not a crowded range.

    Args:
        noise: where the learned σ starts, in standard deviations of the training targets.
    """

    corrects_imbalance = True
    log_prior: Tensor

    def __init__(self, width: int, targets: Numbers | Scale, *, noise: float = 0.5) -> None:
        super().__init__(width, targets)
        check_positive(noise=noise)
        self.log_noise = nn.Parameter(torch.tensor(math.log(noise)))
        prior = torch.tensor(self.scale.counts / self.scale.counts.mean(), dtype=torch.float32).clamp_min(1)
        self.register_buffer("log_prior", prior.log() * self.ranks.spikes, persistent=False)

    def _loss(self, features: Tensor, targets: Tensor) -> Tensor:
        logits = self._logits(features.flatten(0, -2), targets.flatten())
        return -self._temperature().detach() * logits.log_softmax(-1).diagonal().reshape(targets.shape)

    def _distribution(self, features: Tensor) -> Tensor:
        return (self._logits(features, self.ranks.values) + self.log_prior).softmax(-1)

    def _predict(self, features: Tensor) -> Tensor:
        return self.ranks.decode(self._distribution(features))

    def _logits(self, features: Tensor, candidates: Tensor) -> Tensor:
        """Features (..., width) and candidate targets (M,) → (..., M)."""
        errors = self._output(features).unsqueeze(-1) - self._standardized(candidates)
        return -errors.square() / self._temperature()

    def _temperature(self) -> Tensor:
        """2σ²."""
        return 2 * (2 * self.log_noise).exp()
