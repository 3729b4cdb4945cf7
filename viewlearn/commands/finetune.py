"""`viewlearn finetune`: train an encoder and a head on the labels."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import ordinal
from viewlearn import hardware
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.models.config import ColorConfig, ModelConfig
from viewlearn.models.heads import head_for
from viewlearn.models.model import Model
from viewlearn.report import learning
from viewlearn.report.page import render
from viewlearn.runs import Result, Run
from viewlearn.settings import FinetuneSettings
from viewlearn.settings.shared import HeadName
from viewlearn.commands.assessment import assess
from viewlearn.models.initialization import Initialization
from viewlearn.commands.teaching import load_teachers, taught_feeds
from viewlearn.training.batches import BatchSampler, Store
from viewlearn.training.checkpoint import History
from viewlearn.training.supervised import Labels, Supervised
from viewlearn.training.trainer import train
from viewlearn.training.trials import CHANGES, Trials

REGULARIZERS = {"ranksim": ordinal.RankSim, "rnc": ordinal.RankNContrast}
BATCH_SIZE = 64
DEFAULT_STEPS = 800


@torch.random.fork_rng(devices=[])
def finetune(data: str | Path | None = None, **options: Any) -> Result:
    """Train a model on labeled images. The options are those of `FinetuneSettings`."""
    settings = FinetuneSettings.resolve(data=data, **options)
    start = Initialization.of(settings)
    dataset = _without_gaps(start.open(settings), settings.gaps)
    usual: HeadName = "sord" if settings.distance else "hca"
    head = head_for(
        dataset, settings.head, settings.period, default=usual, options=settings.head_options(), bins=settings.bins
    )
    rows = dataset.rows("train", labeled=True)
    settings = _with_defaults(settings.replace(head=head.name, **start.resolved(dataset)), start, len(rows))
    if settings.layer_decay and start.architecture == "small":
        raise InputError("--layer-decay needs one of timm's encoders")
    if settings.space and start.earlier:
        raise InputError(f"--init {settings.init} brings its own color space: leave out --space")
    encoder = start.encoder(dataset, settings.seed, ColorConfig(space=settings.space) if settings.space else None)
    config = ModelConfig(preprocessing=dataset.preprocessing, encoder=encoder.config, head=head)
    model = start.model(config, encoder, dataset.hashes[rows])
    objective = _objective(settings, model)
    assert settings.batch_size
    samplers, targets = [BatchSampler(Store(dataset.pixels), rows, settings.batch_size, settings.seed)], dataset.targets
    teachers = load_teachers(settings.teachers, dataset, model)

    with Run(settings, dataset.fingerprint) as run:
        if settings.devices > 1 == hardware.world_size():
            return run.in_processes(settings.devices)

        if teachers:
            samplers, targets = taught_feeds(settings, dataset, teachers, model)
        labels = Labels(targets, dataset.rows("val", labeled=True), head.target.ordered, settings.period)
        chosen = {name: getattr(settings, name) for name in CHANGES}
        trials = Trials.of(encoder.config.image_size, chosen, can_validate=len(labels.validation) > 0)
        history: History = []
        for number, stage in enumerate(objective.head.stages):
            objective.head.begin(number)
            loop = Supervised(settings, samplers, encoder, objective, labels, trials)
            history = train(loop, stage.name if number else "finetune", run, history)
        if not run.writes:
            return Result(run.path, {})

        augmentation = {name: getattr(trials.augment, name) for name in CHANGES}
        model.config = config.model_copy(update={"mirror": settings.mirror and augmentation["flip"]})
        assessment = assess(model, dataset, settings.coverage)
        sections = [*assessment.sections, learning.history(history), learning.augmentation(trials.augment)]
        report = render(
            f"Predicting {head.target.name}", sections, settings, dataset.notes, assessment.metrics["warnings"]
        )
        return run.finish(
            assessment.metrics | {"augmentation": augmentation, "undecided": trials.undecided}, report, model
        )


def _with_defaults(settings: FinetuneSettings, start: Initialization, labels: int) -> FinetuneSettings:
    """Trained weights get half the steps and a lower rate: on few labels, more would wash them out."""
    steps = DEFAULT_STEPS // 2 if start.trained else DEFAULT_STEPS
    epochs = min(max(math.ceil(steps / math.ceil(labels / BATCH_SIZE)), 20), 100)
    return settings.filled(
        epochs=None if settings.steps else 10 if settings.teachers else epochs,
        batch_size=BATCH_SIZE,
        learning_rate=_rate(start, bool(settings.teachers)),
        layer_decay=0.85 if start.fragile and not settings.learning_rate else None,
    )


def _rate(start: Initialization, self_training: bool) -> float:
    if start.architecture == "small":
        return 1.5e-3 if start.trained and not self_training else 3e-3
    return 5e-5 if start.fragile else 5e-4 if start.trained and self_training else 1e-3


def _without_gaps(dataset: Dataset, gaps: tuple[str, ...]) -> Dataset:
    splits = dataset.splits.astype("U8")
    for gap in gaps:
        low, high = map(float, gap.split(":"))
        splits[(splits == "train") & (dataset.targets >= low) & (dataset.targets <= high)] = "excluded"
    return replace(dataset, splits=splits)


def _objective(settings: FinetuneSettings, model: Model) -> ordinal.Objective:
    assert model.head is not None and model.config.head is not None
    if not model.config.head.target.ordered and (settings.regularizer != "none" or settings.lds or settings.fds):
        raise InputError("--regularizer, --lds and --fds need an ordered target: give --levels, lowest first")
    regularizer = None if settings.regularizer == "none" else REGULARIZERS[settings.regularizer](period=settings.period)
    try:
        return ordinal.Objective(
            model.head, regularizer, settings.reweight, settings.lds, settings.fds, settings.strength
        )
    except ValueError as error:
        raise InputError(str(error)) from error
