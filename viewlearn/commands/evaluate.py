"""`viewlearn evaluate`: score a saved model on labeled images."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from viewlearn.console import say
from viewlearn.data import Dataset
from viewlearn.errors import InputError, NoSuchColumn
from viewlearn.models.heads import training_scale
from viewlearn.models.model import Model
from viewlearn.models.saving import load
from viewlearn.report import results
from viewlearn.report.page import render
from viewlearn.runs import Result, Run, refuse_finished
from viewlearn.settings import EvaluateSettings
from viewlearn.commands.assessment import bank_rows, leaks, score
from viewlearn.commands.inputs import open_data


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

    with Run(settings) as folder:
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
    target, preprocessing = model.head_card.target, model.config.preprocessing
    if set(settings.levels) == set(target.levels) and settings.levels != target.levels:
        raise InputError(f"the model's levels are in the order {', '.join(target.levels)}: leave out --levels")
    settings = settings.replace(levels=settings.levels or target.levels)
    try:
        dataset = open_data(settings.filled(target=target.name), preprocessing.size, preprocessing.white)
    except NoSuchColumn:
        dataset = open_data(settings, preprocessing.size, preprocessing.white)
    if dataset.target is None:
        raise InputError(f"{settings.data} has no labels to score against")
    if len(dataset.target.levels) != len(target.levels):
        known = ", ".join(target.levels) or "numbers"
        raise InputError(f"the model predicts {known}, and {settings.data} holds other labels")
    return dataset
