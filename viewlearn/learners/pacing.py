"""Training against the clock: how fast a network trains, and a run that fits its length to the time."""

import copy
import time

import torch

from viewlearn import hardware
from viewlearn.data import Dataset
from viewlearn.learners.budget import Budget
from viewlearn.models.encoders import Encoder
from viewlearn.training.loop import Loop
from viewlearn.training.supervised import hold_frozen_statistics
from viewlearn.training.trainer import train
from viewlearn.views.augment import Augment

STEPS_BETWEEN_LOOKS = 10
TOLERANCE = 0.05  # The share of its steps that a run must be behind or ahead by before its length changes
LAST_TO_LENGTHEN = 0.7  # Past this share of a run, its learning rate has fallen too far to rise again.


def seconds_per_step(encoder: Encoder, dataset: Dataset, augment: Augment, batch_size: int) -> float:
    """The median of a few steps on a copy, after one to warm up."""
    hardware.reuse_memory()
    encoder = copy.deepcopy(encoder).to(hardware.device()).train()
    hold_frozen_statistics(encoder)
    optimizer = torch.optim.AdamW([weights for weights in encoder.parameters() if weights.requires_grad], fused=True)
    pixels = torch.from_numpy(dataset.pixels.take(range(batch_size), 0, mode="wrap")).to(hardware.device())
    times = []
    for _ in range(4):
        began = time.monotonic()
        with hardware.mixed_precision():
            loss = encoder(augment(pixels)).float().square().mean()
        loss.backward()
        optimizer.step()
        loss.item()
        times.append(time.monotonic() - began)
    return sorted(times[1:])[1] / hardware.world_size()


def train_within(loop: Loop, name: str, seconds: float, budget: Budget, fewest: float = 0, overtime: float = 0) -> None:
    """Train for the loop's steps or, if the machine turns out slower, for as many as `seconds` allow.

    A run that a slow moment has cut gets its steps back if the machine recovers.
    To reach the `fewest` steps that mean anything, it may take `overtime` seconds more.
    """
    looks: list[tuple[int, float]] = []
    deadline: list[float] = []
    most = loop.steps

    def affordable(done: int) -> float:
        now = budget.spent
        looks.append((done, now))
        if len(looks) == 1:  # The first step, which warms up, has no say.
            deadline.append(now + min(seconds, budget.left))
            return loop.steps
        rates = [(now - then) / (done - step) for step, then in (looks[0], looks[max(len(looks) - 4, 0)])]
        steps, with_overtime = (done + max(deadline[0] + more - now, 0) / (sum(rates) / 2) for more in (0, overtime))
        steps = max(steps, min(fewest, with_overtime))
        steps = min(steps, most if done < LAST_TO_LENGTHEN * loop.steps else loop.steps)
        return steps if abs(steps / loop.steps - 1) > TOLERANCE else loop.steps

    def revised(done: int) -> int:
        if done % STEPS_BETWEEN_LOOKS != 1:
            return loop.steps
        return budget.revise(f"{name}: steps, as cut at step {done}", loop.steps, lambda: affordable(done))

    loop.revised_steps = revised  # type: ignore[method-assign]
    budget.run.history = train(loop, name, budget.run, budget.run.history)
