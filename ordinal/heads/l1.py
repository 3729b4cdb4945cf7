"""Plain regression to the median."""

from torch import Tensor

from ordinal.heads.regression import Regression


class L1(Regression):
    """loss = |prediction − y| / spread."""

    def _loss(self, features: Tensor, targets: Tensor) -> Tensor:
        return self._errors(features, targets).abs()
