"""From calibrated probabilities to the one value that scores best under a metric."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ordinal.checks import Numbers, check_choice, finite_array
from ordinal.ranks import Ranks
from ordinal.scale import Scale
from ordinal.weights import rarity_weights

DECODINGS = {
    "mae": "median",
    "balanced-mae": "median",
    "rmse": "expectation",
    "kappa": "expectation",
    "accuracy": "argmax",
    "balanced-accuracy": "argmax",
}
# A power of 1 is best in theory, but it rests on the least certain probabilities. This one gets most of the gain
# on rare targets, and costs the common ones next to nothing.
PRIOR_EXPONENT = 0.5
LONGEST_STRETCH = 3.0


class Decoder(nn.Module):
    """Probabilities (N, K) → predictions (N,).

        mae        the median          balanced-mae        the median, after weighing each rank by 1 / √density
        accuracy   the likeliest       balanced-accuracy   the likeliest, after the same weighing
        rmse       the mean            kappa               the grade nearest to the stretched mean

    Means spread less than the targets do, and kappa is highest when both spread alike: `fit` finds that stretch.

    Args:
        snap: round the mean to the nearest grade for "rmse" too.
    """

    weights: Tensor
    stretch: Tensor

    def __init__(self, scale: Scale, metric: str, period: float | None = None, snap: bool = False) -> None:
        super().__init__()
        check_choice("metric", metric, DECODINGS)
        if metric == "kappa" and (period is not None or not scale.discrete):
            raise ValueError("kappa needs grades that do not wrap around")
        self.scale, self.metric, self.snap = scale, metric, snap
        self.ranks = Ranks(scale, DECODINGS[metric], period)
        weights = rarity_weights(scale, PRIOR_EXPONENT * metric.startswith("balanced"))
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32), persistent=False)
        self.register_buffer("stretch", torch.ones(()))
        self.center = float(np.average(np.arange(len(scale)), weights=scale.counts))

    def forward(self, probabilities: Tensor) -> Tensor:
        if self.metric == "kappa":  # Kappa counts grades by their places, whatever their values.
            places = probabilities @ torch.arange(len(self.scale)).to(probabilities)
            stretched = self.center + self.stretch * (places - self.center)
            return self.ranks.values[stretched.round().clamp(0, len(self.scale) - 1).long()]
        weighted = probabilities * self.weights
        values = self.ranks.decode(weighted / weighted.sum(-1, keepdim=True))
        return self.ranks.snap(values) if self.snap else values

    def fit(self, probabilities: Numbers, targets: Numbers) -> Self:
        """Set the stretch, from calibrated probabilities for samples that were not trained on."""
        places = finite_array("probabilities", probabilities) @ np.arange(len(self.scale))
        self.stretch.fill_(np.clip(self.scale.index(targets).std() / max(places.std(), 1e-9), 1, LONGEST_STRETCH))
        return self
