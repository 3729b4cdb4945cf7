"""What two views share, by canonical correlation of their features."""

import torch
from torch import Tensor

RIDGE = 1e-3
POWER = 4
MOST_COMPONENTS, MOST_DIRECTIONS = 768, 256


def shared_directions(first: Tensor, second: Tensor, components: int = MOST_COMPONENTS) -> tuple[Tensor, float]:
    """From features (N, D) of two views, a projection (D, d) of the first, and the information they share in nats.

    With X and W centered and scaled to a mean squared norm of 1,

        A = (XᵀX/N + εI)^−½      B = (WᵀW/N + εI)^−½      U diag(ρ) Vᵀ = svd((XA)ᵀ(WB)/N)
        projection = A U diag(ρ⁴)      information = −½ Σ log(1 − ρ²)

    Wider features are first cut to their leading principal `components`.
    """
    first, second = _normalized(first), _normalized(second)
    axes = torch.eye(first.shape[1])
    if first.shape[1] > components:
        axes = torch.svd_lowrank(first, min(components, len(first)), niter=1)[2]
        first, second = _normalized(first @ axes), _normalized(second @ axes)
    one, other = _whitening(first), _whitening(second)
    directions, correlations, _ = torch.linalg.svd(one.T @ (first.T @ second / len(first)) @ other)
    information = -(1 - correlations.square()).clamp_min(1e-6).log().sum() / 2
    return axes @ (one @ directions * correlations**POWER)[:, :MOST_DIRECTIONS], float(information)


def _normalized(features: Tensor) -> Tensor:
    centered = features - features.mean(0)
    return centered.div_((centered.norm() / len(centered) ** 0.5).clamp_min(1e-12))


def _whitening(features: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh(features.T @ features / len(features))
    return axes * (variances + RIDGE).rsqrt()
