"""Turns minutes into sizes and step counts, once. After that nothing depends on the clock."""

import time
from dataclasses import dataclass

from viewlearn.console import say
from viewlearn.data import Dataset
from viewlearn.fitting import encoders
from viewlearn.fitting.costs import Cost, EncoderCosts
from viewlearn.fitting.encoders import ADVISER_BATCH, PRETRAINING_BATCH
from viewlearn.settings import FitSettings
from viewlearn.stages.finetune import BATCH_SIZE, DEFAULT_STEPS

FURTHER_BATCH = 128
MOST_PRETRAINING_EPOCHS, MOST_FURTHER_EPOCHS, MOST_TUNING_EPOCHS, MOST_TEACHING_EPOCHS = 300, 20, 40, 30


@dataclass(frozen=True)
class Plan:
    """Steps for each stage, where 0 skips it.

    `scratch`, `public` and `adviser` come first. What is left then goes either to our own route (`views` to
    `teach`) or to the public one (`further` to `public_teach`), so each is planned in full.
    """

    width: int
    image_size: int
    scratch: int
    views: int
    pretrain: int
    tune: int
    teach: int
    taught: int = 0  # The most images that teachers label; 0 is all
    public_size: int = 0
    public: int = 0
    adviser_size: int = 0
    adviser: int = 0
    further: int = 0
    public_tune: int = 0
    public_teach: int = 0


def make_plan(settings: FitSettings, dataset: Dataset, deadline: float) -> Plan:
    """`deadline` is on the clock of `time.monotonic`."""
    width, ours = encoders.own_encoder(settings, dataset, (deadline - time.monotonic()) / 2)
    viewing = None if dataset.gray else _viewing(encoders.critics(dataset))
    public = _public(settings, dataset, deadline)
    adviser, advising = _adviser(settings, dataset, public, deadline) if public else (None, 0)
    seconds, counts = deadline - time.monotonic(), ours.counts

    share = 0.03 if public else 0.08
    steps = {"scratch": ours.trying.trial_steps(share * seconds, min(DEFAULT_STEPS, ours.epochs(100)))}
    left = seconds - ours.trying.seconds(steps["scratch"])
    teachers = [ours]
    if adviser:
        steps |= {"adviser_size": adviser.image_size, "adviser": advising}
        left -= adviser.tuning.seconds(advising)
        teachers.append(adviser)
    if public:
        share = 0.08 if counts.mostly_unlabeled else 0.04
        trial = public.tuning.trial_steps(share * seconds, min(max(250, public.epochs(12)), public.epochs(60)))
        steps |= {"public_size": public.image_size, "public": trial}
        left -= public.tuning.seconds(trial) + (adviser or public).probing
        teachers.append(public)
    if counts.mostly_unlabeled:  # Self-training needs more images than the labels already give.
        labeling = sum(teacher.pace.rough for teacher in teachers)
        steps["taught"] = max(min(counts.unlabeled, int(0.15 * seconds / labeling)), counts.labeled)
        left -= steps["taught"] * labeling
    if left < 0:
        say(f"--minutes {settings.minutes:g} is too little for this data: expect an overrun, and a poor model.")
    steps |= _own_route(ours, viewing, steps.get("taught", 0), left)
    if public:
        steps |= _public_route(public, steps["public"], steps.get("taught", 0), dataset.gray, left)
    return Plan(width, ours.image_size, **steps)


def _public(settings: FitSettings, dataset: Dataset, deadline: float) -> EncoderCosts | None:
    size = settings.image_size or encoders.public_size(dataset)
    public = encoders.public_encoder(settings.init, size, dataset, BATCH_SIZE, keep_size=not settings.image_size)
    if public and public.probing + public.tuning.seconds(30) > 0.3 * (deadline - time.monotonic()):
        say(f"Going on without public weights: {settings.init} is too slow for --minutes {settings.minutes:g}.")
        return None
    return public


def _adviser(
    settings: FitSettings, dataset: Dataset, public: EncoderCosts, deadline: float
) -> tuple[EncoderCosts | None, int]:
    """The largest size at which a quarter of the time pays for a few passes over the labels, and its steps."""
    if 1.5 * public.tuning.seconds(round(public.epochs(4))) > (deadline - time.monotonic()) / 4:
        return None, 0  # It is the slower network, so it need not be downloaded to know.
    for size in encoders.ADVISER_SIZES:
        if not (adviser := encoders.public_encoder(settings.adviser, size, dataset, ADVISER_BATCH)):
            break
        seconds = (deadline - time.monotonic()) / 4 - adviser.probing
        least, most = max(adviser.epochs(4), 60), max(adviser.epochs(6), 150)
        if steps := adviser.tuning.steps_or_none(seconds, least, most):
            return adviser, steps
    return None, 0


def _viewing(critics: EncoderCosts) -> Cost:
    """A step runs three batches' worth of images through the towers, and the flow costs as much again."""
    return Cost(critics.counts.stage_seconds, 6 * critics.batch_size * critics.pace.training)


def _own_route(ours: EncoderCosts, viewing: Cost | None, taught: int, seconds: float) -> dict[str, int]:
    counts = ours.counts
    views = viewing.steps(0.04 * seconds, 400) if viewing else 0
    most = max(min(DEFAULT_STEPS // 2, ours.epochs(100)), ours.epochs(MOST_TUNING_EPOCHS / 2))
    tuning = ours.tuning if counts.mostly_unlabeled else ours.last_tuning
    tune = tuning.steps((0.1 if counts.mostly_unlabeled else 0.4) * seconds, most)
    teach = _teaching_steps(ours, taught, 0.25 * seconds)
    seconds -= (viewing.seconds(views) if viewing else 0) + tuning.seconds(tune) + ours.teaching(taught).seconds(teach)
    most = max(500, MOST_PRETRAINING_EPOCHS * counts.images / PRETRAINING_BATCH)
    pretrain = ours.pretraining(PRETRAINING_BATCH).steps(seconds, most)
    return {"views": views, "pretrain": pretrain, "tune": tune, "teach": teach}


def _public_route(public: EncoderCosts, trial: int, taught: int, gray: bool, seconds: float) -> dict[str, int]:
    tuning = public.tuning.seconds(trial)
    seconds -= tuning  # The same architecture from scratch
    if not taught:
        most = max(trial, public.epochs(MOST_TUNING_EPOCHS))
        return {"public_tune": public.last_tuning.steps_or_none(seconds, trial, most)}
    pretraining, epoch = public.pretraining(FURTHER_BATCH), public.counts.images / FURTHER_BATCH
    further = pretraining.steps_or_none(0.4 * seconds - tuning, epoch, MOST_FURTHER_EPOCHS * epoch)
    if gray and public.towers == 2:  # A run's channel split has nothing to learn from gray images.
        further = 0
    seconds -= pretraining.seconds(further) + tuning if further else 0
    return {"further": further, "public_teach": _teaching_steps(public, taught, seconds)}


def _teaching_steps(student: EncoderCosts, taught: int, seconds: float) -> int:
    most = max(DEFAULT_STEPS, MOST_TEACHING_EPOCHS * taught / student.batch_size)
    return student.teaching(taught).steps(seconds, most) if taught else 0
