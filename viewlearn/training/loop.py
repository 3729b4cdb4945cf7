"""What the three loops share: the optimizer, its schedule, and randomness by step."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from lightly.utils import dist
from torch import Tensor, nn

from viewlearn import hardware
from viewlearn.models.towers import without_decay
from viewlearn.settings import TrainingSettings
from viewlearn.training.batches import BatchSampler

WARM_UP = 0.05
MOST_STEPS_BETWEEN_RECORDS = 1000


class Loop(pl.LightningModule):
    """Lightning hands over only the step's number: the batch, the draws and the rate all follow from it.

    A subclass writes `embed`, the part that is worth compiling, and `metrics`.
    """

    def __init__(self, settings: TrainingSettings, sampler: BatchSampler, share: float = 1.0) -> None:
        super().__init__()
        self.settings, self.sampler = settings, sampler
        self.steps = math.ceil(share * (settings.steps or (settings.epochs or 1) * sampler.steps_per_epoch))
        self.steps_between_records = min(sampler.steps_per_epoch, MOST_STEPS_BETWEEN_RECORDS)
        self.rate_factor = 1.0

    def embed(self, *inputs: Any) -> Any:
        raise NotImplementedError

    def metrics(self, step: int) -> dict[str, Tensor]:
        """Scalars for the history, of which "loss" is minimized."""
        raise NotImplementedError

    def validate(self, step: int) -> dict[str, float]:
        """Metrics on validation images, for the history's row that ends with this step."""
        return {}

    def revised_steps(self, done: int) -> int:
        """The length of the run, asked after every step. If it changes, the schedule aims for the new end."""
        return self.steps

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.groups_of(self.parameters())

    def groups_of(self, parameters: Iterable[nn.Parameter]) -> list[dict[str, Any]]:
        """Biases, norms and what a network exempts are not decayed."""
        exempt = set(without_decay(self).values())
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        return [
            {
                "params": [p for p in trained if p.ndim > 1 and p not in exempt],
                "weight_decay": self.settings.weight_decay,
            },
            {"params": [p for p in trained if p.ndim <= 1 or p in exempt], "weight_decay": 0.0},
        ]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        peak = self.settings.learning_rate
        groups = [{"peak": peak} | group for group in self.parameter_groups() if group["params"]]
        return torch.optim.AdamW(groups, fused=True)

    def training_step(self, step: int) -> dict[str, Tensor]:
        self.reseed(step)
        rise = self.rate_factor * min((step + 1) / (WARM_UP * self.steps), 1)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["peak"] * rise * (1 + math.cos(math.pi * step / self.steps)) / 2
        if self.device.type == "cuda":
            torch.compiler.cudagraph_mark_step_begin()
        return self.metrics(step)

    def reseed(self, step: int) -> None:
        entropy = [self.settings.seed, step, hardware.rank()]
        hardware.seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))


def gathered(tensor: Tensor) -> Tensor:
    """The rows of all processes, in order, with gradients flowing back to each."""
    return torch.cat(dist.gather(tensor.contiguous())) if dist.world_size() > 1 else tensor
