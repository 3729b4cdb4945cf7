"""`viewlearn evaluate`: score a saved model on labeled images."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from viewlearn.commands.assessment import bank_rows, scored_split, summarized
from viewlearn.commands.inputs import in_files, open_data
from viewlearn.console import say
from viewlearn.data import Dataset
from viewlearn.data.tables import header_key
from viewlearn.errors import InputError
from viewlearn.models.model import Model
from viewlearn.models.output import Output
from viewlearn.models.saving import load
from viewlearn.models.scales import training_scales
from viewlearn.report import subsets
from viewlearn.report.page import render
from viewlearn.report.results import Bank, Scored
from viewlearn.runs import Result, Run, refuse_finished
from viewlearn.selection.subsets import detection, subset_scores, threshold_value
from viewlearn.settings import DataSettings, EvaluateSettings

MOST_SUBSETS = 50
UNUSED_COLUMNS = "Columns not used"
ABOUT_SPLITS = re.compile(r"(train|val|test): |No training image has ")


def evaluate(run: str | Path | None = None, data: Any = None, **options: Any) -> Result:
    """Write metrics and a report for a model on labeled images.

        result = viewlearn.evaluate("runs/fit-1", "test.csv", by="site", threshold=2)
        result.metrics["by"]["site"]["north"]["all"]["mae"], result.metrics["threshold"]["auc"]

    The options are those of `EvaluateSettings`.
    """
    settings = EvaluateSettings.resolve(run=run, **in_files(data, options))
    refuse_finished(settings.out)
    model = load(settings.run)
    thresholds = _thresholds(model, settings.threshold)
    dataset, split = open_labeled(settings, model, settings.split)
    if not len(rows := rows_to_score(dataset, split)):
        raise InputError(f"{settings.data} has no labeled images in the split {split!r}: choose another --split")
    scales = training_scales(dataset) if settings.shots == "data" else ()
    column = _column(dataset, settings.by, rows) if settings.by else None
    if split == "all":  # Whatever splits the data has, they play no part.
        notes = (
            *(note for note in dataset.notes if not ABOUT_SPLITS.match(note)),
            f"All {len(rows):,} labeled images are scored.",
        )
        dataset = replace(dataset, notes=notes, splits=np.where(dataset.labeled, "test", "train"))
    if column:
        dataset = replace(dataset, notes=tuple(note for note in dataset.notes if not note.startswith(UNUSED_COLUMNS)))
    say(*dataset.notes)
    chosen = int(dataset.suggested[rows].sum())
    warnings = [f"`suggest` chose {chosen:,} of these images: the figures are not those of a random sample."] * bool(
        chosen
    )

    with Run(settings, dataset) as folder:
        scored = scored_split(model, dataset, "test", rows, model.encode(dataset.pixels, rows), scales)
        known = bank_rows(dataset, np.flatnonzero(dataset.labeled & np.isin(dataset.hashes, model.seen)))
        embeddings = model.encoder_alone().encode(dataset.pixels, known).embeddings if len(known) else np.empty((0, 0))
        # The metrics stand under "test", whichever images served as the test.
        extras = []
        for output, found, grade in zip(model.outputs, scored, thresholds, strict=True):
            more = _further_scores(output, dataset, found, column, grade) if found else {}
            extras.append((more, subsets.sections(more, "Results")))
        assessment = summarized(model, dataset, [scored], Bank(known, embeddings), warnings, extras)
        report = render("Evaluation", assessment.sections, settings, dataset.notes, assessment.metrics["warnings"])
        return replace(folder.finish({"split": split} | assessment.metrics, report), run=settings.run)


def rows_to_score(dataset: Dataset, split: str) -> np.ndarray:
    return np.flatnonzero(dataset.labeled) if split == "all" else dataset.rows(split, labeled=True)


def open_labeled(settings: DataSettings, model: Model, split: str | None = None) -> tuple[Dataset, str]:
    """The data, read as the model's training data was, and the split to score unless one is given.

    That is the test split of data that the model has learned from, and all of other data.
    """
    model.require_head()
    options: dict[str, Any] = {
        "known": [output.target for output in model.outputs],
        "draw_splits": False,
        "echo": False,
    }
    dataset = open_data(settings, model.preprocessing, **options)
    if not dataset.targets:
        raise InputError(f"{settings.data} has no labels to score against")
    seen = model.may_know_labels(dataset.hashes)
    split = split or ("test" if seen[dataset.rows("train", labeled=True)].any() else "all")
    if split in ("val", "test") and not len(dataset.rows(split, labeled=True)):
        drawn = open_data(settings, model.preprocessing, **options | {"draw_splits": True})
        rows = drawn.rows(split, labeled=True)
        # `fit` learns from every label, and an earlier release drew other splits. Then, and for new data
        # with a few known images, the unseen groups are scored.
        if not seen[rows].any() and seen[drawn.rows("train", labeled=True)].mean() > 0.5:
            return drawn, split
        unseen = dataset.labeled & ~np.isin(dataset.groups, dataset.groups[seen])
        if not unseen.any():
            raise InputError(
                f"the model has learned from every label of {settings.data}. Its report and out-of-fold.csv score each "
                "of them without it; to score the training images all the same, pass --split all"
            )
        return replace(dataset, splits=np.where(unseen, split, dataset.splits)), split
    return dataset, split


def _thresholds(model: Model, given: str | None) -> list[str | None]:
    """For each target its grade, if it has one."""
    model.require_head()
    targets = [output.target for output in model.outputs]
    if given is None:
        return [None] * len(targets)
    name, _, grade = given.partition("=")
    if name not in (names := [target.name for target in targets]):
        if len(targets) > 1:
            raise InputError(f"--threshold must name one of the targets {', '.join(names)}, as in {names[0]}=2")
        name, grade = names[0], given
    threshold_value(targets[names.index(name)], grade)  # A typo shows before the images are read.
    return [grade if own == name else None for own in names]


def _column(dataset: Dataset, name: str, rows: np.ndarray) -> str:
    headers = {header_key(header): header for header in dataset.columns}
    if not (header := name if name in dataset.columns else headers.get(header_key(name))):
        has = f"it has {', '.join(map(repr, dataset.columns))}" if dataset.columns else "a folder has none"
        raise InputError(f"the data has no column {name!r} for --by: {has}")
    if (count := len({dataset.columns[header][row] for row in rows})) > MOST_SUBSETS:
        raise InputError(f"--by {name} has {count:,} different values: bin them into {MOST_SUBSETS} or fewer")
    return header


def _further_scores(
    output: Output, dataset: Dataset, scored: Scored, column: str | None, grade: str | None
) -> dict[str, Any]:
    parts = output, scored.predictions, scored.labels, dataset.groups[scored.rows]
    threshold = None if grade is None else threshold_value(output.target, grade)
    more: dict[str, Any] = {} if threshold is None else {"threshold": {"grade": grade} | detection(*parts, threshold)}
    if column:
        more["by"] = {column: subset_scores(*parts, np.array(dataset.columns[column], object)[scored.rows], threshold)}
    return more
