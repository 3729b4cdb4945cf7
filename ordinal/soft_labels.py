"""Soft labels: a target as a distribution over ranks that fades with distance."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from torch import Tensor

from ordinal.checks import check_choice, check_positive, require
from ordinal.circle import wrapped
from ordinal.scale import Scale

Distance: TypeAlias = Callable[[Tensor, Tensor], Tensor]
DISTANCES = ("absolute", "squared", "log", "circular")


class SoftLabels:
    """tᵢ = softmaxᵢ(−φ(y, rᵢ)) over ranks rᵢ, where φ is one of

        absolute   |y − r| / τ                 circular   |y − r| / τ, the shorter way round
        squared    (y − r)² / 2τ²              log        (log y − log r)² / 2τ²

    or `distance(y, r) / softness` for a function of y (..., 1) and r (K,). The width τ is `softness` times
    the larger of half a step and 0.72 · spread · n^(−1/5). Like a kernel density's bandwidth, it follows the
    targets' units and narrows as the number n of training targets grows.
    """

    def __init__(
        self,
        scale: Scale,
        distance: str | Distance = "absolute",
        softness: float = 1.0,
        period: float | None = None,
    ) -> None:
        if not callable(distance):
            check_choice("distance", distance, DISTANCES)
            if (distance == "circular") != (period is not None):
                raise ValueError(f"a period goes with distance 'circular', got {distance!r} and {period=}")
        check_positive(softness=softness)
        if distance == "log":
            if scale.values[0] <= 0:
                raise ValueError(f"distance 'log' needs positive targets, got {scale.values[0]:g}")
            scale = Scale(np.log(scale.values), scale.counts, scale.discrete)
        self.distance, self.period = distance, period
        bandwidth = 0.72 * scale.spread * float(scale.counts.sum()) ** -0.2
        self.width = softness if callable(distance) else softness * max(scale.step / 2, bandwidth)

    def __call__(self, targets: Tensor, ranks: Tensor) -> Tensor:
        """Targets (...) and ranks (K,) → (..., K)."""
        return (-self._penalty(targets.unsqueeze(-1), ranks)).softmax(-1)

    def _penalty(self, targets: Tensor, ranks: Tensor) -> Tensor:
        if callable(self.distance):
            return self.distance(targets, ranks) / self.width
        if self.distance == "log":
            require((targets > 0).all(), "distance 'log' needs positive targets")
            targets, ranks = targets.log(), ranks.log()
        widths = wrapped(targets - ranks, self.period).abs() / self.width
        return widths.square() / 2 if self.distance in ("squared", "log") else widths
