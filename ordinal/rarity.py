"""Groups of targets by how often training saw their bin."""

import numpy as np

from ordinal.checks import Numbers
from ordinal.scale import Scale

FEW_BELOW = 20
MANY_ABOVE = 100


def shots(targets: Numbers, scale: Scale) -> dict[str, np.ndarray]:
    """Boolean masks: "many" (over 100 training samples in the bin), "medium" (20 to 100) and "few".

    Targets that are not on the scale at all are few-shot.
    """
    counts = scale.counts[scale.index(targets)] * scale.holds(targets)
    many, few = counts > MANY_ABOVE, counts < FEW_BELOW
    return {"many": many, "medium": ~many & ~few, "few": few}
