"""What L1, MSE and Balanced MSE share: one output, in standard units."""

from torch import Tensor, nn

from ordinal.checks import Numbers
from ordinal.heads.base import Head
from ordinal.scale import Scale


class Regression(Head):
    """Predicts mean + spread · (w·z + b) on the scale's axis, rounded to a grade or a spike if it is in their bin."""

    def __init__(self, width: int, targets: Numbers | Scale) -> None:
        super().__init__(width, targets)
        self.mean, self.spread = self.scale.axis.mean, self.scale.axis.spread
        self.linear = nn.Linear(width, 1)

    def _output(self, features: Tensor) -> Tensor:
        return self.linear(features).squeeze(-1)

    def _standardized(self, targets: Tensor) -> Tensor:
        return (self.ranks.to_axis(targets) - self.mean) / self.spread

    def _errors(self, features: Tensor, targets: Tensor) -> Tensor:
        """Output − target. Overshooting a spike at an end of the scale is no error, since it predicts the spike."""
        errors = self._output(features) - self._standardized(targets)
        if 0 in self.scale.spikes:
            errors = errors.masked_fill((targets <= self.ranks.values[0]) & (errors < 0), 0)
        if len(self.scale) - 1 in self.scale.spikes:
            errors = errors.masked_fill((targets >= self.ranks.values[-1]) & (errors > 0), 0)
        return errors

    def _predict(self, features: Tensor) -> Tensor:
        return self.ranks.snap(self.ranks.from_axis(self.mean + self.spread * self._output(features)))
