"""Turns minutes into sizes and step counts, once. After that nothing depends on the clock."""

import time
from dataclasses import dataclass

from viewlearn.console import say
from viewlearn.data import Dataset
from viewlearn.fitting import encoders
from viewlearn.fitting.costs import SECONDS_FOR_A_STAGE, Cost, Costs
from viewlearn.fitting.encoders import ADVISER_BATCH, PRETRAINING_BATCH
from viewlearn.settings import FitSettings
from viewlearn.stages.finetune import BATCH_SIZE, DEFAULT_STEPS

FURTHER_BATCH = 128
MOST_PRETRAINING_EPOCHS, MOST_TUNING_EPOCHS, MOST_TEACHING_EPOCHS = 300, 40, 30


@dataclass(frozen=True)
class Plan:
    """Steps for each stage, where 0 skips it.

    `scratch`, `public` and `adviser` come first. What is left then goes either to our own route (`views` to
    `teach`) or to the public one (`short_pretrain` to `public_teach`), so each is planned in full.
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
    short_pretrain: int = 0
    further: int = 0
    public_tune: int = 0
    public_teach: int = 0


def make_plan(settings: FitSettings, dataset: Dataset, deadline: float) -> Plan:
    """`deadline` is on the clock of `time.monotonic`."""
    width, ours = encoders.own_encoder(settings, dataset, (deadline - time.monotonic()) / 2)
    viewing = None if dataset.gray else _viewing(encoders.critics(dataset))
    public = _public(settings, dataset, deadline)
    adviser, advising = _adviser(settings, dataset, deadline) if public else (None, 0)
    seconds, counts = deadline - time.monotonic(), ours.counts

    steps = {"scratch": ours.trying.steps((0.05 if public else 0.08) * seconds, min(DEFAULT_STEPS, ours.epochs(100)))}
    left = seconds - ours.trying.seconds(steps["scratch"])
    teachers = [ours]
    if adviser:
        steps |= {"adviser_size": adviser.image_size, "adviser": advising}
        left -= adviser.tuning.seconds(advising)
        teachers.append(adviser)
    if public:
        share = 0.08 if counts.mostly_unlabeled else 0.06
        trial = public.tuning.steps(share * seconds, min(max(250, public.epochs(12)), public.epochs(60)))
        steps |= {"public_size": public.image_size, "public": trial}
        left -= public.tuning.seconds(trial) + (adviser or public).probing
        teachers.append(public)
    if counts.mostly_unlabeled:
        labeling = sum(teacher.pace.rough for teacher in teachers)
        steps["taught"] = max(min(counts.unlabeled, int(0.15 * seconds / labeling)), counts.labeled)
        left -= steps["taught"] * labeling
    steps |= _own_route(ours, viewing, left)
    if public:
        steps |= _public_route(public, ours, viewing, steps, left)
    return Plan(width, ours.image_size, **steps)


def _public(settings: FitSettings, dataset: Dataset, deadline: float) -> Costs | None:
    size = settings.image_size or encoders.public_size(dataset)
    public = encoders.public_encoder(settings.init, size, dataset, BATCH_SIZE, keep_size=not settings.image_size)
    if public and public.probing + public.tuning.seconds(30) > 0.3 * (deadline - time.monotonic()):
        say(f"Going on without public weights: {settings.init} is too slow for --minutes {settings.minutes:g}.")
        return None
    return public


def _adviser(settings: FitSettings, dataset: Dataset, deadline: float) -> tuple[Costs | None, int]:
    """The largest size at which a quarter of the time pays for a few passes over the labels, and its steps."""
    for size in encoders.ADVISER_SIZES:
        if not (adviser := encoders.public_encoder(settings.adviser, size, dataset, ADVISER_BATCH)):
            break
        seconds = (deadline - time.monotonic()) / 4 - adviser.probing
        least, most = max(adviser.epochs(4), 60), max(adviser.epochs(6), 150)
        if steps := adviser.tuning.steps_or_none(seconds, least, most):
            return adviser, steps
    return None, 0


def _viewing(critics: Costs) -> Cost:
    """A step runs three batches' worth of images through the towers, and the flow costs as much again."""
    return Cost(SECONDS_FOR_A_STAGE, 6 * critics.batch_size * critics.pace.training)


def _own_route(ours: Costs, viewing: Cost | None, seconds: float) -> dict[str, int]:
    counts = ours.counts
    views = viewing.steps(0.04 * seconds, 400) if viewing else 0
    most = max(min(DEFAULT_STEPS // 2, ours.epochs(100)), ours.epochs(MOST_TUNING_EPOCHS / 2))
    tuning = ours.tuning if counts.mostly_unlabeled else ours.last_tuning
    tune = tuning.steps((0.1 if counts.mostly_unlabeled else 0.4) * seconds, most)
    teach = _teaching_steps(ours, 0.25 * seconds)
    seconds -= (viewing.seconds(views) if viewing else 0) + tuning.seconds(tune) + ours.teaching.seconds(teach)
    most = max(500, MOST_PRETRAINING_EPOCHS * counts.images / PRETRAINING_BATCH)
    pretrain = ours.pretraining(PRETRAINING_BATCH).steps(seconds, most)
    return {"views": views, "pretrain": pretrain, "tune": tune, "teach": teach}


def _public_route(
    public: Costs, ours: Costs, viewing: Cost | None, steps: dict[str, int], seconds: float
) -> dict[str, int]:
    counts = public.counts
    if not counts.mostly_unlabeled:
        most = max(steps["public"], public.epochs(MOST_TUNING_EPOCHS))
        return {"public_tune": public.last_tuning.steps_or_none(seconds, steps["public"], most)}

    def pretraining(cost: Cost, then: float, epoch: float, least: float, most: float) -> tuple[int, float]:
        """Steps within three tenths of the time, and their seconds together with those that must follow."""
        count = cost.steps_or_none(0.3 * seconds - then, least * epoch, most * epoch)
        return count, cost.seconds(count) + then if count else 0

    around = (viewing.seconds(steps["views"]) if viewing else 0) + ours.tuning.seconds(steps["tune"])
    short, own = pretraining(ours.pretraining(PRETRAINING_BATCH), around, counts.images / PRETRAINING_BATCH, 4, 50)
    retuning = public.tuning.seconds(steps["public"])
    further, theirs = pretraining(public.pretraining(FURTHER_BATCH), retuning, counts.images / FURTHER_BATCH, 0.75, 20)
    return {
        "short_pretrain": short,
        "further": further,
        "public_teach": _teaching_steps(public, seconds - own - theirs),
    }


def _teaching_steps(student: Costs, seconds: float) -> int:
    """Self-training needs more images than the labels already give."""
    most = max(DEFAULT_STEPS, MOST_TEACHING_EPOCHS * student.counts.unlabeled / student.batch_size)
    return student.teaching.steps(seconds, most) if student.counts.mostly_unlabeled else 0
