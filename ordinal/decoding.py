"""From calibrated probabilities to the one value that scores best under a metric."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ordinal.checks import Floats, Numbers, check_choice, finite_array
from ordinal.circle import wrapped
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
# Beside a spike, such as half the targets at zero, it costs them much. Half of it is taken where that cuts the plain
# MAE by the first share, and keeps the second share of the balanced MAE's lead over a constant.
LEAST_GAIN, LEAST_LEAD_KEPT = 0.1, 0.8
LONGEST_STRETCH = 3.0


class Decoder(nn.Module):
    """Probabilities (N, K) → predictions (N,).

        mae        the median          balanced-mae        the median, after weighing each rank by 1 / √density
        accuracy   the likeliest       balanced-accuracy   the likeliest, after the same weighing
        rmse       the mean            kappa               the grade nearest to the stretched mean

    Means spread less than the targets do, and kappa is highest when both spread alike: `fit` finds that stretch.
    For the balanced MAE it finds whether the fourth root of the density does nearly as well, at much less cost.

    Args:
        snap: round the mean to the nearest grade for "rmse" too.
    """

    weights: Tensor
    exponent: Tensor
    stretch: Tensor

    def __init__(self, scale: Scale, metric: str, period: float | None = None, snap: bool = False) -> None:
        super().__init__()
        check_choice("metric", metric, DECODINGS)
        if metric == "kappa" and (period is not None or not scale.discrete):
            raise ValueError("kappa needs grades that do not wrap around")
        self.scale, self.metric, self.snap = scale, metric, snap
        self.ranks = Ranks(scale, DECODINGS[metric], period)
        self.register_buffer("weights", torch.tensor(rarity_weights(scale, 1), dtype=torch.float32), persistent=False)
        self.register_buffer("exponent", torch.tensor(PRIOR_EXPONENT * metric.startswith("balanced")))
        self.register_buffer("stretch", torch.ones(()))
        self.center = float(np.average(np.arange(len(scale)), weights=scale.counts))

    def forward(self, probabilities: Tensor) -> Tensor:
        if self.metric == "kappa":  # Kappa counts grades by their places, whatever their values.
            places = probabilities @ torch.arange(len(self.scale)).to(probabilities)
            stretched = self.center + self.stretch * (places - self.center)
            return self.ranks.values[stretched.round().clamp(0, len(self.scale) - 1).long()]
        values = self._decoded(probabilities, self.exponent)
        return self.ranks.snap(values) if self.snap else values

    def fit(self, probabilities: Numbers, targets: Numbers) -> Self:
        """Set the stretch or the exponent, from calibrated probabilities for samples that were not trained on."""
        probabilities, targets = finite_array("probabilities", probabilities), finite_array("targets", targets)
        if self.metric == "kappa":
            spread = max((probabilities @ np.arange(len(self.scale))).std(), 1e-9)
            self.stretch.fill_(np.clip(self.scale.index(targets).std() / spread, 1, LONGEST_STRETCH))
        elif self.metric == "balanced-mae":
            self.exponent.fill_(self._exponent(torch.from_numpy(probabilities).to(self.weights), targets))
        return self

    def _exponent(self, probabilities: Tensor, targets: Floats) -> float:
        rarity = rarity_weights(self.scale, 1)[self.scale.index(targets)]

        def errors(probabilities: Tensor, exponent: float) -> tuple[float, float]:
            """Plain and balanced."""
            predictions = self._decoded(probabilities, exponent).cpu().double().numpy()
            each = np.abs(wrapped(predictions - targets, self.ranks.period))
            return float(each.mean()), float(np.average(each, weights=rarity))

        full, half = errors(probabilities, PRIOR_EXPONENT), errors(probabilities, PRIOR_EXPONENT / 2)
        constant = errors(probabilities.mean(0, keepdim=True), PRIOR_EXPONENT)[1]
        cheaper = half[0] < (1 - LEAST_GAIN) * full[0]
        nearly_as_good = constant - half[1] >= LEAST_LEAD_KEPT * (constant - full[1])
        return PRIOR_EXPONENT / 2 if cheaper and nearly_as_good else PRIOR_EXPONENT

    def _decoded(self, probabilities: Tensor, exponent: Tensor | float) -> Tensor:
        weighted = probabilities * self.weights**exponent
        return self.ranks.decode(weighted / weighted.sum(-1, keepdim=True))
