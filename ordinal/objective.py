"""A head, weights and a regularizer as one training loss."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ordinal.checks import check_batch, check_choice
from ordinal.fds import FDS
from ordinal.heads.base import Head
from ordinal.precision import without_autocast
from ordinal.weights import POWERS, bin_weights, smoothing_window

# At strength 1, the size of the regularizer's gradient on the features, relative to the head's. At five
# times this, RankSim's gradient, which also draws all features together, does more harm than good.
GRADIENT_SHARE = 0.05


class Objective(nn.Module):
    """mean(weight × head loss) + c × regularizer.

    No constant c suits every head: their gradients differ a hundredfold, and shrink as they learn. So each
    step sets c such that the regularizer pulls on the features with a fixed share of the head's force.
    Where the features get no gradient, as in validation, the regularizer is left out.

    Args:
        regularizer: any function of features and targets that returns a scalar.
        reweight: "none", "sqrt-inverse" or "inverse". A head that corrects imbalance itself gets no weights.
        lds: smooth the counts before inverting them.
        fds: smooth the features' statistics across neighboring bins, in training only.
        strength: multiplies the regularizer's default share.
    """

    weights: Tensor

    def __init__(
        self,
        head: Head,
        regularizer: Callable[[Tensor, Tensor], Tensor] | None = None,
        reweight: str = "none",
        lds: bool = False,
        fds: bool = False,
        strength: float = 1.0,
    ) -> None:
        super().__init__()
        check_choice("reweight", reweight, POWERS)
        if lds and reweight == "none":
            raise ValueError("lds smooths the weights, so it needs reweight 'sqrt-inverse' or 'inverse'")
        if not 0 <= strength < torch.inf:
            raise ValueError(f"strength must be zero or a positive number, got {strength!r}")
        self.head, self.regularizer, self.strength = head, regularizer, strength
        self.fds = FDS(head.width, head.scale) if fds else None
        window = smoothing_window(head.scale) if lds else None
        weights = bin_weights(head.scale, "none" if head.corrects_imbalance else reweight, window)
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32), persistent=False)
        self.to(head.ranks.values.device)

    def forward(self, features: Tensor, targets: Tensor) -> Tensor:
        """Features (..., width) and targets (...) → a scalar."""
        check_batch(features, targets)
        features, targets = features.float().flatten(0, -2), targets.float().flatten()
        with without_autocast(features):
            loss = self._head_loss(features, targets)
            pulls = features.requires_grad and loss.requires_grad and self.head.stage.trains_encoder
            if self.regularizer is None or not pulls:
                return loss
            penalty = self.regularizer(features, targets)
            pull, counterpull = _gradient_size(loss, features), _gradient_size(penalty, features)
            balance = torch.where(counterpull > 0, pull / counterpull, 0)
            return loss + self.strength * GRADIENT_SHARE * balance * penalty

    def _head_loss(self, features: Tensor, targets: Tensor) -> Tensor:
        index = self.head.ranks.index(targets)
        if self.fds is not None and self.head.stage.trains_encoder:
            features = self.fds(features, index)
        return (self.weights[index] * self.head.loss(features, targets)).mean()


def _gradient_size(loss: Tensor, features: Tensor) -> Tensor:
    """‖∂loss/∂features‖. The pass stops at the features, so the encoder pays nothing for it."""
    (gradient,) = torch.autograd.grad(loss, features, retain_graph=True)
    return gradient.norm()
