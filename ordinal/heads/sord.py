"""Díaz and Marathe, "Soft Labels for Ordinal Regression", CVPR 2019."""

from torch import Tensor, nn

from ordinal.checks import Numbers
from ordinal.heads.base import Head
from ordinal.scale import Scale
from ordinal.soft_labels import Distance, SoftLabels


class SORD(Head):
    """A classifier over the ranks, trained on soft labels t: loss = −Σᵢ tᵢ log pᵢ.

    Args:
        distance: "absolute", "squared", "log", "circular" or a function; see `SoftLabels`.
        softness: multiplies the default width of the labels.
        period: one full turn in the target's units, for the circular distance.
        decoding: "median", "argmax" or "expectation". The expectation is pulled toward the middle, and
            may fall between grades.
    """

    def __init__(
        self,
        width: int,
        targets: Numbers | Scale,
        *,
        distance: str | Distance = "absolute",
        softness: float = 1.0,
        period: float | None = None,
        decoding: str = "median",
    ) -> None:
        super().__init__(width, targets, decoding=decoding, period=period)
        self.soft_labels = SoftLabels(self.scale, distance, softness, period)
        self.linear = nn.Linear(width, len(self.scale))

    def _loss(self, features: Tensor, targets: Tensor) -> Tensor:
        labels = self.soft_labels(targets, self.ranks)
        return -(labels * self.linear(features).log_softmax(-1)).sum(-1)

    def _distribution(self, features: Tensor) -> Tensor:
        return self.linear(features).softmax(-1)
