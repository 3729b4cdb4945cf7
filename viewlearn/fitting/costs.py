"""What each stage costs, in seconds, for one encoder on one data set."""

import math
from dataclasses import dataclass
from typing import Self

from viewlearn.data import Dataset
from viewlearn.fitting.pace import Pace
from viewlearn.models.encoders import Encoder
from viewlearn.stages.assessment import BANK_IMAGES
from viewlearn.stages.teaching import LABELED_SHARE
from viewlearn.training.critic import CANDIDATES, ESTIMATE_BATCHES
from viewlearn.training.supervised import REVIEWED_IMAGES

OVERHEAD = 1.02  # Checkpoints, relative to the timed step
SECONDS_FOR_A_STEP = 0.003  # Lightning, the head and the loss
SECONDS_FOR_A_REPORT, SECONDS_TO_LIST_AN_IMAGE = 1.5, 3e-5
TRIAL_PASSES = 33  # Over the validation images, to find out which augmentation is safe
FEWEST_STEPS = 10


@dataclass(frozen=True)
class Counts:
    labeled: int
    unlabeled: int
    validation: int
    test: int

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        labeled, validation, test = (len(dataset.rows(split, labeled=True)) for split in ("train", "val", "test"))
        return cls(labeled, len(dataset.rows("train")) - labeled, validation, test)

    @property
    def images(self) -> int:
        return self.labeled + self.unlabeled

    @property
    def stage_seconds(self) -> float:
        """Every stage opens the data and writes a report."""
        return SECONDS_FOR_A_REPORT + (self.images + self.validation + self.test) * SECONDS_TO_LIST_AN_IMAGE

    @property
    def mostly_unlabeled(self) -> bool:
        return self.unlabeled >= self.labeled


@dataclass(frozen=True)
class Cost:
    """A stage takes `fixed` + steps × `step` seconds."""

    fixed: float
    step: float

    def seconds(self, steps: int) -> float:
        return self.fixed + steps * self.step if steps else 0.0

    def steps(self, seconds: float, most: float) -> int:
        return max(int(min((seconds - self.fixed) / self.step, most)), FEWEST_STEPS)

    def trial_steps(self, seconds: float, most: float) -> int:
        """A comparison needs its steps, so the fixed part comes on top of `seconds`."""
        return self.steps(self.fixed + seconds, most)

    def steps_or_none(self, seconds: float, least: float, most: float) -> int:
        """0 where fewer than `least` steps, which would not repay the stage, are all that fit."""
        return self.steps(seconds, most) if self.seconds(math.ceil(least)) <= seconds else 0


@dataclass(frozen=True)
class EncoderCosts:
    counts: Counts
    pace: Pace
    batch_size: int
    image_size: int
    towers: int

    @classmethod
    def of(cls, encoder: Encoder, dataset: Dataset, batch_size: int) -> Self:
        pace = Pace.of(encoder, dataset.reading, batch_size)
        return cls(Counts.of(dataset), pace, batch_size, encoder.card.image_size, 1 if encoder.shares_tower else 2)

    def epochs(self, number: float) -> float:
        """The steps of so many passes over the labeled images."""
        return number * math.ceil(self.counts.labeled / self.batch_size)

    @property
    def assessing(self) -> float:
        scored = self.counts.validation + self.counts.test + min(self.counts.labeled, BANK_IMAGES)
        return scored * self.pace.exact + self.counts.stage_seconds

    @property
    def probing(self) -> float:
        return self.assessing + max(self.counts.labeled - BANK_IMAGES, 0) * self.pace.exact + self.counts.stage_seconds

    @property
    def tuning(self) -> Cost:
        return Cost(self.assessing, self._step + self._review / self.epochs(1))

    @property
    def trying(self) -> Cost:
        """Tuning with trials of the augmentation."""
        return Cost(self.tuning.fixed + TRIAL_PASSES * self._review, self.tuning.step)

    @property
    def last_tuning(self) -> Cost:
        """The last model mirrors, and `fit` assesses it once more."""
        return Cost(4 * self.assessing, self.tuning.step)

    def teaching(self, taught: int) -> Cost:
        epoch = max(taught, 1) / (self.batch_size * (1 - LABELED_SHARE))
        return Cost(self.last_tuning.fixed, self._step + self._review / epoch)

    def pretraining(self, batch_size: int) -> Cost:
        """A split's towers each see one crop, where SimCLR's one tower sees both."""
        crops = 2 / self.towers
        estimate = ESTIMATE_BATCHES * min(self.counts.validation, CANDIDATES) * crops * self.pace.rough
        return Cost(self.counts.stage_seconds + estimate, min(batch_size, self.counts.images) * crops * self._image)

    @property
    def _image(self) -> float:
        return self.pace.training * OVERHEAD

    @property
    def _step(self) -> float:
        return self.batch_size * self._image + SECONDS_FOR_A_STEP

    @property
    def _review(self) -> float:
        return min(self.counts.validation, REVIEWED_IMAGES) * self.pace.rough
