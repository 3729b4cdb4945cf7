"""A closed-form ordinal head, for frozen features."""

import numpy as np
import torch
from torch import Tensor

from ordinal.checks import Floats, Numbers, check_batch, finite_array
from ordinal.heads.base import Head
from ordinal.indicators import indicators
from ordinal.scale import Scale
from ordinal.thresholds import from_survival

PENALTIES = np.logspace(-3, 1.5, 10)
MOST_CENTERS = 2048
LARGE_GROUP = 100  # Leaving out a larger one is too ill-conditioned for float32, which is twice as fast.
PARTS = 5  # The penalty behind a left-out prediction is chosen on the other four fifths of the groups.


class KernelRidge(Head):
    """Kernel ridge regression on every threshold at once. `fit` solves it, so there is no training loop.

        T[i, k] = [yᵢ > rank k]      K(a, b) = exp(−‖a − b‖² / 4)      α = (K + λI)⁻¹ (T − mean T)

    Features are centered and scaled to a mean squared norm of 1. Output k estimates P(y > rank k). Leaving a
    group g out needs no refit: with the hat matrix H, its residuals are (I − H_gg)⁻¹ (T − HT)_g. That chooses λ,
    and gives every sample a prediction made without its group.

        head = KernelRidge(width, targets)
        left_out = head.fit(features, targets, groups=patients)  # Distributions, to score or calibrate on
        predictions = head(new_features)

    Args:
        ordered: False for classes, which are regressed one against the rest.
        period: one full turn of a target that wraps around.
        centers: how many samples the kernel rests on. By default all, up to 2,048. Past that a random subset
            stands in (Nyström's method), and the cost grows linearly.
    """

    mean: Tensor
    norm: Tensor
    centers: Tensor
    weights: Tensor
    offset: Tensor

    def __init__(
        self,
        width: int,
        targets: Numbers | Scale,
        *,
        ordered: bool = True,
        period: float | None = None,
        centers: int | None = None,
    ) -> None:
        super().__init__(width, targets, decoding="median" if ordered else "argmax", period=period)
        self.indicators = torch.from_numpy(indicators(self.scale, ordered, period))
        self.on_thresholds = ordered and period is None
        count, outputs = centers or min(int(self.scale.counts.sum()), MOST_CENTERS), self.indicators.shape[1]
        shapes = {"mean": (width,), "centers": (count, width), "weights": (count, outputs), "offset": (outputs,)}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))
        self.register_buffer("norm", torch.ones(()))
        self.is_center = np.empty(0, bool)  # After `fit`, which of its samples are the centers. It is not saved.

    @torch.no_grad()
    def fit(self, features: Numbers, targets: Numbers, groups: Numbers | None = None) -> Floats:
        """Solve for features (N, width). Returns distributions (N, K), each made without its sample's group."""
        features, targets = torch.as_tensor(features).to(self.mean), finite_array("targets", targets)
        check_batch(features, torch.from_numpy(targets))
        names = np.arange(len(targets)) if groups is None else np.asarray(groups)
        if names.shape != targets.shape or len(np.unique(names)) < 2:
            raise ValueError("groups must name one group for each sample, and two or more in all")
        if not features.isfinite().all():
            raise ValueError("features must be finite, got NaN or infinity")
        groups = np.unique(names, return_inverse=True)[1]

        self.mean = features.mean(0)
        self.norm = (features - self.mean).square().sum(1).mean().sqrt().clamp_min(1e-12)
        chosen = np.sort(np.random.default_rng(0).permutation(len(features))[: len(self.centers)])
        self.is_center = np.isin(np.arange(len(features)), chosen)
        self.centers.zero_()[: len(chosen)] = (features[chosen] - self.mean) / self.norm
        precision = torch.float64 if np.bincount(groups).max() > LARGE_GROUP else torch.float32
        kernel = self._kernel(features)[:, : len(chosen)].to("cpu", precision)
        basis, spectrum, to_weights = _decomposed(kernel, chosen)

        answers = self.indicators[self.scale.index(targets)].to(basis)
        offset = answers.mean(0)
        projected = basis.T @ (answers - offset)
        penalties = torch.from_numpy(PENALTIES).to(spectrum)
        shares = spectrum / (spectrum + penalties[:, None])  # Of each direction that λ lets through
        residuals = torch.stack([answers - offset - basis @ (share[:, None] * projected) for share in shares])
        residuals = _left_out(residuals, basis, shares, groups)
        errors = residuals.square().sum(-1).numpy()

        self.weights.zero_()[: len(chosen)] = to_weights @ (shares[errors.sum(1).argmin(), :, None] * projected)
        self.offset.copy_(offset)
        parts = groups % PARTS
        best = np.array([errors[:, parts != part].sum(1).argmin() for part in range(PARTS)])
        return self._probabilities(answers - residuals[best[parts], np.arange(len(parts))]).numpy()

    def _kernel(self, features: Tensor) -> Tensor:
        scaled = (features - self.mean) / self.norm
        squared = scaled.square().sum(-1, keepdim=True) + self.centers.square().sum(-1) - 2 * scaled @ self.centers.T
        return (-squared / 4).exp()

    def _distribution(self, features: Tensor) -> Tensor:
        return self._probabilities(self._kernel(features) @ self.weights + self.offset)

    def _probabilities(self, outputs: Tensor) -> Tensor:
        if self.on_thresholds:  # Thresholds can contradict each other. Sorting keeps the number that are passed.
            return from_survival(outputs.clamp(0, 1).sort(-1, descending=True).values)
        positive = outputs.clamp_min(1e-6)
        return positive / positive.sum(-1, keepdim=True)

    def _loss(self, features: Tensor, targets: Tensor) -> Tensor:
        answers = self.indicators.to(features)
        return (self._distribution(features) @ answers - answers[self.ranks.index(targets)]).square().mean(-1)


def _decomposed(kernel: Tensor, centers: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """The kernel (N, M) to the samples `centers`, as U and s in K ≈ U diag(s) Uᵀ, and the W with kernel @ W = U."""
    if len(centers) == len(kernel):
        values, vectors = _eigen(kernel)
        return vectors, values, vectors / values
    root = _cholesky(kernel[centers].double()).T.to(kernel)
    mapped = torch.linalg.solve_triangular(root, kernel, upper=True, left=False)
    spectrum, rotation = _eigen(mapped.T @ mapped)
    rotation = rotation / spectrum.sqrt()
    return mapped @ rotation, spectrum, torch.linalg.solve_triangular(root, rotation, upper=True)


def _cholesky(kernel: Tensor) -> Tensor:
    """With the least jitter that it needs: where samples coincide, rounding leaves their kernel indefinite."""
    for jitter in np.logspace(-5, 0, 6):
        root, failed = torch.linalg.cholesky_ex(kernel + jitter * torch.eye(len(kernel)))
        if not failed:
            break
    return root


def _eigen(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Without the directions that are only the kernel's rounding, which even the least penalty removes."""
    values, vectors = torch.linalg.eigh(matrix)
    kept = values > PENALTIES[0] / 100
    return values[kept], vectors[:, kept]


def _left_out(residuals: Tensor, basis: Tensor, shares: Tensor, groups: np.ndarray) -> Tensor:
    """Training residuals (penalties, N, outputs) → those of a fit without each sample's group."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    for size in np.unique(sizes):
        rows = order[sizes[groups[order]] == size].reshape(-1, size)
        block = basis[rows]
        if size > basis.shape[1]:  # By Woodbury's identity, a huge group needs a system no larger than the basis.
            gram = block.transpose(1, 2) @ block
            for residual, share in zip(residuals, shares, strict=True):
                inner = torch.linalg.solve((1 / share).diag() - gram, block.transpose(1, 2) @ residual[rows])
                residual[rows] += block @ inner
            continue
        for residual, share in zip(residuals, shares, strict=True):
            leverage = (block * share) @ block.transpose(1, 2)
            residual[rows] = torch.linalg.solve(torch.eye(int(size)) - leverage, residual[rows])
    return residuals
