"""How much held-out predictions doubt each label."""

import numpy as np

from ordinal.checks import Floats, Numbers, finite_array
from ordinal.circle import wrapped
from ordinal.indicators import prior
from ordinal.scale import Scale

# At 0 the list fills with rare values, which every model underrates. At 1 a typo that lands on a rare value hides.
PRIOR_EXPONENT = 0.5
NEARNESS = 0.5  # The width of "near the label", in standard deviations of the training targets
LEAST_PROBABILITY = 1e-9


def label_doubt(
    probabilities: Numbers, targets: Numbers, scale: Scale, *, ordered: bool = True, period: float | None = None
) -> Floats:
    """A score (N,) that is highest for the labels most likely to be wrong.

        doubt = ½ log P(near the label) − log P(near the label | image)

    The second term is the surprise at the label, and the first takes away what is owed to its rarity.

        doubt = label_doubt(out_of_fold_probabilities, labels, scale)
        suspects = np.argsort(-doubt)[:25]

    Args:
        probabilities: (N, K) calibrated, and each made without its own label.
        ordered: False for classes, none of which is near another.
        period: one full turn of a target that wraps around.
    """
    probabilities, index = finite_array("probabilities", probabilities), scale.index(targets)
    if probabilities.shape != (len(index), len(scale)):
        raise ValueError(f"probabilities must have shape {len(index), len(scale)}, got {probabilities.shape}")
    near = _nearness(scale, period) if ordered else np.eye(len(scale))
    # A code such as 999 is counted in the outermost bin, where no model's probability speaks for it.
    given_image = (probabilities * near[index]).sum(1) * ~np.isin(finite_array("targets", targets), scale.strays)
    return PRIOR_EXPONENT * np.log(near @ prior(scale))[index] - np.log(given_image.clip(LEAST_PROBABILITY))


def _nearness(scale: Scale, period: float | None) -> Floats:
    """(K, K) from 1 for the same rank down to 0."""
    axis = scale if period else scale.axis
    spread = min(axis.spread, period / 8) if period else axis.spread
    return np.exp(-np.square(wrapped(axis.values[:, None] - axis.values, period) / (NEARNESS * spread)) / 2)
