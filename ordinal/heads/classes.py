"""Plain classification, for targets without an order."""

import numpy as np
from torch import Tensor, nn

from ordinal.checks import Numbers, finite_array, require
from ordinal.heads.base import Head
from ordinal.scale import Scale


class Classes(Head):
    """loss = −log p(y), and the prediction is the likeliest class.

    The classes are the distinct training targets, usually indices, or the bins of a given scale.
    """

    def __init__(self, width: int, targets: Numbers | Scale) -> None:
        if not isinstance(targets, Scale):
            targets = Scale.from_targets(targets, ranks=np.unique(finite_array("targets", targets)))
        super().__init__(width, targets, decoding="argmax")
        self.linear = nn.Linear(width, len(self.scale))

    def _loss(self, features: Tensor, targets: Tensor) -> Tensor:
        index = self.ranks.index(targets)
        if self.scale.discrete:
            known = (self.ranks.values[index] - targets).abs() <= self.scale.tolerance
            require(known.all(), "targets must be among the classes that the head was built with")
        return -self.linear(features).log_softmax(-1).gather(-1, index.unsqueeze(-1)).squeeze(-1)

    def _distribution(self, features: Tensor) -> Tensor:
        return self.linear(features).softmax(-1)
