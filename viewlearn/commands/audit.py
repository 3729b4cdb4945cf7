"""`viewlearn audit`: which labels to look at again."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ordinal
from viewlearn.commands.past_runs import OutOfFold, out_of_fold, training_data
from viewlearn.data import Dataset, write_table
from viewlearn.data.groups import find_groups
from viewlearn.data.store import open_store
from viewlearn.errors import InputError
from viewlearn.files import free_file, write_text
from viewlearn.models.output import Output
from viewlearn.models.saving import load
from viewlearn.report import suspects
from viewlearn.report.page import render
from viewlearn.runs import Result
from viewlearn.settings import AuditSettings


def audit(run: str | Path | None = None, *, out: str | Path | None = None, **options: Any) -> Result:
    """Write a table of a `fit` run's labels, the most doubtful first, and a gallery beside it.

        result = viewlearn.audit("runs/fit-1", out="suspects.csv")
        pandas.read_csv(result.path).head(25)

    The options are those of `AuditSettings`.
    """
    settings = AuditSettings.resolve(run=run, out=out, **options)
    path = free_file(settings.out or Path("suspects.csv").absolute(), settings.overwrite)
    if (gallery := free_file(path.with_suffix(".html"), settings.overwrite)) == path:
        raise InputError(f"--out names the table, such as {path.with_suffix('.csv').name}. The gallery goes beside it")
    model = load(settings.run)
    held_out, warnings = out_of_fold(settings.run, model), list(model.warnings)
    try:
        dataset = training_data(settings.run, model)
        pictures = _pictures(dataset)
    except InputError as error:
        dataset = None
        warnings.append(f"No gallery and no copies, as the run's data cannot be read: {str(error).splitlines()[0]}")

    tables, sections, conflicts = [], [], 0
    for target, (output, found) in enumerate(zip(model.outputs, held_out, strict=True)):
        table = found.table.assign(doubt=_doubt(output, found), copy="", copy_label="", hash=found.hashes)
        table = table.sort_values("doubt", ascending=False, kind="stable")
        if unscored := int(table["doubt"].isna().sum()):
            warnings.append(f"{unscored:,} labels come last and unranked, since `fit` had no time to score them.")
        if dataset is not None and dataset.targets:
            copies = _conflicts(dataset, pictures, target)
            table[["copy", "copy_label"]] = _other_copy(table, dataset, copies, output, target)
            sections += suspects.sections(output, dataset, target, table[: settings.count], copies[: settings.count])
            conflicts += len(copies)
        tables.append(table.drop(columns="hash"))

    table = pd.concat(tables).sort_values("doubt", ascending=False, kind="stable")
    write_table(table.round({"doubt": 3}), path)
    metrics = {"labels": len(table), "conflicting_copies": conflicts, "warnings": warnings}
    if sections:
        write_text(gallery, render("Labels to look at again", sections, settings, warnings=warnings))
        metrics["advice"] = f"Pictures whose copies have different labels: {conflicts:,}.\nGallery: {gallery}"
    return Result(path, metrics, settings.run)


def _doubt(output: Output, found: OutOfFold) -> np.ndarray:
    doubt, scored = np.full(len(found.labels), np.nan), ~np.isnan(found.probabilities[:, 0])
    kind: dict[str, Any] = {"ordered": output.target.ordered, "period": output.target.period}
    doubt[scored] = ordinal.label_doubt(found.probabilities[scored], found.labels[scored], output.scale, **kind)
    return doubt


def _pictures(dataset: Dataset) -> np.ndarray:
    """(N,) equal for copies of one picture, exact or altered. Groups would also join a patient's other images."""
    altered = open_store(dataset.files, dataset.preprocessing)[1].copies if dataset.files else []
    return find_groups(dataset.hashes, [""] * len(dataset.hashes), np.array(altered, int).reshape(-1, 2))


def _conflicts(dataset: Dataset, pictures: np.ndarray, target: int) -> list[np.ndarray]:
    """The labeled rows of each picture that has different labels, the widest disagreement first."""
    labels = pd.Series(dataset.labels[:, target]).dropna()
    by_picture = labels.groupby(pictures[labels.index])
    gaps = (by_picture.max() - by_picture.min()).sort_values(ascending=False, kind="stable")
    return [labels.index[by_picture.indices[picture]].to_numpy() for picture in gaps.index[gaps > 0]]


def _other_copy(
    table: pd.DataFrame, dataset: Dataset, copies: list[np.ndarray], output: Output, target: int
) -> list[tuple[str, str]]:
    """For each row of the table, the path and the label of the copy that disagrees most, or blanks."""
    others = {}
    for rows in copies:
        labels = dataset.labels[rows, target]
        words = suspects.label_texts(output, labels)
        for row, label, word in zip(rows, labels, words, strict=True):
            other = np.abs(labels - label).argmax()
            others[dataset.names[row], word] = others[dataset.names[row], ""] = dataset.names[rows[other]], words[other]
    pairs = zip(table["path"], table["label"], strict=True)
    return [others.get((path, label), others.get((path, ""), ("", ""))) for path, label in pairs]
