"""Feature distribution smoothing: Yang et al., "Delving into Deep Imbalanced Regression", ICML 2021."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ordinal.scale import Scale
from ordinal.weights import smoothing_window

# Statistics remember about one epoch, but no more steps than this: older features are another encoder's.
MEMORY_STEPS = 100
# A variance from fewer recent samples is noise, so such bins are left as they are.
MIN_SAMPLES = 4
MAX_VARIANCE_RATIO = 10


class FDS(nn.Module):
    """In training, moves the features of each bin toward the statistics of its neighborhood:

        z ← (z − μ) · σ̃ / σ + μ̃

    μ and σ² are the bin's running mean and variance; μ̃ and σ̃² are their averages over nearby bins.
    """

    window: Tensor
    counts: Tensor
    sums: Tensor
    squares: Tensor

    def __init__(self, width: int, scale: Scale) -> None:
        super().__init__()
        self.epoch_size = int(scale.counts.sum())
        window = torch.tensor(smoothing_window(scale), dtype=torch.float32)
        self.register_buffer("window", window.masked_fill(window < 1e-6, 0), persistent=False)
        self.register_buffer("counts", torch.zeros(len(scale), 1))
        self.register_buffer("sums", torch.zeros(len(scale), width))
        self.register_buffer("squares", torch.zeros(len(scale), width))

    def forward(self, features: Tensor, index: Tensor) -> Tensor:
        """Float32 features (N, width) and their bins (N,) → (N, width)."""
        if not self.training:
            return features
        self._remember(features.detach(), index)
        counts = self.counts.clamp_min(1e-6)
        means = self.sums / counts
        variances = (self.squares / counts - means.square()).clamp_min(1e-8)

        known = self.counts >= MIN_SAMPLES
        window = functional.normalize(self.window[index] * known.T, p=1, dim=1)
        ratio = (window @ variances / variances[index]).clamp(1 / MAX_VARIANCE_RATIO, MAX_VARIANCE_RATIO)
        return torch.where(known[index], (features - means[index]) * ratio.sqrt() + window @ means, features)

    def _remember(self, features: Tensor, index: Tensor) -> None:
        decay = 1 - min(max(len(index) / self.epoch_size, 1 / MEMORY_STEPS), 0.5)
        # A step that overflowed under loss scaling is skipped by the optimizer, and must be here too.
        finite = features.isfinite().all(1)
        features = features.masked_fill(~finite.unsqueeze(1), 0)
        members = ((torch.arange(len(self.counts), device=index.device).unsqueeze(1) == index) & finite).float()
        self.counts.mul_(decay).add_(members.sum(1, keepdim=True))
        self.sums.addmm_(members, features, beta=decay)
        self.squares.addmm_(members, features.square(), beta=decay)
