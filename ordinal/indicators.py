"""A target as a vector of yes-or-no answers, on which squared error is a proper score for distributions."""

import math

import numpy as np

from ordinal.checks import Floats
from ordinal.scale import Scale

# On a circle an answer fades with distance, to a third at 30° of 360°.
CONCENTRATION = 8


def indicators(scale: Scale, ordered: bool = True, period: float | None = None) -> Floats:
    """A row for each of the K ranks: "above rank k?" (K, K − 1), "near rank k?" on a circle, or "class k?".

    For a distribution p and a true rank y, ‖p @ indicators − indicators[y]‖² is the ranked probability score
    of an ordered target and the Brier score of classes. Both are lowest for the true probabilities.
    """
    if period is not None:
        return np.exp(CONCENTRATION * (cosines(scale, period) - 1))
    return np.tri(len(scale), len(scale) - 1, -1) if ordered else np.eye(len(scale))


def cosines(scale: Scale, period: float) -> Floats:
    """(K, K) the cosine of the angle between two ranks."""
    return np.cos((scale.values[:, None] - scale.values) * math.tau / period)


def prior(scale: Scale) -> Floats:
    """(K,) the training targets' distribution, with one more sample spread over all ranks so that none is empty."""
    return (scale.counts + 1 / len(scale)) / (scale.counts.sum() + 1)
