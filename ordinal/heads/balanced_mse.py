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

    Args:
        noise: where the learned σ starts, in standard deviations of the training targets.
    """

    corrects_imbalance = True

    def __init__(self, width: int, targets: Numbers | Scale, *, noise: float = 0.5) -> None:
        super().__init__(width, targets)
        check_positive(noise=noise)
        self.log_noise = nn.Parameter(torch.tensor(math.log(noise)))

    def _loss(self, features: Tensor, targets: Tensor) -> Tensor:
        errors = self._output(features).reshape(-1, 1) - self._standardized(targets).reshape(1, -1)
        temperature = 2 * (2 * self.log_noise).exp()
        log_likelihood = (-errors.square() / temperature).log_softmax(-1).diagonal()
        return -temperature.detach() * log_likelihood.reshape(targets.shape)
