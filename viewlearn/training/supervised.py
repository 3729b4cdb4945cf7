"""Fine-tuning. The loop sees an objective, and never asks which head it holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import ordinal
from ordinal.circle import wrapped
from viewlearn import hardware
from viewlearn.data import Target
from viewlearn.models.encoders import Encoder, SplitEncoder
from viewlearn.models.towers import without_decay
from viewlearn.settings import FinetuneSettings
from viewlearn.training.batches import BatchSampler, to_device
from viewlearn.training.loop import Loop, gathered
from viewlearn.views.augment import Augment

VALIDATED_IMAGES = 512
# A stage that trains the head alone starts from new layers, which the encoder's rate and a few steps would not fit.
HEAD_RATE, FEWEST_HEAD_STEPS = 1e-2, 100
LEAST_HEAD_RATE = 2e-3  # However gently layer decay tunes an encoder, its head is new.


class Objectives(nn.ModuleList):
    """One for each target. Each learns from the rows that have its label, and their losses are summed."""

    def forward(self, features: Tensor, labels: np.ndarray) -> Tensor:
        losses = []
        for objective, column in zip(self, labels.T, strict=True):
            known = np.flatnonzero(~np.isnan(column))
            if len(known) == len(column):
                losses.append(objective(features, to_device(column.astype("f4"))))
            elif len(known):
                own = objective(features[to_device(known)], to_device(column[known].astype("f4")))
                losses.append(own * len(known) / len(column))
            else:  # Several processes expect a gradient for every parameter.
                losses += [0 * weights.sum() for weights in objective.parameters() if weights.requires_grad]
        return torch.stack(losses).sum()


@dataclass(frozen=True)
class Validation:
    """The rows to validate on, and what their labels mean."""

    rows: np.ndarray
    targets: tuple[Target, ...]


class Supervised(Loop):
    """One of the head's stages. Each of `samplers` gives its part of every batch, and the first counts the epochs.

    Features are gathered from all processes, so regularizers and batch losses see the whole batch.
    """

    def __init__(
        self,
        settings: FinetuneSettings,
        samplers: list[BatchSampler],
        encoder: Encoder,
        objectives: Sequence[ordinal.Objective],
        labels: np.ndarray,
        augment: Augment,
        validation: Validation | None = None,
    ) -> None:
        stage = min((objective.head.stage for objective in objectives), key=lambda stage: stage.share)
        super().__init__(settings, samplers[0], stage.share)
        self.samplers, self.labels = samplers, labels
        self.encoder, self.objectives = encoder, Objectives(objectives)
        self.heads = [objective.head for objective in objectives]
        self.trains_encoder = stage.trains_encoder
        self.augment, self.layer_decay = augment, settings.layer_decay
        self.validation = validation or Validation(np.empty(0, int), ())
        self.validated = np.random.default_rng(0).permutation(self.validation.rows)[:VALIDATED_IMAGES]
        if not self.trains_encoder:
            encoder.requires_grad_(False)
            self.steps = max(self.steps, FEWEST_HEAD_STEPS)

    def parameter_groups(self) -> list[dict[str, Any]]:
        if not self.trains_encoder:
            return [group | {"peak": HEAD_RATE} for group in super().parameter_groups()]
        return self._groups_by_layer() if self.layer_decay else super().parameter_groups()

    def _groups_by_layer(self) -> list[dict[str, Any]]:
        from timm.optim import param_groups_layer_decay

        rate = self.settings.learning_rate
        assert rate and self.layer_decay
        head = [group | {"peak": max(rate, LEAST_HEAD_RATE)} for group in self.groups_of(self.objectives.parameters())]
        towers = self.encoder.towers if isinstance(self.encoder, SplitEncoder) else [self.encoder.tower]
        layers = [
            group
            for tower in towers
            for group in param_groups_layer_decay(
                tower, self.settings.weight_decay, list(without_decay(tower)), layer_decay=self.layer_decay
            )
        ]
        return [*(group | {"peak": rate * group["lr_scale"]} for group in layers), *head]

    def train(self, mode: bool = True) -> "Supervised":
        super().train(mode)
        self.encoder.train(mode and self.trains_encoder)
        hold_frozen_statistics(self.encoder)
        return self

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Checkpoints of earlier releases also hold the state of their augmentation."""
        return super().load_state_dict({k: v for k, v in state_dict.items() if k != "_extra_state"}, strict, assign)

    def embed(self, pixels: Tensor) -> Tensor:
        return self.encoder(self.augment(pixels))

    def metrics(self, step: int) -> dict[str, Tensor]:
        pixels, rows = zip(*(sampler(step) for sampler in self.samplers), strict=True)
        parts = self.embed(torch.cat(pixels)).split([len(part) for part in pixels])
        features = torch.cat([gathered(part) for part in parts])
        return {"loss": self.objectives(features, self.labels[np.concatenate(rows)])}

    def validate(self, step: int) -> dict[str, float]:
        if not len(self.validated):
            return {}
        self.eval()
        error = float(self._errors().mean())
        self.train()
        return {"val_mae" if any(target.ordered for target in self.validation.targets) else "val_error": error}

    @torch.no_grad()
    def _errors(self) -> np.ndarray:
        """Of each validation image. Several targets are each counted in their own spread."""
        plain = Augment(self.augment.size, bicubic=self.augment.bicubic)
        parts = np.array_split(self.validated, -(-len(self.validated) // self.sampler.batch_size))
        with hardware.mixed_precision():
            features = torch.cat([self.encoder(plain(self.sampler.store[rows])) for rows in parts])
        errors = [
            self._errors_of(head(features).cpu().numpy(), target) / (head.scale.spread if len(self.heads) > 1 else 1)
            for target, head in enumerate(self.heads)
        ]
        return np.nanmean(errors, 0)

    def _errors_of(self, predictions: np.ndarray, target: int) -> np.ndarray:
        """NaN where a row has no label for the target."""
        meaning = self.validation.targets[target]
        difference = np.abs(wrapped(predictions - self.labels[self.validated, target], meaning.period))
        return difference if meaning.ordered else np.sign(difference)


def hold_frozen_statistics(network: nn.Module) -> None:
    """In training too, a frozen batch norm keeps its running statistics."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d) and module.affine and not module.weight.requires_grad:
            module.eval()
