"""A scale on the device: from targets to bins, and from distributions back to targets."""

import math

import torch
from torch import Tensor, nn

from ordinal.checks import check_choice, check_positive
from ordinal.circle import wrapped
from ordinal.scale import Scale

DECODINGS = ("median", "argmax", "expectation")


class Ranks(nn.Module):
    """The K ranks of a scale as tensors. They are rebuilt from the scale, so no state is saved."""

    values: Tensor
    edges: Tensor
    spikes: Tensor

    def __init__(self, scale: Scale, decoding: str = "median", period: float | None = None) -> None:
        super().__init__()
        check_choice("decoding", decoding, DECODINGS)
        check_positive(period=period)
        self.discrete, self.decoding, self.period = scale.discrete, decoding, period
        self.origin = float(scale.values[0])
        self.long_tailed, self.has_spikes = scale.long_tailed, bool(scale.spikes)
        self.stray_below = max((value for value in scale.strays if value < self.origin), default=-math.inf)
        self.stray_above = min((value for value in scale.strays if value > self.origin), default=math.inf)
        spikes = torch.tensor([index in scale.spikes for index in range(len(scale))])
        self.register_buffer("spikes", spikes, persistent=False)
        self.register_buffer("values", torch.tensor(scale.values, dtype=torch.float32), persistent=False)
        self.register_buffer("edges", torch.tensor(scale.edges, dtype=torch.float32), persistent=False)

    def index(self, targets: Tensor) -> Tensor:
        """The bin of each target: (...) → (...). Counting exports to ONNX, and `bucketize` does not."""
        return (targets.unsqueeze(-1) > self.edges[1:-1]).sum(-1)

    def is_stray(self, targets: Tensor) -> Tensor:
        """Whether each target lies as far out as one of the scale's strays."""
        return (targets <= self.stray_below) | (targets >= self.stray_above)

    def to_axis(self, targets: Tensor) -> Tensor:
        """Where the targets lie on `scale.axis`. A long tail's axis stops at the outer ranks."""
        if not self.long_tailed:
            return targets
        below = (targets.unsqueeze(-1) > self.values[1:-1]).sum(-1)
        lower, upper = self.values[below], self.values[below + 1]
        gaps = (upper - lower).clamp_min(torch.finfo(lower.dtype).tiny)  # Two grades may be one in float32.
        return below + ((targets - lower) / gaps).clamp(0, 1)

    def from_axis(self, positions: Tensor) -> Tensor:
        """The inverse of `to_axis`."""
        if not self.long_tailed:
            return positions
        below = positions.nan_to_num().clamp(0, len(self.values) - 2).long()
        lower, upper = self.values[below], self.values[below + 1]
        return lower + (positions - below).clamp(0, 1) * (upper - lower)

    def snap(self, values: Tensor) -> Tensor:
        """Values in the bin of a grade or of a spike become exactly that."""
        if not (self.discrete or self.has_spikes):
            return values
        index = self.index(values)
        return self.values[index] if self.discrete else torch.where(self.spikes[index], self.values[index], values)

    def decode(self, probabilities: Tensor) -> Tensor:
        """One value for each distribution: (..., K) → (...)."""
        if self.decoding == "argmax":
            return self.values[probabilities.argmax(-1)]
        if self.period is not None:
            circular = self._circular_median if self.decoding == "median" else self._circular_mean
            return circular(probabilities, self.period)
        if self.decoding == "median":
            return self._median(probabilities)
        return (probabilities * self.values).sum(-1)

    def _median(self, probabilities: Tensor) -> Tensor:
        cumulative = probabilities.cumsum(-1)
        index = (cumulative[..., :-1] < 0.5).sum(-1)
        if self.discrete:
            return self.values[index]
        # Interpolating inside the bin keeps the prediction from jumping when a logit barely moves.
        at = index.unsqueeze(-1)
        excess = ((cumulative.gather(-1, at) - 0.5) / probabilities.gather(-1, at)).squeeze(-1)
        lower, upper = self.edges[index], self.edges[index + 1]
        inside = (upper - excess * (upper - lower)).clamp(self.values[0], self.values[-1])
        return torch.where(self.spikes[index], self.values[index], inside) if self.has_spikes else inside

    def _circular_median(self, probabilities: Tensor, period: float) -> Tensor:
        """The rank with the least expected distance around the circle."""
        distances = wrapped(self.values.unsqueeze(-1) - self.values, period).abs()
        return self.values[(probabilities @ distances).argmin(-1)]

    def _circular_mean(self, probabilities: Tensor, period: float) -> Tensor:
        """The direction of the mean unit vector, within one period from the first rank."""
        angles = (self.values - self.origin) * (math.tau / period)
        turns = torch.atan2((probabilities * angles.sin()).sum(-1), (probabilities * angles.cos()).sum(-1))
        turns = turns / math.tau
        return self.origin + period * (turns - turns.floor())
