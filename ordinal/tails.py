"""The shape of lopsided targets: values that many share, and tails that are best read on a logarithmic axis."""

from dataclasses import dataclass

import numpy as np

from ordinal.checks import Floats

# A spike is one value with this share of the targets, and too many of them to be chance.
SPIKE_SHARE = 0.1
MIN_SPIKE_COUNT = 8
# A tail is long if a logarithmic axis makes each target this much likelier, in nats. The exponential
# distribution, where long tails begin, gains a little less; a log-normal one gains σ²/2 and more.
LONG_TAIL_GAIN = 0.5
# The axis is fitted to at most this many quantiles, which bounds the time for dense targets.
MAX_QUANTILES = 2000
# Ranks within a unit this small, relative to their size, can still be told apart in float32.
FLOAT32_RESOLUTION = 1e-4


@dataclass(frozen=True)
class Warp:
    """asinh((y − center) / unit): even within a unit of the center, and logarithmic beyond."""

    center: float
    unit: float

    def __call__(self, values: Floats) -> Floats:
        return np.arcsinh((values - self.center) / self.unit)

    def inverse(self, positions: Floats) -> Floats:
        return self.center + self.unit * np.sinh(positions)

    def log_likelihood(self, values: Floats) -> float:
        """The mean log density of the values if they are normal once warped, up to a constant."""
        return float(-np.log(self(values).std()) - np.log(np.hypot(values - self.center, self.unit)).mean())


def spike_values(targets: Floats) -> Floats:
    """The values that hold much of the mass, such as zero among counts."""
    distinct, counts = np.unique(targets, return_counts=True)
    return distinct[counts >= max(SPIKE_SHARE * len(targets), MIN_SPIKE_COUNT)]


def long_tail(targets: Floats) -> Warp | None:
    """The likeliest logarithmic axis, or None if the targets' own axis is about as good."""
    # A spike counts once: any axis could gain without limit by zooming in on it.
    spikes = spike_values(targets)
    values = np.sort(np.concatenate([spikes, targets[~np.isin(targets, spikes)]]))
    values = values[np.linspace(0, len(values) - 1, min(len(values), MAX_QUANTILES)).round().astype(int)]
    warps: list[Warp] = []
    for center in (values[0], values[len(values) // 2], values[-1]):
        distances = np.abs(values - center)
        # A smaller unit would spend the ranks on the few targets that happen to lie nearest to the center.
        smallest = max(np.quantile(distances[distances > 0], 0.1), FLOAT32_RESOLUTION * abs(center))
        warps += [Warp(center, unit) for unit in np.geomspace(smallest, distances.max(), 24)]
    best = max(warps, key=lambda warp: warp.log_likelihood(values))
    return best if best.log_likelihood(values) + np.log(values.std()) > LONG_TAIL_GAIN else None
