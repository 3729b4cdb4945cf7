"""`viewlearn finetune`: train an encoder and a head on the labels."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

import ordinal
from viewlearn import hardware
from viewlearn.commands.assessment import assess
from viewlearn.commands.augmentation import chosen_views
from viewlearn.commands.inputs import in_files, open_for
from viewlearn.commands.own_objects import OwnObjects
from viewlearn.commands.teaching import load_teachers, pseudo_labeled
from viewlearn.data import Dataset, Target
from viewlearn.errors import InputError
from viewlearn.models.config import ColorConfig
from viewlearn.models.heads import heads_for
from viewlearn.models.initialization import Initialization
from viewlearn.models.member import Member, Readout
from viewlearn.models.model import Model
from viewlearn.models.output import Output
from viewlearn.models.scales import training_scales
from viewlearn.report import augmentation, learning
from viewlearn.report.page import render
from viewlearn.runs import Result, Run
from viewlearn.settings import FinetuneSettings
from viewlearn.settings.shared import HeadName
from viewlearn.training.batches import BatchSampler, Store
from viewlearn.training.checkpoint import History
from viewlearn.training.supervised import Supervised, Validation
from viewlearn.training.trainer import train
from viewlearn.views.choice import LADDERS, TUNING_CROP_AREA

REGULARIZERS = {"ranksim": ordinal.RankSim, "rnc": ordinal.RankNContrast}
BATCH_SIZE = 64
DEFAULT_STEPS = 800
CHANGES = ("flip", "crop_area", "shift", "jitter")
TUNING_LADDERS = LADDERS["flip"], LADDERS["crop_area"].up_to(TUNING_CROP_AREA), LADDERS["jitter"]


@torch.random.fork_rng(devices=[])
def finetune(
    data: Any = None, *, encoder: str | torch.nn.Module | None = None, logger: Any = None, **options: Any
) -> Result:
    """Train a model on labeled images. The options are those of `FinetuneSettings`.

    `encoder` may be a module of your own, which is copied, and `logger` a Lightning logger.
    """
    own = OwnObjects.of(encoder, logger)
    settings = FinetuneSettings.resolve(encoder=own.setting_for(encoder), **in_files(data, options))
    start = Initialization.of(settings.init, settings.encoder, settings.width, settings.image_size, own.module)
    dataset = _without_gaps(open_for(settings, start), settings.gaps)
    usual: HeadName = "sord" if settings.distance else "hca"
    scales = training_scales(dataset, as_classes=settings.head == "classes", bins=settings.bins)
    heads = heads_for(dataset, settings.head, usual, settings.head_options())
    rows = dataset.rows("train", labeled=True)
    settings = _with_defaults(
        settings.replace(head=heads[0].head if len(heads) == 1 else settings.head, **start.resolved(dataset)),
        start,
        len(rows),
    )
    if settings.layer_decay and start.architecture == "small":
        raise InputError("--layer-decay needs one of timm's encoders")
    if settings.space and start.earlier:
        raise InputError(f"--init {settings.init} brings its own color space: leave out --space")
    network = start.encoder(dataset, settings.seed, ColorConfig(space=settings.space) if settings.space else None)
    readouts = [Readout(head, network.width, scale) for head, scale in zip(heads, scales, strict=True)]
    model = Model(dataset.preprocessing, [Member(network, readouts)], list(map(Output, dataset.targets, scales)))
    model.seen = np.union1d(start.seen, dataset.hashes[rows])
    objectives = [_objective(settings, r.head, target) for r, target in zip(readouts, dataset.targets, strict=True)]
    assert settings.batch_size
    samplers, labels = [BatchSampler(Store(dataset.pixels), rows, settings.batch_size, settings.seed)], dataset.labels
    teachers = load_teachers(settings.teachers, dataset, model)
    own.require_one_process(hardware.needs_processes(settings.devices))

    with Run(settings, dataset) as run:
        run.loggers = own.loggers
        if hardware.needs_processes(settings.devices):
            return run.in_processes(settings.devices)

        given = {change: value for change in CHANGES if (value := getattr(settings, change)) is not None}
        ladders = [ladder for ladder in TUNING_LADDERS if ladder.change not in given]
        choice = chosen_views(run, dataset, start, ladders)
        augment = replace(choice.for_tuning, size=network.config.image_size, **given)
        if teachers:
            samplers, labels = pseudo_labeled(settings, dataset, teachers, model)
        validation = Validation(dataset.rows("val", labeled=True), dataset.targets)
        history: History = []
        stages = max((readout.head.stages for readout in readouts), key=lambda own: len(own))
        for number, stage in enumerate(stages):
            for readout in readouts:
                readout.head.begin(min(number, len(readout.head.stages) - 1))
            loop = Supervised(settings, samplers, network, objectives, labels, augment, validation)
            history = train(loop, stage.name if number else "finetune", run, history)
        if not run.writes:
            return Result(run.path, {})

        model.members[0].mirror = settings.mirror and augment.flip
        assessment = assess(model, dataset, settings.coverage)
        views = augmentation.section(choice, dataset, {"In training": augment})
        sections = [*assessment.sections, learning.history(history), views]
        report = render(assessment.title, sections, settings, dataset.notes, assessment.metrics["warnings"])
        metrics = assessment.metrics | {
            "augmentation": {change: getattr(augment, change) for change in CHANGES},
            "undecided": [] if choice.trials else [ladder.change for ladder in ladders],
        }
        return own.completed(run.finish(metrics, report, model))


def _with_defaults(settings: FinetuneSettings, start: Initialization, labels: int) -> FinetuneSettings:
    """Trained weights get half the steps and a lower rate: on few labels, more would wash them out."""
    steps = DEFAULT_STEPS // 2 if start.trained else DEFAULT_STEPS
    epochs = min(max(math.ceil(steps / math.ceil(labels / BATCH_SIZE)), 20), 100)
    return settings.filled(
        epochs=None if settings.steps else 10 if settings.teachers else epochs,
        batch_size=BATCH_SIZE,
        learning_rate=start.tuning_rate(self_training=bool(settings.teachers)),
        layer_decay=None if settings.learning_rate else start.layer_decay,
    )


def _without_gaps(dataset: Dataset, gaps: tuple[str, ...]) -> Dataset:
    splits = dataset.splits.astype("U8")
    for gap in gaps:
        low, high = map(float, gap.split(":"))
        splits[(splits == "train") & ((dataset.labels >= low) & (dataset.labels <= high)).any(1)] = "excluded"
    return replace(dataset, splits=splits)


def _objective(settings: FinetuneSettings, head: ordinal.Head, target: Target) -> ordinal.Objective:
    if not target.ordered and (settings.regularizer != "none" or settings.lds or settings.fds):
        raise InputError("--regularizer, --lds and --fds need an ordered target: give --levels, lowest first")
    regularizer = None if settings.regularizer == "none" else REGULARIZERS[settings.regularizer](period=target.period)
    try:
        return ordinal.Objective(head, regularizer, settings.reweight, settings.lds, settings.fds, settings.strength)
    except ValueError as error:
        raise InputError(str(error)) from error
