"""What L1, MSE and Balanced MSE share: one output, in standard units."""

from torch import Tensor, nn

from ordinal.checks import Numbers
from ordinal.heads.base import Head
from ordinal.scale import Scale


class Regression(Head):
    """Predicts mean + spread · (w·z + b), rounded to the nearest grade if the scale has grades."""

    def __init__(self, width: int, targets: Numbers | Scale) -> None:
        super().__init__(width, targets)
        self.mean, self.spread = self.scale.mean, self.scale.spread
        self.linear = nn.Linear(width, 1)

    def _output(self, features: Tensor) -> Tensor:
        return self.linear(features).squeeze(-1)

    def _standardized(self, targets: Tensor) -> Tensor:
        return (targets - self.mean) / self.spread

    def _predict(self, features: Tensor) -> Tensor:
        values = self.mean + self.spread * self._output(features)
        return self.ranks.values[self.ranks.index(values)] if self.scale.discrete else values
