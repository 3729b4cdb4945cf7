"""`viewlearn finetune`: train an encoder and a head on the labels."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

import ordinal
from viewlearn import hardware
from viewlearn.console import say
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.models.card import ColorCard, ModelCard
from viewlearn.models.heads import head_for
from viewlearn.models.model import Model
from viewlearn.models.saving import load
from viewlearn.report import learning
from viewlearn.report.page import render
from viewlearn.runs import Result, Run
from viewlearn.settings import FinetuneSettings
from viewlearn.settings.shared import HeadName
from viewlearn.stages.assessment import assess
from viewlearn.stages.start import Start
from viewlearn.training.feed import Feed, Store
from viewlearn.training.journal import History
from viewlearn.training.supervised import Labels, Supervised
from viewlearn.training.trainer import train
from viewlearn.training.trials import CHANGES, Trials

REGULARIZERS = {"ranksim": ordinal.RankSim, "rnc": ordinal.RankNContrast}
BATCH_SIZE = 64
DEFAULT_STEPS = 800
LABELED_SHARE = 0.25  # Of each batch, in self-training


@torch.random.fork_rng(devices=[])
def finetune(data: str | Path | None = None, **options: Any) -> Result:
    """Train a model on labeled images. The options are those of `FinetuneSettings`."""
    settings = FinetuneSettings.resolve(data=data, **options)
    start = Start.of(settings)
    dataset = _without_gaps(start.open(settings), settings.gaps)
    usual: HeadName = "sord" if settings.distance else "hca"
    head = head_for(
        dataset, settings.head, settings.period, default=usual, options=settings.head_options(), bins=settings.bins
    )
    rows = dataset.rows("train", labeled=True)
    settings = _with_defaults(settings.but(head=head.name, **start.resolved(dataset)), start, len(rows))
    if settings.space and start.earlier:
        raise InputError(f"--init {settings.init} brings its own color space: leave out --space")
    encoder = start.encoder(dataset, settings.seed, ColorCard(space=settings.space) if settings.space else None)
    card = ModelCard(reading=dataset.reading, encoder=encoder.card, head=head)
    model = start.model(card, encoder, dataset.hashes[rows])
    objective = _objective(settings, model)
    feeds, targets = _feeds(settings, dataset, model)
    run = Run(settings, settings.out, dataset.fingerprint)
    if settings.devices > 1 == hardware.world_size():
        return run.in_processes(settings.devices)

    labels = Labels(targets, dataset.rows("val", labeled=True), head.target.ordered, settings.period)
    chosen = {name: getattr(settings, name) for name in CHANGES}
    trials = Trials.of(encoder.card.image_size, chosen, can_validate=len(labels.validation) > 0)
    history: History = []
    for number, stage in enumerate(objective.head.stages):
        objective.head.begin(number)
        loop = Supervised(settings, feeds, encoder, objective, labels, trials)
        history = train(loop, stage.name if number else "finetune", run, history)
    if not run.writes:
        return Result(run.path, {})

    augmentation = {name: getattr(trials.augment, name) for name in CHANGES}
    model.card = card.model_copy(update={"mirror": augmentation["flip"]})
    assessment = assess(model, dataset, settings.coverage)
    sections = [*assessment.sections, learning.history(history), learning.augmentation(trials.augment)]
    report = render(f"Predicting {head.target.name}", sections, settings, dataset.notes, assessment.metrics["warnings"])
    return run.finish(assessment.metrics | {"augmentation": augmentation}, report, model)


def _with_defaults(settings: FinetuneSettings, start: Start, labels: int) -> FinetuneSettings:
    """Trained weights get half the steps and a lower rate: on few labels, more would wash them out."""
    trained = start.public or start.earlier is not None
    steps = DEFAULT_STEPS // 2 if trained else DEFAULT_STEPS
    epochs = min(max(math.ceil(steps / math.ceil(labels / BATCH_SIZE)), 20), 100)
    return settings.filled(
        epochs=None if settings.steps else 10 if settings.teachers else epochs,
        batch_size=BATCH_SIZE,
        learning_rate=_rate(start.architecture, trained),
    )


def _rate(architecture: str, trained: bool) -> float:
    if architecture == "small":
        return 1.5e-3 if trained else 3e-3
    # Networks without batch norm, such as transformers, forget their weights at a ResNet's rate.
    sturdy = any(family in architecture for family in ("resn", "regnet", "efficientnet", "mobilenet", "densenet"))
    return 1e-3 if sturdy or not trained else 1e-4


def _without_gaps(dataset: Dataset, gaps: tuple[str, ...]) -> Dataset:
    splits = dataset.splits.astype("U8")
    for gap in gaps:
        low, high = map(float, gap.split(":"))
        splits[(splits == "train") & (dataset.targets >= low) & (dataset.targets <= high)] = "excluded"
    return replace(dataset, splits=splits)


def _objective(settings: FinetuneSettings, model: Model) -> ordinal.Objective:
    assert model.head is not None and model.card.head is not None
    if not model.card.head.target.ordered and (settings.regularizer != "none" or settings.lds or settings.fds):
        raise InputError("--regularizer, --lds and --fds need an ordered target: give --levels, lowest first")
    regularizer = None if settings.regularizer == "none" else REGULARIZERS[settings.regularizer](period=settings.period)
    try:
        return ordinal.Objective(
            model.head, regularizer, settings.reweight, settings.lds, settings.fds, settings.strength
        )
    except ValueError as error:
        raise InputError(str(error)) from error


def _feeds(settings: FinetuneSettings, dataset: Dataset, student: Model) -> tuple[list[Feed], np.ndarray]:
    """The batches and every row's target. With teachers, most of a batch is images that they labeled."""
    assert settings.batch_size
    store, labeled = Store(dataset.pixels), dataset.rows("train", labeled=True)
    if not settings.teachers:
        return [Feed(store, labeled, settings.batch_size, settings.seed)], dataset.targets
    unlabeled = np.setdiff1d(dataset.rows("train"), labeled)
    targets = dataset.targets.copy()
    targets[unlabeled] = _taught(settings.teachers, dataset, unlabeled, student)
    own = max(round(settings.batch_size * LABELED_SHARE), 2 * hardware.world_size())
    taught = Feed(store, unlabeled, settings.batch_size - own, settings.seed + 1)
    return [taught, Feed(store, labeled, own, settings.seed)], targets


def _taught(runs: tuple[str, ...], dataset: Dataset, rows: np.ndarray, student: Model) -> np.ndarray:
    """The teachers' labels for `rows`: their mean distribution, decoded. The student inherits what they have seen."""
    assert student.head is not None
    if len(rows) < 2:
        raise InputError("--teachers needs unlabeled images: give --unlabeled")
    distributions = []
    for run in runs:
        teacher = load(run)
        if teacher.head is None or teacher.head.scale != student.head.scale:
            raise InputError(f"the teacher {run} was not trained on these labels")
        say(f"Labeling {len(rows):,} images with {run}.")
        distributions.append(teacher.answer(teacher.features(dataset.pixels, rows, exact=False)).distributions)
        if distributions[-1] is None:
            raise InputError(f"the teacher {run} needs a head with probabilities, such as sord")
        student.seen = np.union1d(student.seen, np.union1d(teacher.seen, dataset.hashes[rows]))
    return student.head.ranks.decode(torch.from_numpy(np.mean(np.array(distributions), 0))).numpy()
