"""How fast this machine runs an encoder."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from viewlearn import hardware
from viewlearn.data import Reading
from viewlearn.models.card import ModelCard
from viewlearn.models.encoders import Encoder
from viewlearn.models.model import Model
from viewlearn.stages.finetune import BATCH_SIZE
from viewlearn.views.augment import Augment

LOOP_OVERHEAD = 1.35  # Validation, trials, distillation, checkpoints and Lightning, relative to the timed step


@dataclass(frozen=True)
class Pace:
    """Seconds for a fine-tuning step, and for predicting one image with its mirror image."""

    step: float
    prediction: float

    @classmethod
    def of(cls, encoder: Encoder, reading: Reading) -> Self:
        hardware.reuse_memory()
        pixels = np.random.default_rng(0).integers(256, size=(BATCH_SIZE, reading.size, reading.size, 3), dtype="u1")
        batch = torch.from_numpy(pixels).to(hardware.device())
        augment = Augment(encoder.card.image_size, crop_area=0.7, flip=True)
        optimizer = torch.optim.AdamW(encoder.to(hardware.device()).train().parameters(), fused=True)

        def step() -> None:
            optimizer.zero_grad()
            with hardware.mixed_precision():
                loss = encoder(augment(batch)).float().square().mean()
            loss.backward()
            optimizer.step()
            loss.item()

        training = _seconds(step) * LOOP_OVERHEAD
        model = Model(ModelCard(reading=reading, encoder=encoder.card, mirror=True), encoder)
        return cls(training, _seconds(lambda: model.features(pixels[:32])) / 32)


def _seconds(work: Callable[[], object]) -> float:
    """The median of a few calls, after two to warm up."""
    times: list[float] = []
    while len(times) < 4 or (len(times) < 12 and sum(times[2:]) < 0.4):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return float(np.median(times[2:]))
