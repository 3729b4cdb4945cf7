"""Plain regression to the mean."""

from torch import Tensor

from ordinal.heads.regression import Regression


class MSE(Regression):
    """loss = ((prediction − y) / spread)²."""

    def _loss(self, features: Tensor, targets: Tensor) -> Tensor:
        return self._errors(features, targets).square()
