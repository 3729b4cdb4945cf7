"""Weights that make up for rare targets, with label distribution smoothing (Yang et al., ICML 2021)."""

import math

import numpy as np

from ordinal.checks import Floats, check_choice
from ordinal.scale import Scale

POWERS = {"none": 0.0, "sqrt-inverse": 0.5, "inverse": 1.0}
# Beyond this ratio between weights, one rare sample would drown the rest of its batch.
MAX_RATIO = 200
# Up to this many grades are too different to borrow counts from each other.
FEW_GRADES = 10


def bin_weights(scale: Scale, reweight: str, window: Floats | None = None) -> Floats:
    """(K,) weights 1 / count or 1 / √count, with mean 1 over the training samples.

    A `window` (K, K) smooths the counts, or their roots, before they are inverted: that is LDS.
    """
    check_choice("reweight", reweight, POWERS)
    density = scale.counts ** POWERS[reweight]
    if window is not None:
        density = window @ density
    floor = max(density[scale.counts > 0].min(), density.max() / MAX_RATIO)
    weights = 1 / np.maximum(density, floor)
    return weights / np.average(weights, weights=scale.counts)


def rarity_weights(scale: Scale, power: float) -> Floats:
    """(K,) weights 1 / density^power, with mean 1 over the training samples and at most 200^power to 1.

    The density is the smoothed count per bin, so a long tail is judged on its own axis. A bin that training
    never saw weighs no more than the rarest one that it did.
    """
    if not 0 <= power < math.inf:
        raise ValueError(f"power must be zero or a positive number, got {power!r}")
    density = _smoothed_counts(scale)
    floor = max(density[scale.counts > 0].min(), density.max() / MAX_RATIO)
    weights = np.maximum(density, floor) ** -power
    return weights / np.average(weights, weights=scale.counts)


def _smoothed_counts(scale: Scale) -> Floats:
    """A kernel density over the bins, whose width falls as the samples grow in number. Spikes keep their counts."""
    density = scale.counts.astype(np.float64)
    bins = np.delete(np.arange(len(scale), dtype=np.float64), list(scale.spikes))
    counts = np.delete(scale.counts, list(scale.spikes))
    if (scale.discrete and len(scale) <= FEW_GRADES) or np.count_nonzero(counts) < 2:
        return density
    bandwidth = 0.9 * Scale(bins, counts, scale.discrete).spread * counts.sum() ** -0.2  # Silverman's rule
    window = np.exp(-(((bins[:, None] - bins) / bandwidth) ** 2) / 2)
    density[bins.astype(int)] = window @ counts / window.sum(1)
    return density


def smoothing_window(scale: Scale) -> Floats:
    """(K, K) Gaussian weights of each bin's neighbors, in rows that sum to 1.

    σ is a tenth of the training targets' spread, counted in bins. That is two years for ages, and next to
    nothing for a few grades, whose neighbors are too different to borrow from.
    """
    bins = np.arange(len(scale), dtype=np.float64)
    sigma = Scale(bins, scale.counts, scale.discrete).spread / 10
    window = np.exp(-(((bins[:, None] - bins) / sigma) ** 2) / 2)
    return window / window.sum(1, keepdims=True)
