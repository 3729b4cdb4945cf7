"""What a learner offers to the ensemble."""

from dataclasses import dataclass

import numpy as np

from viewlearn.models.member import Member, Readout


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to predict one target: the mean of these heads, each on its network.

    Attributes:
        learner: the name of the learner that made it.
        out_of_fold: (labeled rows, K) distributions, each made without its row's group. NaN where there is none.
        seconds: what its networks take to predict one image.
        seen: hashes of the images that it learned from, with or without their labels.
        from_views: whether it has learned from views of the images, for which they need no labels.
    """

    learner: str
    target: int
    parts: tuple[tuple[Member, Readout], ...]
    out_of_fold: np.ndarray
    seconds: float
    seen: np.ndarray
    from_views: bool = False

    @property
    def scored(self) -> np.ndarray:
        return ~np.isnan(self.out_of_fold[:, 0])

    @property
    def network(self) -> Member:
        """Candidates with the same one cost no more to predict with than one of them."""
        return self.parts[0][0]
