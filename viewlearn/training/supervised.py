"""Fine-tuning. The loop sees an objective, and never asks which head it holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

import ordinal
from ordinal.circle import wrapped
from viewlearn import hardware
from viewlearn.models.encoders import Encoder, SplitEncoder
from viewlearn.settings import FinetuneSettings
from viewlearn.training.batches import BatchSampler, to_device
from viewlearn.training.loop import Loop, gathered
from viewlearn.training.trials import Trials
from viewlearn.views.augment import Augment

REVIEWED_IMAGES = 512
# A stage that trains the head alone starts from new layers, which the encoder's rate and a few steps would not fit.
HEAD_RATE, FEWEST_HEAD_STEPS = 1e-2, 100
LEAST_HEAD_RATE = 2e-3  # However gently layer decay tunes an encoder, its head is new.


@dataclass(frozen=True)
class Labels:
    """Every row's target, the rows to validate on, and how to tell an error."""

    targets: np.ndarray
    validation: np.ndarray
    ordered: bool
    period: float | None

    def errors(self, predictions: np.ndarray | float, rows: np.ndarray) -> np.ndarray:
        difference = np.abs(wrapped(predictions - self.targets[rows], self.period))
        return difference if self.ordered else 1.0 * (difference > 0)


class Supervised(Loop):
    """One of the head's stages. Each of `samplers` gives its part of every batch, and the first counts the epochs.

    Features are gathered from all processes, so regularizers and batch losses see the whole batch.
    """

    def __init__(
        self,
        settings: FinetuneSettings,
        samplers: list[BatchSampler],
        encoder: Encoder,
        objective: ordinal.Objective,
        labels: Labels,
        trials: Trials,
    ) -> None:
        super().__init__(settings, samplers[0], objective.head.stage.share)
        self.samplers, self.labels, self.trials = samplers, labels, trials
        self.encoder, self.objective = encoder, objective
        self.trains_encoder = objective.head.stage.trains_encoder
        self.augment, self.layer_decay = trials.augment, settings.layer_decay
        self.reviewed = np.random.default_rng(0).permutation(labels.validation)[:REVIEWED_IMAGES]
        if not self.trains_encoder:
            encoder.requires_grad_(False)
            self.steps = max(self.steps, FEWEST_HEAD_STEPS)
        elif trials.verdicts:  # Trials are held when a record is made.
            self.steps_between_records = min(self.steps_between_records, max(self.steps // 12, 5))

    def parameter_groups(self) -> list[dict[str, Any]]:
        if not self.trains_encoder:
            return [group | {"peak": HEAD_RATE} for group in super().parameter_groups()]
        return self._groups_by_layer() if self.layer_decay else super().parameter_groups()

    def _groups_by_layer(self) -> list[dict[str, Any]]:
        from timm.optim import param_groups_layer_decay

        rate = self.settings.learning_rate
        assert rate and self.layer_decay
        head = [group | {"peak": max(rate, LEAST_HEAD_RATE)} for group in self.groups_of(self.objective.parameters())]
        towers = self.encoder.towers if isinstance(self.encoder, SplitEncoder) else [self.encoder.tower]
        layers = [
            group
            for tower in towers
            for group in param_groups_layer_decay(tower, self.settings.weight_decay, layer_decay=self.layer_decay)
        ]
        return [*(group | {"peak": rate * group["lr_scale"]} for group in layers), *head]

    def train(self, mode: bool = True) -> "Supervised":
        super().train(mode)
        self.encoder.train(mode and self.trains_encoder)
        return self

    def embed(self, pixels: Tensor) -> Tensor:
        return self.encoder(self.augment(pixels))

    def figures(self, step: int) -> dict[str, Tensor]:
        pixels, rows = zip(*(sampler(step) for sampler in self.samplers), strict=True)
        parts = self.embed(torch.cat(pixels)).split([len(part) for part in pixels])
        targets = to_device(self.labels.targets[np.concatenate(rows)].astype("f4"))
        return {"loss": self.objective(torch.cat([gathered(part) for part in parts]), targets)}

    def validate(self, step: int) -> dict[str, float]:
        if not len(self.reviewed):
            return {}
        self.eval()
        error = float(self._errors(Augment(self.augment.size)).mean())
        if self.trains_encoder and self.trials.verdicts and self.trials.is_due((step + 1) / self.steps):
            guesses = self.objective.head.scale.values
            constant = min(self.labels.errors(guess, self.reviewed).mean() for guess in guesses)
            self.trials.hold((step + 1) / self.steps, self._errors, constant)
            self.set_extra_state(self.trainer.strategy.broadcast(self.get_extra_state()))
        self.train()
        return {"val_mae" if self.labels.ordered else "val_error": error}

    @torch.no_grad()
    def _errors(self, augment: Augment) -> np.ndarray:
        parts = np.array_split(self.reviewed, -(-len(self.reviewed) // self.sampler.batch_size))
        with hardware.mixed_precision():
            features = torch.cat([self.encoder(augment(self.sampler.store[rows])) for rows in parts])
        return self.labels.errors(self.objective.head(features).cpu().numpy(), self.reviewed)

    def get_extra_state(self) -> dict[str, Any]:
        return {"verdicts": dict(self.trials.verdicts), "held": self.trials.held}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.trials.verdicts, self.trials.held = dict(state["verdicts"]), state["held"]
        self.augment = self.trials.augment
