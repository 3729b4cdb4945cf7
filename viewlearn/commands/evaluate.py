"""`viewlearn evaluate`: score a saved model on labeled images."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from viewlearn.commands.assessment import bank_rows, scored_split, summarized
from viewlearn.commands.inputs import in_files, open_data
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.models.model import Model
from viewlearn.models.saving import load
from viewlearn.models.scales import training_scales
from viewlearn.report.page import render
from viewlearn.report.results import Bank
from viewlearn.runs import Result, Run, refuse_finished
from viewlearn.settings import DataSettings, EvaluateSettings


def evaluate(run: str | Path | None = None, data: Any = None, **options: Any) -> Result:
    """Write metrics and a report for a model on labeled images. The options are those of `EvaluateSettings`."""
    settings = EvaluateSettings.resolve(run=run, **in_files(data, options))
    refuse_finished(settings.out)
    model = load(settings.run)
    dataset, split = open_labeled(settings, model, settings.split)
    rows = np.flatnonzero(dataset.labeled) if split == "all" else dataset.rows(split, labeled=True)
    if not len(rows):
        raise InputError(f"{settings.data} has no labeled images in the split {split!r}: choose another --split")
    scales = training_scales(dataset) if settings.shots == "data" else ()

    with Run(settings, dataset) as folder:
        scored = scored_split(model, dataset, "test", rows, model.encode(dataset.pixels, rows), scales)
        known = bank_rows(dataset, np.flatnonzero(dataset.labeled & np.isin(dataset.hashes, model.seen)))
        embeddings = model.encoder_alone().encode(dataset.pixels, known).embeddings if len(known) else np.empty((0, 0))
        # The metrics stand under "test", whichever images served as the test.
        assessment = summarized(model, dataset, [scored], Bank(known, embeddings))
        report = render("Evaluation", assessment.sections, settings, dataset.notes, assessment.metrics["warnings"])
        return replace(folder.finish({"split": split} | assessment.metrics, report), run=settings.run)


def open_labeled(settings: DataSettings, model: Model, split: str | None = None) -> tuple[Dataset, str]:
    """The data, read as the model's training data was, and the split to score unless one is given.

    That is the test split of data that the model has learned from, and all of other data.
    """
    model.require_head()
    options = {"known": [output.target for output in model.outputs], "draw_splits": False}
    dataset = open_data(settings, model.preprocessing, **options)
    if not dataset.targets:
        raise InputError(f"{settings.data} has no labels to score against")
    seen = np.isin(dataset.hashes, model.seen)
    split = split or ("test" if seen[dataset.rows("train", labeled=True)].any() else "all")
    if split in ("val", "test") and not len(dataset.rows(split, labeled=True)):
        drawn = open_data(settings, model.preprocessing, **options | {"draw_splits": True})
        rows = drawn.rows(split, labeled=True)
        # `fit` learns from every label, and an earlier release drew other splits: then only the unseen are held out.
        if not seen[rows].any():
            return drawn, split
        unseen = dataset.labeled & ~np.isin(dataset.groups, dataset.groups[seen])
        if not unseen.any():
            raise InputError(
                f"the model has learned from every label of {settings.data}. Its report and out-of-fold.csv score each "
                "of them without it; to score the training images all the same, pass --split all"
            )
        return replace(dataset, splits=np.where(unseen, split, dataset.splits)), split
    return dataset, split
