"""Turns minutes into sizes and step counts, once. After that nothing depends on the clock."""

import math
from dataclasses import dataclass

from viewlearn import hardware
from viewlearn.console import say
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.fitting.pace import Pace
from viewlearn.models.card import ColorCard
from viewlearn.settings import FitSettings
from viewlearn.stages.assessment import BANK_IMAGES
from viewlearn.stages.finetune import BATCH_SIZE, DEFAULT_STEPS
from viewlearn.stages.start import Start
from viewlearn.stages.views import DEFAULT_SIZE

# The small encoder's widths and image sizes, cheapest first.
LADDER = ((16, 48), (32, 64), (32, 96), (64, 96), (64, 112))
PRETRAINING_BATCH = 256
ENOUGH_PRETRAINING_EPOCHS, MOST_PRETRAINING_EPOCHS = 20, 300
MOST_TUNING_EPOCHS, MOST_TEACHING_EPOCHS = 40, 30
FEWEST_STEPS = 10
SECONDS_FOR_A_REPORT = 1.5


@dataclass(frozen=True)
class Plan:
    """Steps for each stage, where 0 skips it.

    `scratch` and `public` are short trials. What is left then goes either to our own pretraining (`views` to
    `teach`) or to the public weights (`public_tune` and `public_teach`), so each route is planned in full.
    """

    width: int
    image_size: int
    scratch: int
    views: int
    pretrain: int
    tune: int
    teach: int
    public_size: int = 0
    public: int = 0
    public_tune: int = 0
    public_teach: int = 0


@dataclass(frozen=True)
class _Counts:
    labeled: int
    unlabeled: int
    scored: int  # Images that a finished stage predicts on

    def finishing(self, pace: Pace) -> float:
        return self.scored * pace.prediction + SECONDS_FOR_A_REPORT

    def trial_steps(self, seconds: float, pace: Pace) -> int:
        return _steps(seconds, pace.step, min(DEFAULT_STEPS, 100 * math.ceil(self.labeled / BATCH_SIZE)))

    def tuning_steps(self, seconds: float, pace: Pace) -> int:
        most = max(self.trial_steps(math.inf, pace), MOST_TUNING_EPOCHS * self.labeled // BATCH_SIZE)
        return _steps(seconds, pace.step, most)

    def teaching_steps(self, seconds: float, pace: Pace) -> int:
        """Self-training needs more images than the labels already give."""
        most = max(DEFAULT_STEPS, MOST_TEACHING_EPOCHS * self.unlabeled // BATCH_SIZE)
        return _steps(seconds, pace.step, most) if self.unlabeled >= self.labeled and seconds > 0 else 0

    def labeling(self, pace: Pace) -> float:
        """Teachers predict in mixed precision, which takes about half as long."""
        return self.unlabeled * pace.prediction / 2 if self.unlabeled >= self.labeled else 0.0


def make_plan(settings: FitSettings, dataset: Dataset, seconds: float) -> Plan:
    labeled = len(dataset.rows("train", labeled=True))
    held_out = sum(len(dataset.rows(split, labeled=True)) for split in ("val", "test"))
    counts = _Counts(labeled, len(dataset.rows("train")) - labeled, held_out + min(labeled, BANK_IMAGES))
    width, size, ours = _sized_encoder(settings, dataset, 0.5 * seconds)
    scratch = counts.trial_steps(0.07 * seconds, ours)
    left = seconds - scratch * ours.step - counts.finishing(ours)

    public, second_teacher = {}, 0.0
    if found := _public_encoder(settings, dataset, counts, seconds):
        public_size, theirs = found
        trial = counts.trial_steps(0.09 * seconds, theirs)
        probing = (labeled + held_out) * theirs.prediction / 2 + 2 * SECONDS_FOR_A_REPORT
        left -= trial * theirs.step + counts.finishing(theirs) + probing
        public = {"public_size": public_size, "public": trial} | _public_route(counts, theirs, left, trial)
        second_teacher = counts.labeling(theirs)
    return Plan(width, size, scratch, **_own_route(counts, ours, left - second_teacher, dataset), **public)


def _own_route(counts: _Counts, pace: Pace, seconds: float, dataset: Dataset) -> dict[str, int]:
    seconds -= 3 * counts.finishing(pace) + counts.labeling(pace) + 4 * SECONDS_FOR_A_REPORT
    views_step = 0.0 if dataset.gray else _views_step(dataset)
    views = _steps(0.05 * seconds, views_step, 400) if views_step else 0
    tune = counts.tuning_steps((0.1 if counts.unlabeled >= counts.labeled else 0.4) * seconds, pace)
    teach = counts.teaching_steps(0.22 * seconds, pace)
    seconds -= views * views_step + (tune + teach) * pace.step
    most = max(500, MOST_PRETRAINING_EPOCHS * (counts.labeled + counts.unlabeled) // PRETRAINING_BATCH)
    pretrain = _steps(seconds, _pretraining_step(pace, dataset), most)
    return {"views": views, "pretrain": pretrain, "tune": tune, "teach": teach}


def _public_route(counts: _Counts, pace: Pace, seconds: float, trial: int) -> dict[str, int]:
    seconds -= 3 * counts.finishing(pace) + counts.labeling(pace)
    tune = counts.tuning_steps((0.35 if counts.unlabeled >= counts.labeled else 1) * seconds, pace)
    tune = tune if tune > 1.2 * trial else 0
    return {"public_tune": tune, "public_teach": counts.teaching_steps(seconds - tune * pace.step, pace)}


def _sized_encoder(settings: FitSettings, dataset: Dataset, seconds: float) -> tuple[int, int, Pace]:
    """The largest rung of the ladder that can be pretrained for long enough in `seconds`."""
    color = None if dataset.gray else ColorCard(space="ydbdr")
    steps = ENOUGH_PRETRAINING_EPOCHS * max(len(dataset.rows("train")), 4000) / PRETRAINING_BATCH
    rungs = [(width, settings.image_size or min(side, max(dataset.reading.size, 32))) for width, side in LADDER]
    chosen = None
    for width, size in dict.fromkeys(rungs) if settings.encoder == "small" else [(0, settings.image_size or 0)]:
        encoder = Start.at(None, settings.encoder, width, size).encoder(dataset, 0, color)
        pace = Pace.of(encoder, dataset.reading)
        if chosen and steps * _pretraining_step(pace, dataset) > seconds:
            break
        chosen = width, encoder.card.image_size, pace
    assert chosen
    return chosen


def _public_encoder(
    settings: FitSettings, dataset: Dataset, counts: _Counts, seconds: float
) -> tuple[int, Pace] | None:
    if settings.init.lower() == "none":
        return None
    on_cpu = hardware.device().type == "cpu"
    start = Start.at(settings.init, None, None, settings.image_size)
    if start.public and on_cpu:
        start = Start.at(settings.init, None, None, min(start.size_for(dataset.reading.size), 112))
    try:
        encoder = start.encoder(dataset, 0)
    except InputError as error:
        say(f"Going on without public weights: {error}")
        return None
    pace = Pace.of(encoder, dataset.reading)
    if counts.finishing(pace) + 5 * FEWEST_STEPS * pace.step > 0.25 * seconds:
        say(f"Going on without public weights: {settings.init} is too slow for --minutes {settings.minutes:g}.")
        return None
    return encoder.card.image_size, pace


def _views_step(dataset: Dataset) -> float:
    """View learning runs three batches' worth of images through its small towers, and the flow costs as much again."""
    encoder = Start.at(None, "small", 16, DEFAULT_SIZE).encoder(dataset, 0, ColorCard(space="ydbdr"))
    return 6 * Pace.of(encoder, dataset.reading).step


def _pretraining_step(pace: Pace, dataset: Dataset) -> float:
    """A split's towers each see one crop, where SimCLR's one tower sees both."""
    return pace.step * PRETRAINING_BATCH / BATCH_SIZE * (2 if dataset.gray else 1) * 0.9


def _steps(seconds: float, per_step: float, most: int) -> int:
    return max(int(min(seconds / per_step, most)), FEWEST_STEPS)
