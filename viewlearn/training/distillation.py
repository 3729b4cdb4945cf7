"""Distillation: from a changed view of an image, a network learns to give a teacher's features of the plain one."""

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from viewlearn.models.encoders import Encoder
from viewlearn.settings import TrainingSettings
from viewlearn.training.batches import BatchSampler, to_device
from viewlearn.training.loop import Loop, gathered
from viewlearn.views.augment import Augment


class Distillation(Loop):
    """`wanted` has the teacher's features for each of the sampler's rows, which are in rising order."""

    def __init__(
        self, settings: TrainingSettings, sampler: BatchSampler, encoder: Encoder, augment: Augment, wanted: np.ndarray
    ) -> None:
        super().__init__(settings, sampler)
        self.encoder, self.augment = encoder, augment
        self.head = nn.Linear(encoder.width, wanted.shape[1])
        self.wanted = wanted / max(wanted.std(), 1e-12)

    def embed(self, pixels: Tensor) -> Tensor:
        return self.head(self.encoder(self.augment(pixels)))

    def metrics(self, step: int) -> dict[str, Tensor]:
        pixels, rows = self.sampler(step)
        wanted = to_device(self.wanted[np.searchsorted(self.sampler.rows, rows)])
        return {"loss": F.mse_loss(gathered(self.embed(pixels)).float(), wanted)}
