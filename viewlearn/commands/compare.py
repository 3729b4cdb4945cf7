"""`viewlearn compare`: is one run better than another, beyond chance?"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

import ordinal
from viewlearn.commands.evaluate import open_labeled, rows_to_score
from viewlearn.commands.inputs import in_files
from viewlearn.commands.past_runs import data_settings, has_out_of_fold, out_of_fold, text_table
from viewlearn.console import warn
from viewlearn.errors import InputError
from viewlearn.files import free_folder, write_text
from viewlearn.models.model import Model
from viewlearn.models.output import Output, Predictions
from viewlearn.models.saving import load
from viewlearn.report import differences
from viewlearn.report.page import render
from viewlearn.runs import Result, new_folder
from viewlearn.selection.scoring import score
from viewlearn.settings import CompareSettings, DataSettings

# One run's predictions for one target: the columns label, group and value, indexed by what identifies an image
Predicted: TypeAlias = pd.DataFrame


@dataclass(frozen=True)
class _Basis:
    """The images on which runs are compared."""

    name: str
    predictions: list[list[Predicted]]  # For each run and target
    warnings: list[str]


def compare(*runs: Any, data: Any = None, out: str | Path | None = None, **options: Any) -> Result:
    """Score runs on the same images, and give each one's difference from the first, with a range over groups.

        result = viewlearn.compare("runs/fit-1", "runs/fit-2", data="test.csv")
        result.metrics["differences"]["fit-2"]["all"]["mae_interval"]

    Without `data`, runs of `fit` are compared on the out-of-fold predictions that they share, and other runs on the
    first one's test images. The options are those of `CompareSettings`.
    """
    listed = runs[0] if len(runs) == 1 and isinstance(runs[0], list | tuple) else runs
    options |= {"runs": listed or options.get("runs") or None, "out": out}
    settings = CompareSettings.resolve(**in_files(data, options))
    if settings.out:
        free_folder(settings.out, settings.overwrite)
    models, names = [load(run) for run in settings.runs], _names(settings.runs)
    _require_same_targets(models, names)
    if not settings.data and all(map(has_out_of_fold, settings.runs)):
        basis = _out_of_fold(settings.runs, models)
    else:
        own = {name: value for name, value in settings if name in DataSettings.model_fields}
        basis = _on_data(DataSettings(**own) if settings.data else data_settings(settings.runs[0]), models)

    by_target, sections, table = {}, [], []
    for target, output in enumerate(models[0].outputs):
        found = by_target[output.target.name] = _paired(output, names, [run[target] for run in basis.predictions])
        rows = differences.table(output, found["runs"], found["differences"])
        sections.append(differences.section(output.target.name, basis.name, rows))
        table += [
            [f"{output.target.name}: {row[0]}", *row[1:]] if len(models[0].outputs) > 1 else row for row in rows[1:]
        ]
    warn(*basis.warnings)
    metrics = next(iter(by_target.values())) if len(by_target) == 1 else {"targets": by_target}
    metrics |= {"on": basis.name, "table": [rows[0], *table], "warnings": basis.warnings}
    metrics["advice"] = f"On {basis.name}. Differences are from {names[0]}, with 95 % ranges."
    folder = settings.out or new_folder("compare")
    write_text(folder / "report.html", render("Comparison", sections, settings, warnings=basis.warnings))
    write_text(folder / "metrics.json", json.dumps(metrics, indent=1, allow_nan=False) + "\n")
    return Result(folder, metrics, settings.runs[0])


def _names(runs: Sequence[Path]) -> list[str]:
    """The shortest ends of their paths that tell them apart."""
    for length in range(1, 1 + max(len(run.parts) for run in runs)):
        if len(set(names := [Path(*run.parts[-length:]).as_posix() for run in runs])) == len(runs):
            return names
    return [f"{run.name} ({place})" for place, run in enumerate(runs, 1)]


def _require_same_targets(models: Sequence[Model], names: Sequence[str]) -> None:
    def targets(model: Model) -> list[Any]:
        model.require_head()
        several = len(model.outputs) > 1
        return [(several and own.target.name, own.target.levels, own.target.period) for own in model.outputs]

    for model, name in zip(models, names, strict=True):
        if targets(model) != targets(models[0]):
            raise InputError(f"{name} has other targets, grades or periods than {names[0]}, so they cannot be compared")


def _out_of_fold(runs: Sequence[Path], models: Sequence[Model]) -> _Basis:
    predictions, suggested = [], []
    for run, model in zip(runs, models, strict=True):
        groups = text_table(run / "splits.csv").drop_duplicates("path").set_index("path")["group"]
        predictions.append(
            [
                _predicted(own.hashes, own.labels, own.table["path"].map(groups).to_numpy(), own.values)
                for own in out_of_fold(run, model)
            ]
        )
        suggested.append(Result.of(run).metrics.get("suggested", 0) > 0)
    chosen = "`suggest` chose some labels. Where the runs share those, the figures are not those of a random sample."
    return _Basis("the held-out labels that all runs share", predictions, [chosen] * any(suggested))


def _on_data(settings: DataSettings, models: Sequence[Model]) -> _Basis:
    """Each model reads the images in its own way. A group that any of them was trained on is left out."""
    opened = [open_labeled(settings, model) for model in models]
    rows = reduce(np.intersect1d, (rows_to_score(dataset, split) for dataset, split in opened))
    seen = np.zeros(len(rows), bool)
    for model, (dataset, _) in zip(models, opened, strict=True):
        seen |= np.isin(dataset.groups[rows], dataset.groups[model.may_know_labels(dataset.hashes)])
    if not len(rows := rows[~seen]):
        raise InputError(f"{settings.data} has no labeled image that all runs held out: give --data with new images")
    predictions, first = [], opened[0][0]
    for model, (dataset, _) in zip(models, opened, strict=True):
        found = zip(first.labels[rows].T, model.decode(model.encode(dataset.pixels, rows)), strict=True)
        predictions.append([_predicted(rows, labels, first.groups[rows], own.values) for labels, own in found])
    left_out = f"{seen.sum():,} images are left out, since a run was trained on them or on their group."
    return _Basis(f"the held-out images of {Path(settings.data).name}", predictions, [left_out] * bool(seen.any()))


def _predicted(images: np.ndarray, labels: np.ndarray, groups: np.ndarray, values: np.ndarray) -> Predicted:
    """An image pairs with itself only under the same label, and each of its exact copies pairs once."""
    table = pd.DataFrame({"image": images, "label": labels, "group": groups, "value": values}).dropna()
    return table.set_index(["image", table["label"].rename("same"), table.groupby(["image", "label"]).cumcount()])


def _paired(output: Output, names: Sequence[str], runs: Sequence[Predicted]) -> dict[str, Any]:
    shared = reduce(pd.Index.intersection, (run.index for run in runs))
    if not len(shared):
        raise InputError(f"the runs share no held-out label of {output.target.name!r}: give --data with new images")
    labels, groups = (runs[0].loc[shared, column].to_numpy() for column in ("label", "group"))
    first, *others = values = [run.loc[shared, "value"].to_numpy() for run in runs]
    target, scale = output.target, output.scale
    scores = {
        name: score(target, scale, Predictions(own), labels, groups) for name, own in zip(names, values, strict=True)
    }
    paired = {}
    for name, own in zip(names[1:], others, strict=True):
        found = ordinal.compare(own, first, labels, scale, groups=groups, period=target.period)
        paired[name] = {  # Only the figures that suit the target
            subset: {key: figure for key, figure in row.items() if key in scores[name][subset]}
            for subset, row in found.items()
        }
    return {"runs": scores, "differences": paired}
