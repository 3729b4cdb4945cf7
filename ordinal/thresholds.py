"""K ranks as K − 1 questions "is y above rank k?", for CORAL and CORN."""

import torch
from torch import Tensor
from torch.nn import functional

from ordinal.scale import Scale


def threshold_losses(logits: Tensor, index: Tensor) -> Tensor:
    """Binary cross-entropy of each logit (..., K − 1) against [index > k], for bin indices (...)."""
    above = index.unsqueeze(-1) > torch.arange(logits.shape[-1], device=logits.device)
    return functional.binary_cross_entropy_with_logits(logits, above.to(logits.dtype), reduction="none")


def from_survival(survival: Tensor) -> Tensor:
    """Falling P(y > k) (..., K − 1) → P(y = k) (..., K)."""
    ones = torch.ones_like(survival[..., :1])
    return (torch.cat([ones, survival], -1) - torch.cat([survival, 0 * ones], -1)).clamp_min(0)


def training_survival(scale: Scale) -> Tensor:
    """P(y > k) in training, (K − 1,) in float64. One extra sample per bin makes it fall strictly."""
    counts = torch.tensor(scale.counts + 1, dtype=torch.float64)
    return 1 - counts.cumsum(0)[:-1] / counts.sum()
