"""`viewlearn evaluate`: score a saved model on labeled images."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from viewlearn.console import say
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.models.heads import training_scale
from viewlearn.models.model import Model
from viewlearn.models.saving import load
from viewlearn.report import results
from viewlearn.report.page import render
from viewlearn.runs import Result, Run, refuse_finished
from viewlearn.settings import EvaluateSettings
from viewlearn.stages.assessment import bank_rows, leaks, score
from viewlearn.stages.inputs import open_data


def evaluate(run: str | Path | None = None, data: str | Path | None = None, **options: Any) -> Result:
    """Write figures and a report for a model on labeled images. The options are those of `EvaluateSettings`."""
    settings = EvaluateSettings.resolve(run=run, data=data, **options)
    refuse_finished(settings.out)
    model = load(settings.run)
    dataset = _open(settings, model)
    known = bank_rows(dataset)
    known = known[np.isin(dataset.hashes[known], model.seen)]
    split = settings.split or ("test" if len(known) else "all")
    rows = np.flatnonzero(~np.isnan(dataset.targets)) if split == "all" else dataset.rows(split, labeled=True)
    if not len(rows):
        raise InputError(f"{settings.data} has no labeled images in the split {split!r}: choose another --split")
    scale = training_scale(dataset) if settings.shots == "data" else None
    folder = Run(settings, settings.out)

    features = model.features(dataset.pixels, rows)
    answers = model.answer(features)
    figures = score(model, answers, dataset.targets[rows], True, scale)
    figures["leaked"], warnings = leaks(model, dataset, rows, "scored")
    say(*warnings)
    scored = results.Scored(split, rows, features, answers, figures)
    sections = results.sections(model, dataset, scored, known, model.features(dataset.pixels, known))
    report = render("Evaluation", sections, settings, dataset.notes, warnings)
    # The figures stand under "test", whichever images served as the test.
    result = folder.finish({"split": split, "test": figures, "warnings": warnings}, report)
    return replace(result, run=settings.run)


def _open(settings: EvaluateSettings, model: Model) -> Dataset:
    """The data, read as the model's training data was. Its column may have another name."""
    if model.card.head is None:
        raise InputError(f"{settings.run} holds an encoder and no head: `probe` or `finetune --init` it first")
    target, reading = model.card.head.target, model.card.reading
    settings = settings.but(levels=settings.levels or target.levels)
    try:
        dataset = open_data(settings.filled(target=target.name), reading.size, reading.white)
    except InputError:
        dataset = open_data(settings, reading.size, reading.white)
    if dataset.target is None:
        raise InputError(f"{settings.data} has no labels to score against")
    if len(dataset.target.levels) != len(target.levels):
        raise InputError(
            f"the model predicts {', '.join(target.levels) or 'numbers'}, and {settings.data} holds other labels"
        )
    return dataset
