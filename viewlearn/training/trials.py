"""Finds out, on validation images, which augmentations leave the target intact.

Flips ruin a steering angle, color jitter ruins ripeness, and crops ruin a count or a position. A change is let
in if a model that has never seen it keeps most of its skill on changed images, and put out for good if a model that
trains with it still does clearly worse on them. Crops skip the first trial: on aligned images, such as radiographs,
they would fail it only for being unfamiliar.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from viewlearn.sizes import Size
from viewlearn.views.augment import Augment

CHANGES: dict[str, Any] = {"flip": True, "crop_area": 0.7, "jitter": 0.25}
TRIAL_TIMES = (0.08, 0.2, 0.35, 0.5, 0.65, 0.8)  # Shares of the training
MIN_SKILL = 0.1  # The share of a constant guess's error that the model must remove before it can judge
SKILL_LOST_UNSEEN = 0.5
ERROR_ADDED_TRAINED = 0.2


@dataclass
class Trials:
    """`verdicts` holds "off", "on" or "out" for each change that the user left open."""

    given: Augment
    verdicts: dict[str, str] = field(default_factory=dict)
    held: int = 0

    @classmethod
    def of(cls, size: Size, chosen: dict[str, Any], can_validate: bool) -> Self:
        """`chosen` has the user's value for each change, or None."""
        given = {name: value for name, value in chosen.items() if value is not None}
        first = {name: "on" if name == "crop_area" and can_validate else "off" for name in chosen if name not in given}
        return cls(Augment(size, **given), first)

    @property
    def augment(self) -> Augment:
        return replace(self.given, **{name: CHANGES[name] for name, v in self.verdicts.items() if v == "on"})

    @property
    def undecided(self) -> list[str]:
        """The changes that were left off without having been found harmful in training."""
        return [name for name, verdict in self.verdicts.items() if verdict == "off"]

    def is_due(self, progress: float) -> bool:
        return progress < 1 and sum(progress >= time for time in TRIAL_TIMES) > self.held

    def hold(self, progress: float, errors: Callable[[Augment], np.ndarray], constant_error: float) -> None:
        """`errors` gives the model's error on each validation image, under an augmentation."""
        unchanged = Augment(self.given.size)
        plain = errors(unchanged)
        skill = constant_error - plain.mean()
        if skill < max(MIN_SKILL * constant_error, 2 * _standard_error(plain)):
            if not self.held and progress >= TRIAL_TIMES[2]:  # Crops may be why it has learned nothing.
                self.verdicts = dict.fromkeys(self.verdicts, "off")
            return
        self.held = sum(progress >= time for time in TRIAL_TIMES)
        for name, verdict in self.verdicts.items():
            if verdict == "out":
                continue
            harm = errors(replace(unchanged, **{name: CHANGES[name]})) - plain
            if name == "flip":
                harm = 2 * harm  # Only half of the images were mirrored.
            if verdict == "off" and harm.mean() < SKILL_LOST_UNSEEN * skill:
                self.verdicts[name] = "on"
            elif verdict == "on" and harm.mean() - _standard_error(harm) > ERROR_ADDED_TRAINED * plain.mean():
                self.verdicts[name] = "out"


def _standard_error(values: np.ndarray) -> float:
    return float(values.std()) / math.sqrt(len(values))
