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
from viewlearn.training.trials import CHANGES
from viewlearn.views.augment import Augment

PREDICTED_IMAGES = 32


@dataclass(frozen=True)
class Pace:
    """Seconds for each image: trained on, predicted exactly, and predicted in mixed precision."""

    training: float
    exact: float
    rough: float

    @classmethod
    def of(cls, encoder: Encoder, reading: Reading, batch_size: int) -> Self:
        hardware.reuse_memory()
        pixels = np.random.default_rng(0).integers(256, size=(batch_size, reading.size, reading.size, 3), dtype="u1")
        batch = torch.from_numpy(pixels).to(hardware.device())
        augment = Augment(encoder.card.image_size, **CHANGES)
        optimizer = torch.optim.AdamW(encoder.to(hardware.device()).train().parameters(), 1e-5, fused=True)

        def step() -> None:
            optimizer.zero_grad()
            with hardware.mixed_precision():
                loss = encoder(augment(batch)).float().square().mean()
            loss.backward()
            optimizer.step()
            loss.item()

        training = _seconds(step, 0.6) / batch_size
        model, few = Model(ModelCard(reading=reading, encoder=encoder.card), encoder), pixels[:PREDICTED_IMAGES]
        exact = _seconds(lambda: model.features(few), 0.1) / len(few)
        return cls(training, exact, _seconds(lambda: model.features(few, exact=False), 0.1) / len(few))


def _seconds(work: Callable[[], object], enough: float) -> float:
    """The median of a few calls, after one to warm up."""
    times: list[float] = []
    while len(times) < 4 or (len(times) < 12 and sum(times[1:]) < enough):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return float(np.median(times[1:]))
