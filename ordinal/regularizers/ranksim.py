"""Gong, Mori and Tung, "RankSim: Ranking Similarity Regularization for Deep Imbalanced Regression", 2022."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ordinal.checks import check_batch, check_choice, check_positive
from ordinal.precision import widened, without_autocast
from ordinal.regularizers.neighbors import label_neighbors
from ordinal.regularizers.sorting import argsort_rows

NORMS = {"l2": 2.0, "l1": 1.0, "linf": float("inf")}
SIMILARITIES = ("cosine", "correlation", *NORMS)
PENALTIES = ("mse", "mae", "huber", "cosine")


class RankSim(nn.Module):
    """Each sample's neighbors should come in the same order by features as by label.

    With S the features' similarities, and rk the descending rank in a row divided by the batch size,

        loss = γ · Σᵢ meanⱼ (rk(Sᵢ)ⱼ − rk(−|yᵢ − y|)ⱼ)²
        ∂loss/∂S ≈ (rk(S + λG) − rk(S)) / λ,   G = ∂loss/∂rk(S)

    Among equal label distances any order is right, so repeated labels need not be dropped.

    Args:
        weight: γ. The gradient is not proportional to it: to turn RankSim up or down, scale the result.
        smoothing: λ.
        similarity: "cosine", "correlation", or a negative distance: "l2", "l1" or "linf".
        penalty: on the ranks of a row: "mse", "mae", "huber" or "cosine".
        one_per_label: keep one random sample of each label, as the paper does.
        period: one full turn, for targets that wrap around.
    """

    def __init__(
        self,
        weight: float = 100.0,
        smoothing: float = 2.0,
        *,
        similarity: str = "cosine",
        penalty: str = "mse",
        one_per_label: bool = False,
        period: float | None = None,
    ) -> None:
        super().__init__()
        check_positive(weight=weight, smoothing=smoothing, period=period)
        check_choice("similarity", similarity, SIMILARITIES)
        check_choice("penalty", penalty, PENALTIES)
        self.weight, self.smoothing, self.similarity, self.penalty = weight, smoothing, similarity, penalty
        self.one_per_label, self.period = one_per_label, period

    def forward(self, features: Tensor, targets: Tensor) -> Tensor:
        """Features (..., width) and targets (...) → a scalar."""
        check_batch(features, targets)
        features, targets = widened(features).flatten(0, -2), targets.flatten()
        # A mask keeps every shape fixed, so the host never waits to learn how many samples remain.
        keep = _one_per_label(targets) if self.one_per_label else torch.ones_like(targets, dtype=torch.bool)
        with without_autocast(features):
            order, first, last = label_neighbors(targets, self.period, keep)
            return self._loss(self._similarities(features).gather(1, order), first, last, keep, keep[order])

    def _loss(self, similarities: Tensor, first: Tensor, last: Tensor, rows: Tensor, kept: Tensor) -> Tensor:
        """All matrices are (N, N), with each row in label order."""
        count, pairs = rows.sum(), rows.unsqueeze(1) & kept
        scores = similarities.detach().masked_fill(~kept, -torch.inf)
        places = _places(scores)
        ranks, wanted = ((p + 1).to(scores.dtype) * pairs / count for p in (places, places.clamp(first, last)))
        loss = self._penalty(ranks.requires_grad_(similarities.requires_grad), wanted, rows)
        if not similarities.requires_grad:
            return loss

        # G comes from this loss alone, never from the incoming gradient, which loss scaling inflates.
        (slope,) = torch.autograd.grad(loss, ranks)
        moved = (_places(scores + self.smoothing * slope) - places).to(scores.dtype)
        gradient = moved * pairs / (count * self.smoothing)
        return loss.detach() + ((similarities - similarities.detach()) * gradient).sum()

    def _similarities(self, features: Tensor) -> Tensor:
        if self.similarity in NORMS:
            return -torch.cdist(features, features, NORMS[self.similarity], "donot_use_mm_for_euclid_dist")
        if self.similarity == "correlation":
            features = features - features.mean(1, keepdim=True)
        directions = functional.normalize(features, dim=1, eps=1e-6)
        return directions @ directions.T

    def _penalty(self, ranks: Tensor, wanted: Tensor, rows: Tensor) -> Tensor:
        if self.penalty == "cosine":
            return self.weight * ((1 - functional.cosine_similarity(ranks, wanted)) * rows).sum()
        if self.penalty == "huber":
            # Ranks lie in (0, 1], where the usual knee at 1 would leave only the squared part.
            total = functional.huber_loss(ranks, wanted, reduction="sum", delta=0.1)
        else:
            total = (ranks - wanted).abs().pow(2 if self.penalty == "mse" else 1).sum()
        return self.weight * total / rows.sum()


def _places(scores: Tensor) -> Tensor:
    """The place of each score in its row, 0 for the largest. Equal scores keep their order."""
    order = argsort_rows(-scores)
    positions = torch.arange(scores.shape[1], device=scores.device)
    return torch.empty_like(order).scatter_(1, order, positions.expand_as(order))


def _one_per_label(targets: Tensor) -> Tensor:
    """A mask (N,) that holds one random sample of each distinct target."""
    priority = torch.randperm(len(targets), device=targets.device)
    beaten = (targets.unsqueeze(1) == targets) & (priority.unsqueeze(1) < priority)
    return ~beaten.any(1)
