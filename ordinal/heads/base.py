"""What every head promises."""

from dataclasses import dataclass

from torch import Tensor, nn

from ordinal.checks import Numbers, check_batch
from ordinal.precision import without_autocast
from ordinal.ranks import Ranks
from ordinal.scale import Scale


@dataclass(frozen=True)
class Stage:
    """One stretch of training. `share` is its length relative to the first stage."""

    name: str
    share: float = 1.0
    trains_encoder: bool = True


class Head(nn.Module):
    """Maps features (..., width) to values (...) in the target's units.

    The public methods check their input and leave mixed precision. A subclass writes `_loss`, and either
    `_distribution` or `_predict`.

    Attributes:
        stages: what a training loop goes through, calling `begin` before each.
        corrects_imbalance: whether the loss already makes up for rare targets, so that weights must not.
    """

    stages: tuple[Stage, ...] = (Stage("main"),)
    corrects_imbalance = False

    def __init__(
        self, width: int, targets: Numbers | Scale, *, decoding: str = "median", period: float | None = None
    ) -> None:
        super().__init__()
        self.width = width
        self.scale = targets if isinstance(targets, Scale) else Scale.from_targets(targets)
        self.ranks = Ranks(self.scale, decoding, period)
        self.stage = self.stages[0]

    def forward(self, features: Tensor) -> Tensor:
        """Predictions (...), in float32."""
        with without_autocast(features):
            return self._predict(self._checked(features))

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        """One loss per target (...), free of the target's units. The scale's strays have none."""
        check_batch(features, targets)
        with without_autocast(features):
            features, targets = self._checked(features), targets.float()
            if not self.scale.strays:
                return self._loss(features, targets)
            # Masking keeps the shapes fixed. A rank stands in for the stray, whose own loss could overflow.
            stray = self.ranks.is_stray(targets)
            return self._loss(features, targets.masked_fill(stray, self.ranks.origin)).masked_fill(stray, 0)

    def distribution(self, features: Tensor) -> Tensor | None:
        """Probabilities (..., K) over `scale.values`, or None if the head has none."""
        with without_autocast(features):
            return self._distribution(self._checked(features))

    def begin(self, stage: int) -> None:
        """Switch the loss, the decoding and the trainable parameters to those of `stages[stage]`."""
        if not 0 <= stage < len(self.stages):
            raise ValueError(f"stage must be between 0 and {len(self.stages) - 1}, got {stage}")
        self.stage = self.stages[stage]

    def _loss(self, features: Tensor, targets: Tensor) -> Tensor:
        raise NotImplementedError

    def _distribution(self, features: Tensor) -> Tensor | None:
        return None

    def _predict(self, features: Tensor) -> Tensor:
        probabilities = self._distribution(features)
        if probabilities is None:
            raise NotImplementedError("a head needs either _distribution or _predict")
        return self.ranks.decode(probabilities)

    def _checked(self, features: Tensor) -> Tensor:
        if features.ndim < 2 or features.shape[-1] != self.width:
            raise ValueError(f"features must have shape (N, ..., {self.width}), got {tuple(features.shape)}")
        return features.float()
