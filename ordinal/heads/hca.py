"""Xiong and Yao, "Deep Imbalanced Regression via Hierarchical Classification Adjustment", CVPR 2024."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ordinal.checks import Numbers, check_choice
from ordinal.heads.base import Head, Stage
from ordinal.hierarchy import hierarchy
from ordinal.scale import Scale
from ordinal.soft_labels import SoftLabels

DISTILLATION = Stage("distillation", share=0.2, trains_encoder=False)


class HCA(Head):
    """Classifiers from coarse to fine, trained on soft labels. With aₕ(u) the class of bin u at level h,

        mul   p(u) ∝ Πₕ pₕ(aₕ(u))            add   p(u) ∝ Σₕ pₕ(aₕ(u))

    In the second stage one student learns them all, by Σₕ KL(pₕ ‖ qₕ), and then predicts alone. qₕ is the
    softmax of its largest logit in each class, so its likeliest bin lies in its likeliest class.

    Args:
        split: classes of equal "mass" (√count) or equal "width".
        sizes: the numbers of classes at the coarse levels; 2, 4, 8, … by default.
        combine: "mul" or "add".
        distill: whether there is a second stage.
        softness: multiplies the default width of the labels.
        decoding: "median", "argmax" (the authors') or "expectation". By default the median for "mul", and
            argmax for "add", whose coarse levels spread most of the mass far from the peak.
    """

    parents: Tensor
    saved_stage: Tensor

    def __init__(
        self,
        width: int,
        targets: Numbers | Scale,
        *,
        split: str = "mass",
        sizes: Sequence[int] | None = None,
        combine: str = "mul",
        distill: bool = True,
        softness: float = 1.0,
        decoding: str | None = None,
    ) -> None:
        super().__init__(width, targets, decoding=decoding or ("argmax" if combine == "add" else "median"))
        check_choice("combine", combine, ("mul", "add"))
        self.combine = combine
        self.soft_labels = SoftLabels(self.scale, softness=softness)

        # The classes of all levels lie side by side, C in all, and `parents` (levels, K) points into them.
        levels = torch.tensor(hierarchy(self.scale, split, sizes))
        counts = levels[:, -1] + 1
        self.sizes: list[int] = counts.tolist()
        self.register_buffer("parents", levels + (counts.cumsum(0) - counts).unsqueeze(1))
        self.teachers = nn.Linear(width, sum(self.sizes))
        self.student = nn.Sequential()
        if distill:
            hidden = max(width, 64)
            self.student.extend([nn.Linear(width, hidden), nn.Softplus(), nn.Linear(hidden, len(self.scale))])
            self.stages = (*self.stages, DISTILLATION)

        self.register_buffer("saved_stage", torch.tensor(0))
        self.register_load_state_dict_post_hook(_restore_stage)
        self.begin(0)

    def begin(self, stage: int) -> None:
        super().begin(stage)
        self.saved_stage.fill_(stage)
        self.teachers.requires_grad_(self.stage != DISTILLATION)
        self.student.requires_grad_(self.stage == DISTILLATION)
        self.zero_grad()  # An optimizer keeps stepping a frozen parameter that still has a gradient.

    def _loss(self, features: Tensor, targets: Tensor) -> Tensor:
        if self.stage == DISTILLATION:
            return self._distillation_loss(features.detach())
        labels = self._pooled(self.soft_labels(targets, self.ranks), "sum")
        return -(labels * self._log_softmax(self.teachers(features))).sum(-1)

    def _distillation_loss(self, features: Tensor) -> Tensor:
        teachers = self._log_softmax(self.teachers(features)).detach()
        student = self._log_softmax(self._pooled(self.student(features), "amax"))
        return (teachers.exp() * (teachers - student)).sum(-1)

    def _distribution(self, features: Tensor) -> Tensor:
        if self.stage == DISTILLATION:
            return self.student(features).softmax(-1)
        votes = self._log_softmax(self.teachers(features))[..., self.parents]
        return (votes.sum(-2) if self.combine == "mul" else votes.logsumexp(-2)).softmax(-1)

    def _log_softmax(self, logits: Tensor) -> Tensor:
        """Normalize each level by itself: (..., C) → (..., C)."""
        return torch.cat([level.log_softmax(-1) for level in logits.split(self.sizes, -1)], -1)

    def _pooled(self, bins: Tensor, reduction: str) -> Tensor:
        """The sum or the maximum inside every class: (..., K) → (..., C)."""
        repeated = bins.tile(len(self.sizes))
        classes = bins.new_zeros(*bins.shape[:-1], sum(self.sizes))
        index = self.parents.flatten().expand_as(repeated)
        return classes.scatter_reduce(-1, index, repeated, reduction, include_self=False)


def _restore_stage(head: HCA, _incompatible_keys: object) -> None:
    head.begin(int(head.saved_stage))
