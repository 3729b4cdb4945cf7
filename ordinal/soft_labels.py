"""Soft labels: a target as a distribution over ranks that fades with distance."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from ordinal.checks import check_choice, check_positive, require
from ordinal.circle import wrapped
from ordinal.ranks import Ranks
from ordinal.scale import Scale

Distance: TypeAlias = Callable[[Tensor, Tensor], Tensor]
DISTANCES = ("absolute", "squared", "log", "circular")
# A label stays this many widths clear of an end or a spike, so that under 3 % of it reaches that far.
CLEARANCE = 3


class SoftLabels:
    """tᵢ = softmaxᵢ(−φ(y, rᵢ)) over ranks rᵢ, where φ is one of

        absolute   |y − r| / τ                 circular   |y − r| / τ, the shorter way round
        squared    (y − r)² / 2τ²              log        (log y − log r)² / 2τ²

    or `distance(y, r) / softness` for a function of y (..., 1) and r (K,). The width τ is `softness` times
    the larger of half a step and 0.72 · spread · n^(−1/5). Like a kernel density's bandwidth, it follows the
    targets' units and narrows as the number n of training targets grows.

    The absolute and squared distances run along `scale.axis`, so in a long tail the width follows the local
    spacing of the ranks. They also narrow toward the scale's ends, where a label that is cut off on one side
    would have its median on the other, and toward spikes, which would drown their neighbors.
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
        self.on_axis = distance in ("absolute", "squared")
        if self.on_axis:
            scale = scale.axis
        self.distance, self.period, self.softness = distance, period, softness
        self.narrowest = softness * scale.step / 2
        self.barriers: list[float] = scale.values[[0, *scale.spikes, -1]].tolist()
        bandwidth = 0.72 * scale.spread * float(scale.counts.sum()) ** -0.2
        self.width = softness if callable(distance) else softness * max(scale.step / 2, bandwidth)

    def __call__(self, targets: Tensor, ranks: Ranks) -> Tensor:
        """Targets (...) → (..., K)."""
        targets, values = targets.unsqueeze(-1), ranks.values
        if callable(self.distance):
            return (-self.distance(targets, values) / self.width).softmax(-1)
        if self.on_axis:
            targets, values = ranks.to_axis(targets), ranks.to_axis(values)
        elif self.distance == "log":
            require((targets > 0).all(), "distance 'log' needs positive targets")
            targets, values = targets.log(), values.log()
        widths = wrapped(targets - values, self.period).abs() / self._width_at(targets)
        return (-widths.square() / 2 if self.distance in ("squared", "log") else -widths).softmax(-1)

    def _width_at(self, positions: Tensor) -> Tensor | float:
        if not self.on_axis:
            return self.width
        room = torch.stack([(positions - barrier).abs() for barrier in self.barriers]).amin(0)
        return (self.softness * room / CLEARANCE).clamp(self.narrowest, self.width)
