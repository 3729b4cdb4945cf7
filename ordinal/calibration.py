"""From a model's scores to probabilities that hold."""

from typing import Self

import numpy as np
import scipy
import torch
from torch import Tensor, nn
from torch.nn import functional

from ordinal.checks import Numbers, finite_array
from ordinal.indicators import cosines, prior
from ordinal.scale import Scale
from ordinal.thresholds import from_survival

# Each score enters twice, with these floors: a ridge's zeros mean little, and a sharp head's tiny values much.
DOUBTS = (0.02, 1e-7)
# Pulls the coefficients toward leaving the scores alone, about as much as one sample would.
PENALTY = 0.1
MOST_SAMPLES = 3000


class Calibration(nn.Module):
    """Maps distributions (N, K) to calibrated ones, by a logistic regression on held-out predictions.

    A head trained with weights leans toward rare targets, ridge regression leans toward the middle, and HCA's
    product of levels is too sharp. For an ordered target, with Sₖ the model's P(y > rank k),

        logit P(y > rank k) = a logit Sₖ + b E[u] − c uₖ + d E[v] − e vₖ + f

    where uₖ is the logit of the share of training targets up to k, vₖ the standardized threshold, and E the
    mean under the model. All but f are non-negative, so the result is always a distribution, and a model without
    skill gets the training targets' own. Classes and circles get a softmax over such terms.

        calibration = Calibration(head.scale).fit(held_out_distributions, held_out_targets)
        probabilities = calibration(head.distribution(features))
    """

    coefficients: Tensor
    prior: Tensor
    axes: Tensor
    gaps: Tensor

    def __init__(self, scale: Scale, ordered: bool = True, period: float | None = None) -> None:
        super().__init__()
        self.scale, self.period = scale, period
        self.on_thresholds = ordered and period is None
        shares = prior(scale)
        if self.on_thresholds:
            below = shares.cumsum()[:-1]
            axes = np.stack([np.log(below / (1 - below)), (scale.edges[1:-1] - scale.mean) / scale.spread])
            gaps = np.gradient(axes, axis=1) if len(below) > 1 else np.ones_like(axes)
            self.register_buffer("gaps", torch.tensor(gaps, dtype=torch.float32), persistent=False)
        else:
            axes = np.empty(0) if period is None else cosines(scale, period)
        self.register_buffer("prior", torch.tensor(shares, dtype=torch.float32), persistent=False)
        self.register_buffer("axes", torch.tensor(axes, dtype=torch.float32), persistent=False)
        self.register_buffer("coefficients", torch.eye(self._terms(self.prior[None]).shape[-1])[0].clone())

    def forward(self, distributions: Tensor) -> Tensor:
        logits = self._terms(distributions.float()) @ self.coefficients
        return from_survival(logits.sigmoid()) if self.on_thresholds else logits.softmax(-1)

    def fit(self, distributions: Numbers, targets: Numbers) -> Self:
        """Fit to distributions (N, K) that were predicted for samples the model was not trained on."""
        distributions, index = finite_array("distributions", distributions), self.scale.index(targets)
        if distributions.shape != (len(index), len(self.scale)):
            raise ValueError(f"distributions must have shape {len(index), len(self.scale)}, got {distributions.shape}")
        rows = np.random.default_rng(0).permutation(len(index))[:MOST_SAMPLES]
        terms = self._terms(torch.from_numpy(distributions[rows]).to(self.prior)).cpu().double()
        truth, unchanged = torch.from_numpy(index[rows]), np.eye(terms.shape[-1])[0]

        def objective(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            loss, slope = self._loss(terms @ torch.from_numpy(coefficients), truth)
            away = coefficients - unchanged
            gradient = (slope.flatten() @ terms.flatten(0, 1)).numpy()
            return loss + PENALTY * away @ away, gradient + 2 * PENALTY * away

        bounds = [(0, None)] * (len(unchanged) - 1) + [(None, None)]
        found = scipy.optimize.minimize(objective, unchanged, jac=True, bounds=bounds, options={"ftol": 1e-7})
        self.coefficients.copy_(torch.from_numpy(found.x))
        return self

    def _loss(self, logits: Tensor, truth: Tensor) -> tuple[float, Tensor]:
        """The summed log loss, and its gradient in the logits."""
        if not self.on_thresholds:
            loss = functional.cross_entropy(logits, truth, reduction="sum")
            return float(loss), logits.softmax(-1) - functional.one_hot(truth, logits.shape[1])
        above = (truth[:, None] > torch.arange(count := logits.shape[1])).double()
        loss = functional.binary_cross_entropy_with_logits(logits, above, reduction="sum")
        return float(loss) / count, (logits.sigmoid() - above) / count

    def _terms(self, distributions: Tensor) -> Tensor:
        """(N, K) → (N, logits, coefficients). The first is the model's own score, and the last may be negative."""
        if self.on_thresholds:
            below, survival = distributions.cumsum(-1)[:, :-1], distributions.flip(-1).cumsum(-1).flip(-1)[:, 1:]
            terms = [((survival + doubt) / (below + doubt)).log() for doubt in DOUBTS]
            excess = survival - (1 - self.prior.cumsum(0)[:-1])
            for axis, gaps in zip(self.axes, self.gaps, strict=True):
                terms += [(excess @ gaps)[:, None], -axis]  # A mean is the sum of the survival over the gaps.
            terms.append(torch.ones_like(survival))
        else:
            terms = [*((distributions + doubt / len(self.prior)).log() for doubt in DOUBTS), distributions]
            if self.period is not None:
                agreement = distributions @ self.axes  # The cosine to the mean direction, times the mean's length
                terms += [10 * agreement, 10 * agreement / agreement.amax(-1, keepdim=True).clamp_min(0.1)]
            # The counts of a circle's many bins are mostly chance, so only classes get theirs.
            terms.append(self.prior.log() * (self.period is None or self.scale.discrete))
        return torch.stack(torch.broadcast_tensors(*terms), -1)
